"""The process behind `ray_mapper`. It answers pickled (function, items) on standard input, until that closes."""

import logging
import os
import pickle
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

from forkpoint.registry.isolation import isolate_ray

MOST_LOCAL_WORKERS = 8
OBJECT_STORE_BYTES = 1 << 30
LONGEST_SCRATCH_PARENT = 24
"""Ray adds about 75 characters to make its sockets' paths, which may have 103."""


def drive(address: str, scratch: Path) -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    isolate_ray(scratch if address == "local" else None)
    import ray

    try:
        if address == "local":
            ray.init(
                address,
                num_cpus=min(os.cpu_count() or 1, MOST_LOCAL_WORKERS),
                num_gpus=0,
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                logging_level=logging.ERROR,
                _temp_dir=str(scratch),
            )
        else:
            ray.init(address, logging_level=logging.ERROR)
        call: Any = ray.remote(num_cpus=1)(lambda function, item: function(item))
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            function, items = pickle.load(sys.stdin.buffer)
            shared = ray.put(function)
            for answer in [call.remote(shared, item) for item in items]:
                pickle.dump(ray.get(answer), replies)
                replies.flush()
    finally:
        ray.shutdown()


def main() -> None:
    """Run as the leader of a process group, which it ends on the way out."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= LONGEST_SCRATCH_PARENT else "/tmp"
    scratch = Path(tempfile.mkdtemp(prefix="fp", dir=parent))
    try:
        drive(os.environ.get("RAY_ADDRESS") or "local", scratch)
    except Exception:
        traceback.print_exc()
    finally:
        # `ray.shutdown` misses the processes that were still starting, and those would write to the folder again.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(os.getpid(), signal.SIGTERM)
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
