"""The gRPC services beside MLflow's model server, and the stream from event to alert."""

import http.client
import json
import os
import queue
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from forkpoint.cohort import simulate_icu
from forkpoint.features import decision_table
from forkpoint.pipelines.training import train_regions
from forkpoint.registry.models import Registry
from forkpoint.services import Client, Event
from forkpoint.services.ports import HOST, claimable
from forkpoint.services.rpc.channels import open_channel
from forkpoint.services.stack.local import find_stack
from forkpoint.v1 import policy_pb2, policy_pb2_grpc, regions_pb2, regions_pb2_grpc
from timing import header, row, seconds, stack


def measure(scratch):
    registry = Registry()
    table = decision_table(simulate_icu(16_000, seed=12))
    version, bundle = train_regions(table, "m", use_ray=False)
    rows = table.frame[table.decided][["subject_id", "time", *bundle.model.inputs]]
    with stack(str(version)):
        with mlflow_server(registry, version) as connection:
            compare_calls(find_stack(registry.settings).ports, connection, str(version), rows)
        time_stream()


def compare_calls(ports, connection, model, rows):
    regions = regions_pb2_grpc.RegionServiceStub(open_channel(ports.regions))
    policy = policy_pb2_grpc.PolicyServiceStub(open_channel(ports.policy))
    calls = {
        "unary": (regions.Assign, policy.LookUp),
        "streaming": (streamed(regions.AssignStream), streamed(policy.LookUpStream)),
    }
    header("Region and advice", "Forkpoint, two calls", "`mlflow models serve`", "MLflow / Forkpoint")
    for size in (1, 256, 10_000):
        matrix, body = (
            rows[:size].iloc[:, 2:].to_numpy(),
            f'{{"dataframe_split": {rows[:size].to_json(orient="split")}}}',
        )

        def ask_mlflow(body=body):
            connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
            return json.load(connection.getresponse())["predictions"]

        def ask(assign, look_up, matrix=matrix):
            reply = assign(regions_pb2.AssignRequest(model=model, matrix=matrix.tobytes()))
            return look_up(policy_pb2.LookUpRequest(model=model, regions=reply.regions, unfamiliar=reply.unfamiliar))

        repeats = 500 if size < 1000 else 20
        theirs = seconds(ask_mlflow, repeats)
        for kind, pair in calls.items():
            ours = seconds(lambda pair=pair: ask(*pair), repeats)
            row(
                f"batch of {size:,}, {kind}", f"{1000 * ours:.2f} ms", f"{1000 * theirs:.2f} ms", f"{theirs / ours:.1f}"
            )


def streamed(method):
    requests = queue.SimpleQueue()
    replies = method(iter(requests.get, None))
    return lambda request: requests.put(request) or next(replies)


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


def time_stream():
    def entering(stay):
        now = datetime.now(UTC)
        vitals = {"systolic": 85, "diastolic": 40, "heart_rate": 110, "temperature": 37.5, "lactate": 2.5, "spo2": 96}
        vitals |= {"age": 70, "weight": 80, "respiratory_rate": 20}
        return [
            Event(stay, "admission", 1, now - timedelta(hours=3)),
            *(Event(stay, concept, value, now) for concept, value in vitals.items()),
            *(Event(stay, "map", 56, now - timedelta(minutes=minutes)) for minutes in range(3)),
        ]

    header("Live stream, through the Python client", "Result")
    with Client() as client:
        alerts = client.alerts(follow=True)
        times = [seconds(lambda n=n: client.publish(entering(f"one-{n}")) or next(alerts)) for n in range(500)]
        median, tail = 1000 * np.quantile(times, [0.5, 0.99])
        row("Event to alert, one patient at a time", f"median {median:.1f} ms, 99th percentile {tail:.1f} ms")

        now = datetime.now(UTC)
        batches = [
            [Event(f"one-{stay}", "heart_rate", 110, now + timedelta(microseconds=batch)) for stay in range(500)]
            for batch in range(400)
        ]

        def flood():
            for batch in batches:
                client.publish(batch)
            # Enough new patients to reach every shard, each behind that shard's backlog.
            client.publish(event for stay in range(64) for event in entering(f"last-{stay}"))
            for _ in range(64):
                next(alerts)

        row("200,000 events for 500 stays, each evaluated", f"{200_000 / seconds(flood):,.0f} events/s")
