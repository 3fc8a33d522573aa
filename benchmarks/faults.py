"""The long form of the tests' fault run."""

import sys
from pathlib import Path

from timing import header, row

sys.path.append(str(Path(__file__).parents[1] / "tests"))


def measure(scratch):
    from support.faults import fault_run

    found = fault_run(
        seed=2, kills=100, stalls=["worker 1", "worker 2", "redis", "features", "policy"], stall_seconds=10
    )
    header("100 kills, 5 stalls of 10 s and a promotion", "Count")
    for name, count in found.items():
        row(name, count)
