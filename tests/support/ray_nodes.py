"""Runs a command on a Ray cluster of two nodes, and kills the worker node while it has a task.

Ray's clusters listen on every interface, so run this only in a network of its own.
"""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress

import psutil

from support.processes import FORKPOINT, eventually

RAY = """
import os, pathlib, sys
from forkpoint.registry.isolation import isolate_ray
isolate_ray(pathlib.Path(sys.argv.pop(1)))
del os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
from ray.scripts.scripts import main
main()
"""
HOST, PORT = "127.0.0.2", 6379
QUICK_TO_NOTICE = {"RAY_health_check_period_ms": "1000", "RAY_health_check_initial_delay_ms": "1000"}


@contextmanager
def node(home, *options):
    command = [
        sys.executable,
        "-c",
        RAY,
        home,
        "start",
        "--block",
        f"--node-ip-address={HOST}",
        "--num-cpus=1",
        "--object-store-memory=100000000",
    ]
    with subprocess.Popen([*command, *options], env=os.environ | QUICK_TO_NOTICE, stdout=sys.stderr) as process:
        try:
            eventually(lambda: named(process, "raylet"))
            yield process
        finally:
            kill(process)


def named(process, title):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * (title in " ".join(child.cmdline()[:1]))
    return found


def kill(process):
    with suppress(psutil.Error):
        for it in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.Error):
                it.send_signal(signal.SIGKILL)


if __name__ == "__main__":
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(16)
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as home,
        node(home, "--head", f"--port={PORT}", "--include-dashboard=false", f"--temp-dir={home}"),
        node(home, f"--address={HOST}:{PORT}") as worker,
        subprocess.Popen([FORKPOINT, *sys.argv[1:]], env=os.environ | {"RAY_ADDRESS": f"{HOST}:{PORT}"}) as running,
    ):
        eventually(lambda: named(worker, "ray::<lambda>"), 120)
        kill(worker)
    sys.exit(running.returncode)
