"""The Redis server that Forkpoint starts when FORKPOINT_REDIS_URL names none."""

import os
import shutil
import sys
from pathlib import Path

from forkpoint.base.errors import ForkpointError, RetryError
from forkpoint.base.files import write_private
from forkpoint.registry.settings import Settings
from forkpoint.services.alerts.keys import connect
from forkpoint.services.alerts.retention import Retention
from forkpoint.services.ports import HOST
from forkpoint.services.stack.supervisor import Child

HOW_TO_GET = (
    "Install it with `apt install redis-server`, `brew install redis` or `conda install -c conda-forge redis-server`, "
    "or set FORKPOINT_REDIS_URL."
)


def find_server() -> str | None:
    """On PATH, or beside this Python, where `make` puts it."""
    return shutil.which("redis-server", path=os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)]))


def redis_child(settings: Settings, port: int) -> tuple[Child, str]:
    """The server, and its URL. Every write reaches the disk before it is acknowledged."""
    if not (program := find_server()):
        raise ForkpointError(f"there is no redis-server on PATH. {HOW_TO_GET}")
    password, folder = settings.secret(), settings.folder("redis")
    # The password is in a file because any user can read a command line.
    lines = [
        f"bind {HOST}",
        f"port {port}",
        f"requirepass {password}",
        f"maxmemory {int(settings.site('retention', Retention).redis_gb * 2**30)}",
        "maxmemory-policy noeviction",
        "appendonly yes",
        "appendfsync always",
        'save ""',
        # Plain commands, which an older redis-server can still read.
        "aof-use-rdb-preamble no",
    ]
    write_private(folder / "redis.conf", "\n".join(lines))
    url = f"redis://:{password}@{HOST}:{port}/0"

    def is_ready() -> bool:
        try:
            connect(url, settings).close()
        except RetryError:
            return False
        return True

    return Child("redis", [program, str(folder / "redis.conf"), "--dir", str(folder)], is_ready), url
