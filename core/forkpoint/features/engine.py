"""The feature engine: `advance(states, arrivals)` gives new states and features.

Training starts every stay empty and asks for each hour. Serving carries the state, and asks at each message.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import HOUR, Floats, Ints, offsets_of
from forkpoint.cohort.concepts import DISCHARGE
from forkpoint.features import arrangement
from forkpoint.features.events import (
    EARLIEST,
    EVENT,
    LATEST,
    Advanced,
    Arrivals,
    Events,
    concept_id,
    make_events,
    pack_states,
    unpack_states,
)
from forkpoint.features.history import History
from forkpoint.features.measures import measure
from forkpoint.features.spec import FeatureSpec, Measure
from forkpoint.features.windows import copy_standing

KINDS = {"reading": arrangement.READING, "amount": arrangement.AMOUNT, "infusion": arrangement.INFUSION}


class Engine:
    """Computes the named features of a spec. A feature at time t uses only events that were known at t."""

    def __init__(self, spec: FeatureSpec, names: Sequence[str]) -> None:
        self.spec, self.names = spec, list(names)
        self.concepts = spec.concepts_of(names)
        """Those that these features are made from."""
        self._positions = {name: position for position, name in enumerate(spec.concepts)}
        self._vocabulary = _vocabulary(spec)
        plan, self._worked_out = [], []
        for column, feature in enumerate(map(spec.feature, names)):
            if feature.measure in (Measure.LATEST, Measure.MEASURED):
                window = round(feature.hours * HOUR) if feature.measure is Measure.MEASURED else -1
                plan.append((self._positions[feature.concept or ""], column, window))
            else:
                self._worked_out.append((column, feature))
        self._plan = np.array(sorted(plan), np.int64).reshape(-1, 3)
        # The state remembers enough for the whole spec, so that the next model may use other features of it.
        self._memory = np.zeros(len(spec.concepts), np.int64)
        self._low = (-1, 0.0, 0)
        for feature in spec.features:
            for concept, hours in spec.reads(feature).items():
                position = self._positions[concept]
                self._memory[position] = max(self._memory[position], round(hours * HOUR))
                if feature.measure is Measure.LOW_READINGS:
                    self._low = (position, float(feature.below), feature.up_to)

    def advance(self, states: Sequence[bytes], arrivals: Arrivals) -> Advanced:
        """Carry each stay forward. Pass `b""` for a new stay; afterwards ask only for the last time or later ones."""
        _check(len(states), arrivals)
        carried, carried_offsets = unpack_states(states)
        events = _interleaved(carried, carried_offsets, arrivals.events, arrivals.event_offsets)
        offsets, time_offsets = carried_offsets + arrivals.event_offsets, arrivals.time_offsets
        arrived = None
        if arrivals.seen is not None:
            first_new = carried_offsets[1:] + arrivals.event_offsets[:-1]
            arrived = np.repeat(first_new, np.diff(time_offsets)) + arrivals.seen
        history = self.history(events, offsets, arrivals.times, time_offsets, arrived)

        keep = np.zeros(len(events), bool)
        arrangement.still_needed(history.arranged, history.now, history.time_offsets, self._memory, self._low, keep)
        kept = np.flatnonzero(keep)
        states = pack_states(events.take(kept), np.searchsorted(kept, offsets))
        asked, discharged = time_offsets[1:] > time_offsets[:-1], np.zeros(len(states), bool)
        discharged[asked] = history.series(DISCHARGE).standing[time_offsets[1:][asked] - 1] >= 0
        return Advanced(states, self.matrix(history), discharged, history.arranged.ignored)

    def features(self, arrivals: Arrivals) -> Floats:
        """The same for whole stays, with no states."""
        _check(max(len(arrivals.event_offsets) - 1, 0), arrivals)
        return self.matrix(self.history(arrivals.events, arrivals.event_offsets, arrivals.times, arrivals.time_offsets))

    def history(
        self,
        events: Events,
        event_offsets: Ints,
        times: Ints,
        time_offsets: Ints,
        arrived: Ints | None = None,
        *,
        hindsight: bool = False,
    ) -> History:
        """Of whole stays, with no states. In `hindsight`, an event counts from when it happened."""
        arrived = np.full(len(times), len(events)) if arrived is None else arrived
        # One kind of array means one compiled version of each loop.
        event_offsets, times, time_offsets, arrived = (
            np.require(numbers, np.int64, ["C", "W", "A"]) for numbers in (event_offsets, times, time_offsets, arrived)
        )
        arranged = arrangement.arrange(self._vocabulary, events, event_offsets, times, time_offsets, arrived, hindsight)
        return History(self.spec, self._positions, arranged, times, time_offsets)

    def matrix(self, history: History) -> Floats:
        """(times, features)"""
        columns = np.empty((len(self.names), len(history.now)))
        self.fill(history, columns, columns)
        return columns.T

    def fill(self, history: History, values: Floats, flags: NDArray[Any], first_row: int = 0) -> None:
        """Both arrays are (names, rows). A feature goes into `flags` if it is `always_known`, else into `values`."""
        found, rows = history.arranged, slice(first_row, first_row + len(history.now))
        events = found.time, found.value, found.first, found.starts
        copy_standing(events, history.now, history.time_offsets, self._plan, values, flags, first_row)
        for column, feature in self._worked_out:
            (flags if feature.always_known else values)[column, rows] = measure(history, feature)

    def warm_up(self) -> None:
        """Load or compile every loop that these features use."""
        ids = [concept_id(name) for name in self.spec.concepts]
        events = make_events(ids, self._vocabulary.least, np.zeros(len(ids)), 0, False)
        self.advance([b""], Arrivals(events, offsets_of([len(ids)]), np.zeros(1, np.int64), offsets_of([1])))


def _vocabulary(spec: FeatureSpec) -> arrangement.Vocabulary:
    ids = np.array([concept_id(name) for name in spec.concepts], np.int64)
    if len(set(ids.tolist())) < len(ids):
        raise ForkpointError("two concepts' names have the same CRC-32; rename one of the site's own")
    size = next(size for size in itertools.count(len(ids) ** 2 // 4 + 1) if len(set((ids % size).tolist())) == len(ids))
    slots = np.zeros(size, np.int64)
    slots[ids % size] = np.arange(len(ids))
    least, most = np.array([concept.range for concept in spec.concepts.values()]).T.copy()
    return arrangement.Vocabulary(slots, ids, np.array([KINDS[it.kind] for it in spec.concepts.values()]), least, most)


def _interleaved(first: Events, first_offsets: Ints, second: Events, second_offsets: Ints) -> Events:
    """Each stay's events from `first`, followed by its events from `second`."""
    events = np.empty(len(first) + len(second), EVENT)
    events[np.arange(len(first)) + np.repeat(second_offsets[:-1], np.diff(first_offsets))] = first
    events[np.arange(len(second)) + np.repeat(first_offsets[1:], np.diff(second_offsets))] = second
    return events


def _check(stays: int, arrivals: Arrivals) -> None:
    """The compiled loop checks no bounds, so whatever indexes an array is checked here."""
    for what, offsets, count in (
        ("events", arrivals.event_offsets, len(arrivals.events)),
        ("times", arrivals.time_offsets, len(arrivals.times)),
    ):
        if len(offsets) != stays + 1 or offsets[0] != 0 or offsets[-1] != count or (np.diff(offsets) < 0).any():
            raise ForkpointError(f"the {what} are not grouped into {stays} stays")
    for times in (arrivals.times, arrivals.events["time"], arrivals.events["known"]):
        if len(times) and not EARLIEST <= times.min() <= times.max() <= LATEST:
            raise ForkpointError("times must lie between the years 1900 and 3000")
    stay = np.repeat(np.arange(stays), np.diff(arrivals.time_offsets))
    same_stay = stay[1:] == stay[:-1]
    if (same_stay & (arrivals.times[1:] < arrivals.times[:-1])).any():
        raise ForkpointError("a stay's times must not decrease")
    if (seen := arrivals.seen) is not None and (
        len(seen) != len(stay)
        or ((seen < 0) | (seen > np.diff(arrivals.event_offsets)[stay])).any()
        or (same_stay & (seen[1:] < seen[:-1])).any()
    ):
        raise ForkpointError(
            "each time needs a count of events seen that never decreases nor exceeds its stay's events"
        )
