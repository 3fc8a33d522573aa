"""Publishes events, asks for decisions, and reads and answers alerts."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property
from types import TracebackType
from typing import Any, Self

import numpy as np
import redis
from numpy.typing import ArrayLike

from forkpoint.alerting.guidance import Guidance
from forkpoint.alerting.messages import ACKNOWLEDGED, OVERRIDDEN, SNOOZED, Answer, EventRow, Feed, StayMessage
from forkpoint.base.errors import ForkpointError, LimitError
from forkpoint.base.moments import microseconds
from forkpoint.base.records import Ints
from forkpoint.regions.assignment import Assignment
from forkpoint.registry.settings import from_environment
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.alert_stream import AlertJson, AlertReader
from forkpoint.services.alerts.keys import ALERTS, LIVE, connect, explained
from forkpoint.services.client.decisions import Decision, Decisions, decide
from forkpoint.services.client.events import Event, Stays
from forkpoint.services.client.streams import followed, send
from forkpoint.services.ports import Ports
from forkpoint.services.rpc.remote import Addresses, RemoteDecider
from forkpoint.services.security import Security
from forkpoint.services.stack.local import find_redis, find_stack

MOST_EVENTS = 5000
"""In one call. That many always fit in an entry."""
RESOLVED_SECONDS = 0.5


class Client:
    """It finds what the environment names, or else the stack that `forkpoint up` is running. Threads may share one.

    A `RetryError` means that a server is down or full. Any call can then be made again, and does no harm twice.
    """

    def __init__(
        self, redis_url: str | None = None, *, feed: str | None = None, simulated: bool = False, timeout: float = 10
    ) -> None:
        """`timeout` is the deadline of each call to a service, in seconds."""
        self._feed = Feed(codec.checked_name("a feed", feed or ("simulated" if simulated else LIVE)), simulated)
        if self._feed == Feed(LIVE, simulated=True):
            raise ForkpointError(codec.ONLY_REAL_PATIENTS)
        self._settings, self._given_url, self._timeout = from_environment(), redis_url, timeout
        self._lock, self._resolved = threading.Lock(), dict[str | None, tuple[str, float]]()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        for name in ("_redis", "_decider"):
            if name in vars(self):
                vars(self).pop(name).close()

    def publish(self, events: Iterable[Event]) -> None:
        """Store all of these events, or none. Each stay is evaluated once, after them."""
        latest, by_stay = int(1e6 * time.time()) + codec.FURTHEST_AHEAD, dict[str, list[EventRow]]()
        for count, event in enumerate(events, 1):
            if count > MOST_EVENTS:
                raise LimitError(f"publish at most {MOST_EVENTS:,} events at once")
            by_stay.setdefault(event.stay_id, []).append(event.row(latest))
        self._send(self._feed, [StayMessage(0, stay_id, rows) for stay_id, rows in by_stay.items()])

    def place(self, stay_id: str, location: str = "", patient_id: str = "") -> None:
        """Say where a patient is, after admission or a transfer, and whose stay it is. Later alerts carry both."""
        names = (name and codec.checked_name("a location or patient_id", name) for name in (location, patient_id))
        self._send(self._feed, [StayMessage(0, stay_id, (), *names)])  # type: ignore[arg-type]

    def merge(self, stay_id: str, into: str) -> None:
        """The stay's events, past and future, become those of another."""
        self._send(self._feed, [StayMessage(0, stay_id, (), merge_into=codec.checked_name("a stay_id", into))])

    def acknowledge(self, alert: Mapping[str, Any], by: str) -> None:
        self._answer(alert, ACKNOWLEDGED, by)

    def snooze(self, alert: Mapping[str, Any], by: str, minutes: float) -> None:
        """Hold back the stay's next alerts, unless their regions have a higher death rate."""
        self._answer(alert, SNOOZED, by, minutes=minutes)

    def override(self, alert: Mapping[str, Any], by: str, reason: str) -> None:
        self._answer(alert, OVERRIDDEN, by, reason)

    def alerts(self, after: str = "0-0", stream: str = ALERTS) -> Iterator[tuple[str, AlertJson]]:
        """Each alert so far, of every feed, with its cursor. A `GapError` says that some after `after` are gone."""
        with explained(self._url):
            reader = AlertReader(self._redis, after, stream)
            yield from ((reader.cursor, alert) for alert in reader.read())

    def subscribe(self, after: str = "0-0", stream: str = ALERTS) -> Iterator[tuple[str, AlertJson]]:
        """The same, and then each as it fires. Pass the last cursor as `after` to resume, or "$" for only new ones."""
        with explained(self._url):
            return self._following(AlertReader(self._redis, after, stream))

    def decide(self, events: Iterable[Event], model: str | None = None, at: datetime | None = None) -> Decision:
        """For one stay, from all of its events. Nothing is stored, and no alert fires."""
        if len((stays := Stays.of(events)).stay_ids) != 1:
            raise ForkpointError(
                f"these are the events of {len(stays.stay_ids)} stays; use decide_batch for other than one"
            )
        return self.decide_batch(stays, model, at)[0]

    def decide_batch(
        self, events: Stays | Iterable[Event], model: str | None = None, at: datetime | None = None
    ) -> Decisions:
        """For each stay, in order of first appearance, and by one version. By default that is the stack's, now."""
        stays, now = events if isinstance(events, Stays) else Stays.of(events), microseconds(at or datetime.now(UTC))
        with self._lock:
            return decide(self._decider, self._version(model), stays, now, simulated=self._feed.simulated)

    def version(self, model: str | None = None) -> str:
        """What an alias stands for now, to pass to `assign` and `look_up`."""
        with self._lock:
            return self._version(model)

    def inputs(self, version: str) -> list[str]:
        with self._lock:
            return [feature.name for feature in self._decider.describe(version).inputs]

    def assign(self, version: str, features: ArrayLike) -> Assignment:
        """`features` has a column for each of the version's `inputs`, with NaN for what was not measured."""
        rows = np.atleast_2d(np.asarray(features, np.float64))
        with self._lock:
            if rows.shape[1:] != (width := len(self._decider.describe(version).inputs),):
                raise ForkpointError(f"each row needs the {width} inputs of {version}")
            return self._decider.assign(version, rows)

    def look_up(self, version: str, assignment: Assignment) -> tuple[list[Guidance], Ints]:
        """The possible answers, and each row's position among them."""
        with self._lock:
            return self._decider.look_up_distinct(
                version, assignment.region, assignment.unfamiliar, self._feed.simulated
            )

    @cached_property
    def _url(self) -> str:
        return self._given_url or find_redis(self._settings)

    @cached_property
    def _redis(self) -> redis.Redis:
        return connect(self._url, self._settings)

    @cached_property
    def _decider(self) -> RemoteDecider:
        security, stack = Security(self._settings), find_stack(self._settings)
        return RemoteDecider(Addresses.of(security, stack.ports if stack else Ports()), security, self._timeout)

    def _version(self, model: str | None) -> str:
        if model and "/" in model:
            return model
        if self._resolved.get(model, ("", 0))[1] < time.monotonic():
            if not (named := model or getattr(find_stack(self._settings), "model", None)):
                raise ForkpointError("name a model, since no stack is running with one")
            self._resolved[model] = self._decider.resolve(named), time.monotonic() + RESOLVED_SECONDS
        return self._resolved[model][0]

    def _following(self, reader: AlertReader) -> Iterator[tuple[str, AlertJson]]:
        with explained(self._url):
            yield from followed(reader)

    def _answer(self, alert: Mapping[str, Any], kind: str, by: str, reason: str = "", minutes: float = 0) -> None:
        if alert["feed"].startswith("replay-"):
            raise ForkpointError("a replay's alerts cannot be answered")
        answer = Answer(0, alert["stay_id"], alert.get("refers_to") or alert["id"], kind, by, reason, minutes)
        self._send(Feed(alert["feed"], alert["simulated"]), [codec.checked_answer(answer)])

    def _send(self, feed: Feed, messages: Iterable[StayMessage | Answer]) -> None:
        with explained(self._url):
            send(self._redis, feed, messages)
