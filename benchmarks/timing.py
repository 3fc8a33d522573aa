"""Stopwatches, and the tables that they fill."""

import os
import signal
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

FORKPOINT = Path(sys.executable).parent / "forkpoint"


def seconds(work, repeats=1):
    """The median time of `work()`."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def forkpoint(*arguments):
    """Run the command, and return the peak memory of its main process in GB."""
    with subprocess.Popen(
        [FORKPOINT, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(errors.decode())
    return usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


@contextmanager
def stack(model):
    ports = [f"--{name}-port=0" for name in ("redis", "features", "regions", "policy")]
    with subprocess.Popen([FORKPOINT, "up", "--model", model, *ports], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.send_signal(signal.SIGINT)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))
