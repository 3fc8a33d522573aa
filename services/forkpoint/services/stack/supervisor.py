"""Starts processes, restarts those that end, and leaves none behind."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType
from typing import Self

from forkpoint.base.errors import ForkpointError
from forkpoint.base.progress import Progress

START_SECONDS = 120
STOP_SECONDS = 10
LONGEST_RESTART_DELAY = 10
LARGEST_LOG = 10 << 20


@dataclass
class Child:
    name: str
    command: Sequence[str]
    is_ready: Callable[[], bool]
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass
class _Running:
    child: Child
    process: "subprocess.Popen[bytes]"
    started: float
    delay: float
    restart_at: float | None = None


class Supervisor:
    """Use it from one thread that outlives it: the kernel ties each child to the thread that started it."""

    def __init__(self, logs: Path, progress: Progress) -> None:
        self._logs, self._progress = logs, progress
        self._running: dict[str, _Running] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        """Stop the children, last first. A second Ctrl-C waits until that is done."""
        signals = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
        handlers = {number: signal.signal(number, signal.SIG_IGN) for number in signals}
        try:
            for running in reversed(self._running.values()):
                running.process.terminate()
                try:
                    running.process.wait(STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    running.process.kill()
                    running.process.wait()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def start(self, *children: Child) -> None:
        """Start these together, and wait until all are ready."""
        for child in children:
            self._spawn(child, 0)
        deadline = time.monotonic() + START_SECONDS
        for child in children:
            while not child.is_ready():
                if self._running[child.name].process.poll() is not None or time.monotonic() > deadline:
                    last_words = self._log(child).read_text(errors="replace").strip().rpartition("\n")[2]
                    raise ForkpointError(f"{child.name} did not start: {last_words} (from {self._log(child)})")
                time.sleep(0.03)

    def check(self) -> None:
        """Restart any child that has ended, waiting longer each time that it soon ends again."""
        now = time.monotonic()
        for running in list(self._running.values()):
            if (status := running.process.poll()) is None:
                continue
            if running.restart_at is None:
                soon = now - running.started < 2 * LONGEST_RESTART_DELAY
                running.delay = min(2 * running.delay + 0.1, LONGEST_RESTART_DELAY) if soon else 0
                running.restart_at = now + running.delay
                self._progress(
                    f"{running.child.name} ended with status {status}; restarting it. See {self._log(running.child)}"
                )
            if now >= running.restart_at:
                self._spawn(running.child, running.delay)

    def _spawn(self, child: Child, delay: float) -> None:
        path = self._log(child)
        if path.exists() and path.stat().st_size > LARGEST_LOG:
            path.replace(path.with_suffix(".old"))
        with path.open("ab") as log:
            # In a session of its own, a child does not get the terminal's Ctrl-C, and is stopped in its turn.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "forkpoint.services.stack.tether", str(os.getpid()), *child.command],
                env={**os.environ, **child.environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._running[child.name] = _Running(child, process, time.monotonic(), delay)

    def _log(self, child: Child) -> Path:
        return self._logs / f"{child.name}.log"
