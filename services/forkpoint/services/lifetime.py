"""How a long-running process logs, and learns that it should stop."""

import logging
import signal
import threading
import traceback


def stop_on_signals() -> threading.Event:
    """An event that Ctrl-C or SIGTERM sets."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # A handler runs on the main thread, which may be holding the event's own lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("forkpoint").setLevel(logging.INFO)


def without_values(error: BaseException) -> str:
    """An unexpected error's type and place. Its message could quote patient data."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
