"""Publishes live events and reads alerts, from Python."""

import math
import re
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from types import TracebackType
from typing import NamedTuple, Self

import redis

from forkpoint.alerting.messages import Entry, EventRow, Feed, StayMessage
from forkpoint.base.errors import ForkpointError
from forkpoint.cohort.concepts import catalogue
from forkpoint.features.events import EARLIEST, concept_id
from forkpoint.registry.settings import Settings
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.alert_stream import AlertJson, AlertReader
from forkpoint.services.alerts.keys import LIVE, Shard, connect, explained
from forkpoint.services.stack.local import find_redis

EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
MOST_EVENTS = 5000
"""In one call. That many always fit in an entry."""
LONGEST_WAIT_SECONDS = 5
PATIENCE_SECONDS = 30
"""How long `alerts(follow=True)` waits for a Redis that has gone away."""


class Event(NamedTuple):
    stay_id: str
    concept: str
    value: float
    """In the concept's own unit. 1 for `admission` and `discharge`."""
    time: datetime
    """With its time zone."""
    available: datetime | None = None
    secondary: bool = False


class Client:
    def __init__(self, redis_url: str | None = None, *, feed: str | None = None, simulated: bool = False) -> None:
        """By default it finds FORKPOINT_REDIS_URL, or else the stack that `forkpoint up` is running."""
        self._feed = Feed(_checked_name("feed", feed or ("simulated" if simulated else LIVE)), simulated)
        if self._feed == Feed(LIVE, simulated=True):
            raise ForkpointError(codec.ONLY_REAL_PATIENTS)
        self._url = redis_url or find_redis(Settings())
        self._redis = connect(self._url)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._redis.close()

    def publish(self, events: Iterable[Event]) -> None:
        """Store all of these events, or none. Each stay is evaluated once, after them. Sending again does no harm."""
        latest = _microseconds(datetime.now(UTC)) + codec.FURTHEST_AHEAD
        by_stay: dict[str, list[EventRow]] = {}
        for count, event in enumerate(events, 1):
            if count > MOST_EVENTS:
                raise ForkpointError(f"publish at most {MOST_EVENTS:,} events at once")
            by_stay.setdefault(event.stay_id, []).append(_row(event, latest))
        by_shard: dict[Shard, list[StayMessage]] = {}
        for stay_id, rows in by_stay.items():
            by_shard.setdefault(Shard.of(LIVE, _checked_name("stay_id", stay_id)), []).append(
                StayMessage(0, stay_id, rows)
            )
        pipeline = self._redis.pipeline()
        for shard, messages in by_shard.items():
            pipeline.xadd(shard.key("events"), {codec.FIELD: codec.encode_entry(Entry(self._feed, "", messages))})
        with explained(self._url):
            pipeline.execute()

    def alerts(self, after: str = "0-0", *, follow: bool = False) -> Iterator[tuple[str, AlertJson]]:
        """Each alert of every feed, with its cursor. Pass the last cursor as `after` to resume."""
        if not re.fullmatch(r"\d+(-\d+)?", after):
            raise ForkpointError(f"{after[:40]!r} is not a cursor; pass one that came with an alert")
        reader, heard = AlertReader(self._redis, after), time.monotonic()
        with explained(self._url):
            while True:
                try:
                    for alert in reader.read(LONGEST_WAIT_SECONDS if follow else 0):
                        yield reader.cursor, alert
                        heard = time.monotonic()
                except (redis.ConnectionError, redis.TimeoutError):
                    if not follow or time.monotonic() - heard > PATIENCE_SECONDS:
                        raise
                    time.sleep(0.2)
                    continue
                if not follow:
                    return
                heard = time.monotonic()


def _row(event: Event, latest: int) -> EventRow:
    if (concept := catalogue().concepts.get(event.concept)) is None:
        raise ForkpointError(f"{event.concept!r} is not a concept; use one of {', '.join(catalogue().concepts)}")
    if not hasattr(event.value, "__float__") or (math.isnan(event.value) and concept.kind != "infusion"):
        raise ForkpointError(f"an event of {event.concept} needs a number as its value")
    taken = _microseconds(event.time)
    known = max(taken, _microseconds(event.available)) if event.available else taken
    if taken < EARLIEST or known > latest:
        raise ForkpointError(f"an event of {event.concept} is dated before 1900, or more than a day ahead")
    return taken, known, float(event.value), concept_id(event.concept), event.secondary


def _microseconds(moment: datetime) -> int:
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise ForkpointError("an event's time must be a datetime with a time zone, as in datetime.now(UTC)")
    return (moment - EPOCH) // MICROSECOND


def _checked_name(what: str, name: str) -> str:
    if not isinstance(name, str) or not codec.NAME.fullmatch(name):
        raise ForkpointError(f"a {what} must be text of 1 to 128 printable characters")
    return name
