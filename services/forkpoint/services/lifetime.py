"""How a long-running process learns that it should stop, and does its chores meanwhile."""

import signal
import threading
from collections.abc import Callable

from forkpoint.services.logs import Complaints, cause_of


def stop_on_signals() -> threading.Event:
    """An event that Ctrl-C or SIGTERM sets."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # A handler runs on the main thread, which may be holding the event's own lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def repeat(what: str, seconds: float, chore: Callable[[], object], stop: threading.Event) -> threading.Thread:
    """In a thread of its own, which no failure ends."""
    complain = Complaints()

    def run() -> None:
        while not stop.wait(seconds):
            try:
                chore()
            except Exception as error:
                complain(f"{what} failed, and will be tried again: {cause_of(error)}")
                stop.wait(0 if seconds else 0.5)

    thread = threading.Thread(target=run, daemon=True, name=what)
    thread.start()
    return thread
