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
RESULTS = []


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
    return run([FORKPOINT, *arguments])


def peer(*arguments):
    return [sys.executable, Path(__file__).with_name("peers.py"), *map(str, arguments)]


def command(work, size, arguments, baseline="", other=None):
    started, memory = time.perf_counter(), forkpoint(*arguments)
    ours = time.perf_counter() - started
    result(work, size, ours, baseline, other and seconds(lambda: run(other)), more=f", {memory:.1f} GB")


def run(words):
    """It returns the peak memory of the main process in GB."""
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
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
    print(line := f"| {' | '.join(map(str, cells))} |", flush=True)
    return line


def result(work, size, ours, baseline="", theirs=None, *, per=None, more=""):
    """Times are in seconds, and are shown as rates if they are `per` a count. `ours` may be words."""

    def shown(time):
        if isinstance(time, str) or per:
            return f"{per / time:,.0f}/s" if per else time
        return f"{time:.1f} s" if time >= 1 else f"{1000 * time:.{2 if time < 0.01 else 0}f} ms"

    compared = [f"{baseline}: {shown(theirs)}", f"{theirs / ours:.1f}"] if theirs else ["", ""]
    RESULTS.append(row(work, size, shown(ours) + more, *compared))


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))
