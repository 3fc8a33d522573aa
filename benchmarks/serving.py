"""The gRPC services, through the Python client, beside MLServer and MLflow's model server with the same bundle."""

import http.client
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from forkpoint.registry.models import Registry
from forkpoint.services import Client, Event, Stays
from forkpoint.services.ports import HOST, claimable
from forkpoint.services.rpc.channels import open_channel
from forkpoint.services.security import Security
from forkpoint.services.stack.local import find_stack
from forkpoint.v1 import policy_pb2, policy_pb2_grpc
from stream import entering
from timing import SIZES, champion, forkpoint, repeats_for, result, seconds, stack

ROOT = Path(__file__).parents[1]
MLSERVER = Path(sys.prefix) / "mlserver/bin/python"
"""It needs an older protobuf, so `make bench` gives it an environment of its own."""


def measure(scratch):
    registry = Registry()
    version, bundle, table = champion(registry, 16_000, seed=12)
    rows = table.frame[table.decided][["subject_id", "time", *bundle.model.inputs]][: max(SIZES)]
    with stack("m"), Client(simulated=True) as client:
        compare_steps(client, str(version), bundle, np.ascontiguousarray(rows.iloc[:, 2:], float), scratch)
        with mlflow_server(registry, version) as connection:
            compare_decisions(client, connection, rows)
        time_advice(registry, scratch)


def compare_steps(client, version, bundle, matrix, scratch):
    bundle.save(scratch / "bundle")
    np.save(scratch / "rows.npy", matrix)
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, (ROOT / "core", ROOT / "benchmarks")))}
    command = [MLSERVER, ROOT / "benchmarks/mlserver_peer.py", scratch, *map(str, claimable({"a": 0, "b": 0}).values())]
    peer = json.loads(subprocess.check_output(command, env=env))
    assert peer["regions"] == client.assign(version, matrix).region.tolist()
    for size in SIZES:
        found = client.assign(version, batch := matrix[:size])
        steps = {"Region assignment": (client.assign, batch), "Policy lookup": (client.look_up, found)}
        for (name, (call, given)), theirs in zip(steps.items(), peer["seconds"][str(size)], strict=True):
            result(
                name,
                f"{size:,} at once",
                seconds(lambda call=call, given=given: call(version, given), repeats_for(size)),
                "tuned MLServer",
                theirs,
            )


def compare_decisions(client, connection, rows):
    """Each side starts from a DataFrame, or for one patient from Python values, and ends with the answers in memory."""
    for size in SIZES:

        def ask_mlflow(batch=rows[:size]):
            body = f'{{"dataframe_split": {batch.to_json(orient="split")}}}'
            connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
            return json.load(connection.getresponse())["predictions"]

        events = [event for stay in range(size) for event in entering(f"s{stay}")]
        frame, at = pd.DataFrame(events)[list(Event._fields[:4])], datetime.now(UTC) + timedelta(minutes=1)

        def ask(size=size, events=events, frame=frame, at=at):
            return client.decide(events, at=at) if size == 1 else client.decide_batch(Stays.from_frame(frame), at=at)

        assert len(ask_mlflow()) == size
        ours, theirs = (seconds(it, repeats_for(size)) for it in (ask, ask_mlflow))
        result("A decision by all three services", f"{size:,} at once", ours, "`mlflow models serve`", theirs)


def time_advice(registry, scratch):
    forkpoint("simulate", "icu", "--study=sepsis", "--patients=4000", "--seed=23", "--out", scratch / "septic")
    forkpoint("train", "relive", scratch / "septic", "--name=sepsis")
    security, (low, high, _) = (
        Security(registry.settings),
        registry.load(registry.resolve("sepsis/1")).regime.rules[5].familiar,
    )
    with open_channel(security.address(find_stack(registry.settings).ports.policy), security) as channel:
        policy = policy_pb2_grpc.PolicyServiceStub(channel)
        for size in SIZES[:2]:
            matrix = np.random.default_rng(0).uniform([*low, 0, 60, 0], [*high, 1, 90, 1], (size, len(low) + 3))
            request = policy_pb2.AdviseRequest(model="sepsis/1", stage=5, matrix=matrix.tobytes())
            taken = seconds(lambda it=request: policy.Advise(it, metadata=[("authorization", security.header)]), 101)
            result("A regime's advice", f"{size:,} at once", taken)


@contextmanager
def mlflow_server(registry, version):
    port, programs = claimable({"mlflow": 0})["mlflow"], Path(sys.executable).parent
    # Opening the registry's store has already turned MLflow's telemetry off in this environment.
    env = {
        **os.environ,
        "MLFLOW_TRACKING_URI": registry.store.uri,
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
    }
    command = [
        "mlflow",
        "models",
        "serve",
        "-m",
        f"models:/{version}",
        "--env-manager=local",
        "-h",
        HOST,
        "-p",
        str(port),
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, start_new_session=True, **quiet) as server:
        try:
            with closing(http.client.HTTPConnection(HOST, port)) as connection:
                while connection.sock is None and server.poll() is None:
                    try:
                        connection.connect()
                    except ConnectionError:
                        time.sleep(0.2)
                yield connection
        finally:
            os.killpg(server.pid, signal.SIGTERM)
