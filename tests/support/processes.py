"""Real processes on loopback."""

import http.client
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir, closing, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import redis

from forkpoint.cli.main import run
from forkpoint.registry.settings import Settings
from forkpoint.services.ports import Ports, claimable
from forkpoint.services.rpc.channels import open_channel
from forkpoint.services.rpc.remote import Addresses, RemoteDecider
from forkpoint.services.security import Security
from forkpoint.services.stack.own_redis import find_server

ROOT = Path(__file__).parents[2]
FORKPOINT = str(Path(sys.executable).parent / "forkpoint")
ANY_PORTS = [f"--{name}-port=0" for name in Ports._fields]


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH")


def sealed():
    """Before a command, it gives a network of its own with only loopback, so that even a faulty run reaches nothing."""
    prefix = [
        program("unshare"),
        "--net",
        "--map-root-user",
        "sh",
        "-c",
        f'{program("ip")} link set lo up && exec "$@"',
        "sh",
    ]
    return prefix if subprocess.run([*prefix, "true"]).returncode == 0 else pytest.skip("needs network namespaces")


def forkpoint(*arguments, status=0, env=None, cwd=None, prefix=()):
    """A command that needs no process of its own runs in this one, which has already imported its libraries."""
    words = list(map(str, arguments))
    if env or prefix or words[0] in ("demo", "serve", "up", "--help"):
        command, env = [*prefix, FORKPOINT, *words], {**os.environ, **(env or {})}
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=env, cwd=cwd)
    else:
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors, chdir(cwd or "."):
            done = subprocess.CompletedProcess(words, run(words), out.getvalue(), errors.getvalue())
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def reported(*arguments, **options):
    return json.loads(forkpoint(*arguments, "--json", **options).stdout)


def refusal(*arguments, **options):
    """The one message of a command that must fail."""
    lines = forkpoint(*arguments, status=2, **options).stderr.splitlines()
    [message] = [line for line in lines if not line.startswith("[")]
    return message


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def free_port():
    return claimable({"test": 0})["test"]


def processes_of(home):
    """Every other live process that was started for this home."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.status() != psutil.STATUS_ZOMBIE:  # noqa: SIM102
                # Redis overwrites its environment with its title.
                if process.environ().get("FORKPOINT_HOME") == str(home) or process.cwd() == str(home / "redis"):
                    found.append(process)
    return found


def of_kind(alerts, *kinds):
    """By default, the entries into regions. It takes alerts with or without their cursors."""
    found = (alert[1] if isinstance(alert, tuple) else alert for alert in alerts)
    return [alert for alert in found if alert["kind"] in (kinds or ["entered"])]


def by_id(alerts):
    return sorted(alerts, key=lambda alert: alert["id"])


class Up:
    def __init__(self, process, home):
        self.process, self.home = process, home
        record = json.loads((home / "stack.json").read_text())
        self.redis_url, self.ports = record["redis_url"], Ports(**record["ports"])
        self.security, self.metrics = Security(Settings(home=home)), record["metrics"]

    def stub(self, name, kind):
        """Whose calls carry the token."""
        stub = kind(open_channel(self.security.address(getattr(self.ports, name)), self.security))
        metadata = [("authorization", self.security.header)]
        return SimpleNamespace(**{method: partial(call, metadata=metadata) for method, call in vars(stub).items()})

    def decider(self):
        return closing(RemoteDecider(Addresses.of(self.security, self.ports), self.security))

    def child(self, name):
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                if name in child.cmdline() or name in child.name():
                    return child
        raise LookupError(name)


@contextmanager
def up(home, model="icu", env=None, options=()):
    with subprocess.Popen(
        [FORKPOINT, "up", "--model", model, *options, *ANY_PORTS],
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "FORKPOINT_HOME": str(home), **(env or {})},
        start_new_session=True,
    ) as process:
        try:
            assert "Forkpoint is up" in process.stdout.readline()
            yield Up(process, home)
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(60)


@contextmanager
def mlflow_server(folder):
    """A real `mlflow server`, with its `url`. Its telemetry is off, as in every test."""
    port, mlflow = free_port(), Path(sys.executable).parent / "mlflow"
    stores = [f"--backend-store-uri=sqlite:///{folder}/mlflow.db", f"--artifacts-destination={folder}/artifacts"]
    command = [mlflow, "server", *stores, "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    env = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_TRACKING_URI": ""}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **quiet) as server:
        server.url = f"http://127.0.0.1:{port}"
        try:
            eventually(lambda: fetched(port, "/health"), 120)
            yield server
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def certificate(folder):
    """A self-signed one for this machine, and its key."""
    cert, key, names = folder / "cert.pem", folder / "key.pem", "subjectAltName=IP:127.0.0.1,DNS:localhost"
    made = [
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-days",
        "1",
        "-subj",
        "/CN=test",
        "-addext",
        names,
        "-out",
        cert,
        "-keyout",
        key,
    ]
    subprocess.run(["openssl", "req", "-x509", *made], check=True, capture_output=True)
    return cert, key


def fetched(port, path, headers=(), host="127.0.0.1"):
    """The body of a successful GET on loopback, or None."""
    with suppress(OSError), closing(http.client.HTTPConnection(host, port, timeout=10)) as connection:
        connection.request("GET", path, headers=dict(headers))
        reply = connection.getresponse()
        return reply.read().decode() if reply.status == 200 else None


class RedisServer:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, protocol=2)

    def __enter__(self):
        program = find_server()
        assert program, "these tests need a redis-server; `make test` gets one"
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--dir", str(self.folder)]
        self.process = subprocess.Popen([program, *options], stdout=subprocess.DEVNULL)
        eventually(self._answers)
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.kill()
        self.process.wait()

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()
