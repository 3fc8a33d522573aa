"""How long things are kept. An event that has not been processed is never dropped."""

import time
from pathlib import Path

import redis
from pydantic import Field

from forkpoint.base.records import Record
from forkpoint.services.alerts.decision_log import expire, spool
from forkpoint.services.alerts.keys import ALERTS, DEAD_LETTERS, SHADOW, SUPPRESSED, TRIMMED, script


class Retention(Record):
    alerts_days: float = Field(default=7, ge=1, le=3660)
    """Also of suppressed and shadow alerts, and of dead letters."""
    decisions_days: float = Field(default=365, ge=1, le=36_600)
    log_minutes: float = Field(default=0, ge=0, le=7 * 24 * 60)
    """Of entries that have been processed."""
    redis_gb: float = Field(default=4, ge=0.01, le=1024)
    """When the stack's own Redis holds this much, it refuses producers."""


def tidy(client: redis.Redis, folder: Path, retention: Retention) -> None:
    oldest, trim = int(1000 * (time.time() - retention.alerts_days * 86400)), script(client, "trim")
    for stream in (ALERTS, SUPPRESSED, SHADOW, DEAD_LETTERS):
        trim([stream, TRIMMED], [f"{oldest}-0"])
    spool(client, folder)
    expire(folder, retention.decisions_days)
