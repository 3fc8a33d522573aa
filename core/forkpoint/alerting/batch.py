"""Evaluations that are waiting for one round of calls."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from forkpoint.alerting.alert import Whom
from forkpoint.alerting.messages import EventRow, Feed, ModelChange, StayMessage
from forkpoint.alerting.stay import Stay
from forkpoint.base.records import MINUTE, NO_TIME, Ints, offsets_of
from forkpoint.cohort.concepts import ADMISSION
from forkpoint.features.events import EVENT, Arrivals, Events, concept_id

BYTES_PER_EVALUATION = 400
LATE = 15 * MINUTE
"""A message with nothing newer is backfill, and more of it may be on its way."""
QUIET, LONGEST_HOLD = MINUTE // 6, 5 * MINUTE
"""Backfill holds a stay's alerts until it has paused for the first, and never for longer than the second."""
_ADMISSION = concept_id(ADMISSION)


class _Due:
    __slots__ = ("events", "passed_over", "seen", "since", "stay", "times")

    def __init__(self, stay: Stay) -> None:
        self.stay, self.since = stay, stay.clock
        self.events: list[EventRow] = []
        self.times: list[int] = []
        self.seen: list[int] = []
        self.passed_over: list[int] = []


class Round(NamedTuple):
    feed: Feed
    serving: ModelChange
    stay_ids: list[str]
    stays: list[Stay]
    since: list[int]
    """Each stay's clock before this round."""
    arrivals: Arrivals
    passed_over: set[int]
    """The rows that the entry rule does not see."""

    def whom(self, position: int) -> Whom:
        return whom(self.feed, self.stay_ids[position], self.stays[position])


class Batch:
    def __init__(self, feed: Feed, serving: ModelChange, grid_step: int = 0) -> None:
        self.feed, self.serving, self._step = feed, serving, grid_step
        self.size = 0
        """Roughly, in bytes of events, states and features."""
        self._due: dict[str, _Due] = {}

    def __len__(self) -> int:
        return len(self._due)

    def add(self, stay_id: str, stay: Stay, clock: int, message: StayMessage | None = None) -> None:
        """Evaluate a stay, after any message. Its clock never runs backwards, so nothing fires for the past."""
        if (due := self._due.get(stay_id)) is None:
            due = self._due[stay_id] = _Due(stay)
            self.size += sum(len(track.features) for track in stay.tracks)
        if self._step and stay.admitted != NO_TIME and clock > stay.clock:
            # Only once the clock is past a grid time has everything for that time arrived.
            moment = clock - 1 - (clock - 1 - stay.admitted) % self._step
            if moment >= stay.clock:
                due.times.append(moment)
                due.seen.append(len(due.events))
        if clock > stay.clock:
            stay.clock = clock
        if message and message.events:
            due.events += message.events
            self.size += EVENT.itemsize * len(message.events)
            _note_arrival(stay, message)
        if self._step or stay.clock < stay.backfill[1]:
            due.passed_over.append(len(due.times))
        due.times.append(stay.clock)
        due.seen.append(len(due.events))
        self.size += BYTES_PER_EVALUATION

    def taken(self) -> Round:
        due, self._due, self.size = self._due, {}, 0
        waiting = list(due.values())
        arrivals = Arrivals(
            events=np.array(list(chain.from_iterable(it.events for it in waiting)), EVENT),
            event_offsets=offsets_of([len(it.events) for it in waiting]),
            times=np.fromiter(chain.from_iterable(it.times for it in waiting), np.int64),
            time_offsets=offsets_of([len(it.times) for it in waiting]),
            seen=np.fromiter(chain.from_iterable(it.seen for it in waiting), np.int64),
        )
        starts = arrivals.time_offsets.tolist()
        passed_over = {start + row for start, it in zip(starts, waiting, strict=False) for row in it.passed_over}
        stays, since = [it.stay for it in waiting], [it.since for it in waiting]
        return Round(self.feed, self.serving, list(due), stays, since, arrivals, passed_over)


def whom(feed: Feed, stay_id: str, stay: Stay) -> Whom:
    return Whom(feed, stay_id, stay.location, stay.patient_id)


def one_stay(events: Events, times: list[int] | Ints) -> Arrivals:
    return Arrivals(events, offsets_of([len(events)]), np.asarray(times, np.int64), offsets_of([len(times)]))


def _note_arrival(stay: Stay, message: StayMessage) -> None:
    is_late, threshold = True, stay.clock - LATE
    for time, known, _, concept, _ in message.events:
        if concept == _ADMISSION:
            stay.admitted, is_late = max(stay.admitted, time), False
        elif known >= threshold:
            is_late = False
    began, until = stay.backfill
    if until == began + LONGEST_HOLD and until <= stay.clock < until + QUIET:
        stay.backfill = began, began
    elif is_late:
        began = began if stay.clock < until else stay.clock
        stay.backfill = began, min(stay.clock + QUIET, began + LONGEST_HOLD)
    elif stay.clock < until:
        stay.backfill = began, began
