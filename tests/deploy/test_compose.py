"""The Compose file's own commands and settings, with two replicas of everything that serves."""

import http.client
import json
import shutil
import subprocess
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count, cycle
from pathlib import Path

import pytest

from forkpoint.registry.models import Registry
from forkpoint.services import Client
from forkpoint.services.alerts.keys import connect
from support.compose import PORTS, Compose, beside_postgres
from support.feeds import entering
from support.gateway import hypotensive
from support.models import plain_bundle, promoted
from support.processes import eventually, of_kind, reported


@pytest.fixture
def compose(monkeypatch):
    # PostgreSQL's user could not enter pytest's own folders.
    with tempfile.TemporaryDirectory() as folder, Compose(Path(folder)) as running:
        for name in ("postgres", "redis", "mlflow"):
            running.start(name)
            running.wait_for(name)
        for name, value in running.environment("tools").items():
            monkeypatch.setenv(name, value)
        yield running


def admit_until(stop, compose):
    """Each patient is sent until a gateway takes it. No decision may fail meanwhile."""
    gateways, token = cycle(compose.hosts["gateway"]), compose.environment("tools")["FORKPOINT_TOKEN"]

    def taken(body):
        with suppress(OSError), closing(http.client.HTTPConnection(next(gateways), 7465, timeout=30)) as connection:
            connection.request("POST", "/fhir", body, {"Authorization": f"Bearer {token}"})
            return connection.getresponse().status == 200
        return False

    with Client(timeout=60) as client:
        for number in count(1):
            eventually(lambda body=json.dumps(hypotensive(f"p{number}")): taken(body))  # noqa: B008
            assert client.decide(entering(), "icu").guidance.advice == "fluids"
            if stop.wait(0.1):
                break
    return number


def test_a_rolling_restart_loses_no_alert_and_a_backup_restores(compose):
    promoted(Registry(), "icu", plain_bundle())
    replicas = [(name, replica) for name in PORTS for replica in (0, 1)]
    for step in (compose.start, compose.wait_for):
        for replica in replicas:
            step(*replica)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(admit_until, stop := threading.Event(), compose)
        try:
            for replica in (0, 1):
                for step in (compose.stop, compose.start, compose.wait_for):
                    for name in PORTS:
                        step(name, replica)
        finally:
            stop.set()
    expected = Counter(f"p{number + 1}" for number in range(sending.result()))

    def alerted():
        with Client() as client:
            return Counter(alert["stay_id"] for alert in of_kind(client.alerts()))

    eventually(lambda: len(alerted()) == len(expected))
    assert alerted() == expected
    assert len(expected) > 10

    database = compose.environment("tools")["FORKPOINT_LEDGER_URL"].replace("+psycopg", "")
    dump = subprocess.check_output([beside_postgres("pg_dump"), "--clean", database])
    with connect(compose.environment("tools")["FORKPOINT_REDIS_URL"]) as store:
        store.config_set("auto-aof-rewrite-percentage", 0)
        copy = shutil.copytree(compose.volume("redis"), compose.folder / "copy")
    for replica in [*replicas, ("redis", 0)]:
        compose.running[replica].kill()
        compose.running[replica].wait()
    shutil.rmtree(compose.volume("redis"))
    shutil.copytree(copy, compose.volume("redis"), dirs_exist_ok=True)
    compose.start("redis")
    subprocess.run(
        [beside_postgres("psql"), "-q", database],
        input=b"DROP SCHEMA public CASCADE; CREATE SCHEMA public;" + dump,
        capture_output=True,
        check=True,
    )
    [version] = reported("models", "list", env=compose.environment("tools"))["models"]
    assert (version["aliases"], alerted()) == (["champion"], expected)
