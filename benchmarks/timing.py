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
SIZES = (1, 256, 10_000)


def repeats_for(size):
    return 1000 if size < 1000 else 40


def champion(registry, patients, seed, promoted=True):
    """A new version of the model `m`, its bundle and its table."""
    from forkpoint.cohort import simulate_icu
    from forkpoint.features import decision_table
    from forkpoint.pipelines.training import train_regions
    from forkpoint.registry.promotion import promote

    version, bundle = train_regions(table := decision_table(simulate_icu(patients, seed=seed)), "m", use_ray=False)
    if promoted:
        promote(registry, version, override="a benchmark")
    return version, bundle, table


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
    ports = [
        f"--{name}-port=0"
        for name in ("redis", "features", "regions", "policy", "alerts", "gateway", "mllp", "metrics")
    ]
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
