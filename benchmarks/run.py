"""Times every command and interface on a small and a large simulated input, beside its baseline.

    python benchmarks/run.py [PART ...] [--write docs/performance.md]

Run it on an otherwise idle machine. Everything listens on loopback.
"""

import argparse
import importlib
import multiprocessing
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import timing

TIMED = {
    "commands": "Commands",
    "stack_commands": "Commands beside a stack",
    "records": "Records",
    "library": "Python: decision regions",
    "regimes": "Python: ReLiVE",
    "serving": "gRPC",
    "stream": "The stream",
    "gateway": "The gateway",
}
OTHERS = ("accuracy", "regime_values", "faults", "sizing")
"""These print tables of their own, and run only when named."""


def measured(part):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FORKPOINT_HOME"] = str(Path(scratch) / "home")
        importlib.import_module(part).measure(Path(scratch))
    return timing.RESULTS


def write(page, title, rows):
    """In place of those under that title."""
    section = rf"(\| \*\*{title}\*\* .*\n)(\| (?!\*\*).*\n)*"
    page.write_text(re.sub(section, lambda found: found[1] + "".join(f"{it}\n" for it in rows), page.read_text()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join([*TIMED, *OTHERS]))
    parser.add_argument("--write", type=Path, help="The page whose table to bring up to date.")
    given = parser.parse_args()
    for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "FORKPOINT_REDIS_URL", "FORKPOINT_LEDGER_URL"):
        os.environ.pop(name, None)
    for part in given.parts or TIMED:
        # A child's peak memory starts from its parent's, so each part has a fresh process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            rows = fresh.submit(measured, part).result()
        if given.write and part in TIMED:
            write(given.write, TIMED[part], rows)
