"""Turns entries of the arrival log into alerts. How the entries are batched changes nothing."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from forkpoint.alerting.alert import ENTERED, Advice, Alert
from forkpoint.alerting.decider import Decider
from forkpoint.alerting.entry_rule import Presence, step
from forkpoint.alerting.messages import Entry, EventRow, Feed, ModelChange, StayMessage
from forkpoint.alerting.regime_watch import Course, watch
from forkpoint.base.records import Floats, offsets_of
from forkpoint.features.events import EARLIEST, EVENT, Arrivals

BYTES_PER_CALL = 8 << 20
"""Roughly, of events, states and features. It keeps a backlog of any size within what one call can carry."""
BYTES_PER_EVALUATION = 400

StayKey: TypeAlias = tuple[Feed, str]


class Stay(NamedTuple):
    features: bytes = b""
    clock: int = EARLIEST
    presence: Presence = Presence()
    course: Course = Course()

    @property
    def size(self) -> int:
        return len(self.features) + len(self.course.features)


@dataclass
class Outcome:
    alerts: list[Alert | Advice] = field(default_factory=list)
    changed: dict[StayKey, Stay] = field(default_factory=dict)
    closed: set[StayKey] = field(default_factory=set)


class _Due:
    """One stay's evaluations that are waiting for the next call."""

    __slots__ = ("clock", "events", "seen", "times")

    def __init__(self, clock: int) -> None:
        self.clock = clock
        self.events: list[EventRow] = []
        self.times: list[int] = []
        self.seen: list[int] = []

    def evaluate_at(self, clock: int) -> None:
        """A stay's clock never runs backwards, so nothing fires for the past."""
        if clock > self.clock:
            self.clock = clock
        self.times.append(self.clock)
        self.seen.append(len(self.events))


class Monitor:
    """Watches open stays. If `process` raises, the monitor is spoiled: make a new one from what was last stored."""

    def __init__(
        self, decider: Decider, model: str = "", stays: dict[Feed, dict[str, Stay]] | None = None, regime: str = ""
    ) -> None:
        self.serving = ModelChange(model, regime)
        """For entries that are not pinned to versions of their own."""
        self.stays = stays or {}
        self._decider = decider

    def process(self, entries: Iterable[Entry], closed: Container[StayKey] = ()) -> Outcome:
        """Evaluate a stay after each message about it, and at each tick. `closed` are the stays discharged earlier."""
        outcome = Outcome()
        due: dict[str, _Due] = {}
        waiting, feed, serving = 0, Feed("", False), self.serving
        for entry in entries:
            pinned = ModelChange(entry.model, entry.regime) if entry.model or entry.regime else None
            for message in entry.messages:
                if isinstance(message, ModelChange):
                    self.serving = message
                    continue
                if waiting >= BYTES_PER_CALL or entry.feed != feed or (pinned or self.serving) != serving:
                    self._evaluate(feed, serving, due, outcome)
                    due, waiting, feed, serving = {}, 0, entry.feed, pinned or self.serving
                stays = self.stays.setdefault(feed, {})
                if isinstance(message, StayMessage):
                    key = (feed, message.stay_id)
                    if message.stay_id not in stays and (key in closed or key in outcome.closed):
                        continue
                    if message.stay_id not in due:
                        stay = stays.setdefault(message.stay_id, Stay())
                        due[message.stay_id] = _Due(stay.clock)
                        waiting += stay.size
                    due[message.stay_id].events += message.events
                    due[message.stay_id].evaluate_at(message.clock)
                    waiting += BYTES_PER_EVALUATION + EVENT.itemsize * len(message.events)
                else:
                    for stay_id, stay in stays.items():
                        if stay_id not in due:
                            due[stay_id] = _Due(stay.clock)
                            waiting += stay.size
                        due[stay_id].evaluate_at(message.clock)
                    waiting += BYTES_PER_EVALUATION * len(stays)
        self._evaluate(feed, serving, due, outcome)
        self.stays = {feed: stays for feed, stays in self.stays.items() if stays}
        outcome.alerts.sort(key=lambda alert: (alert.time, alert.stay_id, alert.episode, alert.kind))
        return outcome

    def _evaluate(self, feed: Feed, serving: ModelChange, due: dict[str, _Due], outcome: Outcome) -> None:
        if not due:
            return
        stays, arrivals, stay_ids = self.stays[feed], _arrivals(list(due.values())), list(due)
        before = [stays[stay_id] for stay_id in due]
        states, presences = [b""] * len(due), [stay.presence for stay in before]
        courses = [Course(decided_at=stay.course.decided_at) for stay in before]
        if serving.regime:
            courses = [stay.course.resumed(stay.features, stay.clock) for stay in before]
            courses, discharged, notices = watch(self._decider, serving.regime, feed, stay_ids, courses, arrivals)
            outcome.alerts += notices
        if serving.model or not serving.regime:
            advanced = self._decider.extract(serving.model, [stay.features for stay in before], arrivals)
            states, discharged = advanced.states, advanced.discharged
            outcome.alerts += self._entries(feed, serving.model, stay_ids, presences, arrivals, advanced.features)
        for (stay_id, waiting), has_left, state, presence, course in zip(
            due.items(), discharged, states, presences, courses, strict=True
        ):
            if has_left:
                del stays[stay_id]
                outcome.changed.pop((feed, stay_id), None)
                outcome.closed.add((feed, stay_id))
            else:
                stays[stay_id] = outcome.changed[feed, stay_id] = Stay(state, waiting.clock, presence, course)

    def _entries(
        self,
        feed: Feed,
        model: str,
        stay_ids: list[str],
        presences: list[Presence],
        arrivals: Arrivals,
        features: Floats,
    ) -> list[Alert]:
        """The alerts for entering a region. `presences` are brought up to date."""
        assignment, entries = self._decider.assign(model, features), list[tuple[str, int, int]]()
        regions, offsets = assignment.region.tolist(), arrivals.time_offsets.tolist()
        for position, stay_id in enumerate(stay_ids):
            previous = None
            for row in range(offsets[position], offsets[position + 1]):
                if regions[row] != previous:
                    previous = regions[row]
                    presences[position], entered = step(presences[position], model, regions[row])
                    if entered:
                        entries.append((stay_id, row, presences[position].episodes))
        if not entries:
            return []

        rows, description, alerts = [row for _, row, _ in entries], self._decider.describe(model), []
        unfamiliar = assignment.unfamiliar[rows].tolist()
        guidances = self._decider.look_up(model, [regions[row] for row in rows], unfamiliar, feed.simulated)
        for (stay_id, row, episode), guidance in zip(entries, guidances, strict=True):
            rule = description.rules[guidance.region - 1]
            values = tuple((description.inputs[place], float(features[row, place])) for place in rule.inputs)
            whom = feed, stay_id, int(arrivals.times[row]), episode, model, description.bundle_hash
            alerts.append(Alert(ENTERED, *whom, rule.words, values, guidance))
        return alerts


def _arrivals(due: list[_Due]) -> Arrivals:
    return Arrivals(
        events=np.array(list(chain.from_iterable(stay.events for stay in due)), EVENT),
        event_offsets=offsets_of([len(stay.events) for stay in due]),
        times=np.fromiter(chain.from_iterable(stay.times for stay in due), np.int64),
        time_offsets=offsets_of([len(stay.times) for stay in due]),
        seen=np.fromiter(chain.from_iterable(stay.seen for stay in due), np.int64),
    )
