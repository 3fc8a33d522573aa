"""Logs are JSON, one object a line. They hold no patient data."""

import json
import logging
import time
import traceback
from datetime import UTC, datetime

import redis

from forkpoint.base.errors import ForkpointError

FIELDS = ("request_id", "method", "model", "code", "seconds")

log = logging.getLogger("forkpoint")


class _Lines(logging.Formatter):
    def __init__(self, process: str) -> None:
        super().__init__()
        self._process = process

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": self._process,
            "message": record.getMessage(),
        }
        return json.dumps(line | {name: getattr(record, name) for name in FIELDS if hasattr(record, name)})


def log_to_stderr(process: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(process))
    logging.basicConfig(handlers=[handler])
    log.setLevel(level.upper())


class Complaints:
    """Logs each warning at most once a minute."""

    def __init__(self) -> None:
        self._until: dict[str, float] = {}

    def __call__(self, complaint: str, **fields: str) -> None:
        now = time.monotonic()
        self._until = {text: until for text, until in self._until.items() if until > now}
        if complaint not in self._until and len(self._until) < 1000:
            self._until[complaint] = now + 60
            log.warning("%s", complaint, extra=fields)


def without_arguments(error: redis.RedisError) -> str:
    """redis-py quotes a pipeline's failed command, and Redis one that it does not know."""
    return str(error).rpartition("caused error: ")[2].partition(", with args")[0][:200]


def cause_of(error: BaseException) -> str:
    """Of an unexpected error, only its type and place: its message could quote patient data."""
    if isinstance(error, ForkpointError | OSError):
        return str(error)
    if isinstance(error, redis.RedisError):
        return f"Redis: {without_arguments(error)}"
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
