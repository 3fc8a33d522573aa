"""Times each interface on a small and a large simulated input, and prints the tables of docs/performance.md.

    python benchmarks/run.py [PART ...]

Run it on an otherwise idle machine. Everything listens on loopback.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

PARTS = ("commands", "regime_interfaces", "records", "library", "accuracy", "regimes", "regime_values")
PARTS += ("serving", "stream", "faults")
"""Commands come first, because a child's peak memory starts from its parent's."""

if __name__ == "__main__":
    for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "FORKPOINT_REDIS_URL", "FORKPOINT_LEDGER_URL"):
        os.environ.pop(name, None)
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["FORKPOINT_HOME"] = str(Path(scratch) / "home")
            importlib.import_module(part).measure(Path(scratch))
