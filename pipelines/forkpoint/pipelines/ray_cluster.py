"""A `map` that runs on Ray: the cluster that RAY_ADDRESS names, or a private one on loopback.

Ray's driver is a process of its own. So Ray starts while other work goes on, its settings never touch the caller's
environment, and it stops however the caller ends.
"""

import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

from forkpoint.base.bootstrap import Mapper
from forkpoint.base.errors import ForkpointError

STOP_SECONDS = 8
LEAST_PATIENTS = 5000


def chosen_mapper(use_ray: bool | None, patients: int = 0) -> AbstractContextManager[Mapper]:
    """With None, a job that would be over before Ray had started runs in process, unless there is a cluster."""
    if use_ray is None:
        use_ray = patients >= LEAST_PATIENTS or bool(os.environ.get("RAY_ADDRESS"))
    return ray_mapper() if use_ray else nullcontext(map)


@contextmanager
def ray_mapper() -> Iterator[Mapper]:
    _require_reachable(os.environ.get("RAY_ADDRESS", ""))
    command = [sys.executable, "-P", "-m", "forkpoint.pipelines.ray_driver"]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as log,
        suppress(BrokenPipeError),
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True) as driver,
    ):
        waiting = 0

        def on_ray(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            """All of the work is sent at once, so that it fills a cluster of any size. The answers come in order."""
            nonlocal waiting
            assert driver.stdin is not None
            assert driver.stdout is not None
            try:
                for _ in range(waiting):
                    pickle.load(driver.stdout)  # Of a call that was abandoned.
                pickle.dump((partial(_answer, function), items := list(items)), driver.stdin)
                driver.stdin.flush()
                for waiting in reversed(range(len(items))):  # noqa: B007
                    if isinstance(answer := pickle.load(driver.stdout), ForkpointError):
                        raise answer
                    yield answer
            except (BrokenPipeError, EOFError):
                driver.wait()
                log.seek(0)
                last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise ForkpointError(f"Ray failed (--no-ray does without it): {last_words}") from None

        try:
            yield on_ray
        except BaseException:
            driver.terminate()
            try:
                driver.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(driver.pid, signal.SIGKILL)
            raise


def _answer(function: Callable[[Any], Any], item: Any) -> Any:
    """A fault in the user's data is not Ray's, and comes back as it is."""
    try:
        return function(item)
    except ForkpointError as error:
        return error


def _require_reachable(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    if found := re.fullmatch(r"(?:ray://)?\[?([^/]+?)]?:(\d{1,5})", address):
        try:
            socket.create_connection((found[1], int(found[2])), timeout=5).close()
        except OSError as error:
            raise ForkpointError(f"nothing answers at RAY_ADDRESS, {address}: {error}") from None
