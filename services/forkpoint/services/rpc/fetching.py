"""Fetches a version from MLflow in a process of its own, so that a service never holds MLflow's 190 MB."""

import os
import subprocess
import sys

from forkpoint.base.errors import ForkpointError
from forkpoint.registry.models import Registry
from forkpoint.registry.references import Version, parse_version

PATIENCE_SECONDS = 300


def fetch(registry: Registry, version: Version) -> None:
    """Into this home's cache."""
    tethered = [sys.executable, "-P", "-m", "forkpoint.services.stack.tether", str(os.getpid())]
    command, env = (
        [sys.executable, "-P", "-m", __name__, str(version)],
        {**os.environ, "FORKPOINT_HOME": str(registry.settings.home)},
    )
    try:
        done = subprocess.run(tethered + command, env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        raise ForkpointError(f"MLflow did not give {version} within {PATIENCE_SECONDS} s") from None
    if done.returncode:
        raise ForkpointError(done.stderr.strip().rpartition("\n")[2])


if __name__ == "__main__":
    try:
        Registry().load(parse_version(sys.argv[1]))
    except ForkpointError as error:
        sys.exit(str(error))
