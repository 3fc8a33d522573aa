"""The feature engine: `advance(states, arrivals)` gives new states and features.

Training starts every stay empty and asks for each hour. Serving carries the state, and asks at each message.
"""

from collections.abc import Sequence

import numpy as np

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import HOUR, Flags, Floats, Ints, offsets_of
from forkpoint.cohort.concepts import ADMISSION, DISCHARGE
from forkpoint.features import kernel
from forkpoint.features.events import (
    EARLIEST,
    EVENT,
    LATEST,
    Advanced,
    Arrivals,
    Events,
    concept_id,
    pack_states,
    unpack_states,
)
from forkpoint.features.spec import FeatureSpec, Measure

KINDS = {"reading": kernel.READING, "amount": kernel.AMOUNT, "infusion": kernel.INFUSION}


class Engine:
    """Computes the named features of a spec. A feature at time t uses only events that were known at t."""

    def __init__(self, spec: FeatureSpec, names: Sequence[str]) -> None:
        self.names = list(names)
        self._program = _compile(spec, names)

    def advance(self, states: Sequence[bytes], arrivals: Arrivals) -> Advanced:
        """Carry each stay forward. Pass `b""` for a new stay; afterwards ask only for the last time or later ones."""
        _check(len(states), arrivals)
        carried, carried_offsets = unpack_states(states)
        events = _interleaved(carried, carried_offsets, arrivals.events, arrivals.event_offsets)
        offsets = carried_offsets + arrivals.event_offsets
        arrived = None
        if arrivals.seen is not None:
            first_new = carried_offsets[1:] + arrivals.event_offsets[:-1]
            arrived = np.repeat(first_new, np.diff(arrivals.time_offsets)) + arrivals.seen
        features, discharged, keep, ignored = self._run(events, offsets, arrivals.times, arrivals.time_offsets, arrived)
        kept = pack_states(events[keep], offsets_of(keep.astype(np.int64))[offsets])
        return Advanced(kept, features, discharged, ignored)

    def features(self, events: Events, event_offsets: Ints, times: Ints, time_offsets: Ints) -> Floats:
        """What `advance` gives for whole stays, without the cost of making states."""
        return self._run(events, event_offsets, times, time_offsets, None)[0]

    def _run(
        self, events: Events, offsets: Ints, times: Ints, time_offsets: Ints, arrived: Ints | None
    ) -> tuple[Floats, Flags, Flags, int]:
        if arrived is None:
            arrived = kernel.known_by(events, offsets, times, time_offsets)
        concepts = kernel.classify(self._program, events)
        features = np.empty((len(times), len(self.names)))
        discharged, keep = np.zeros(len(offsets) - 1, bool), np.zeros(len(events), bool)
        longest = int(np.diff(offsets).max(initial=0))
        kernel.run(
            self._program, events, concepts, offsets, times, time_offsets, arrived, longest, features, discharged, keep
        )
        return features, discharged, keep, int(np.count_nonzero(concepts < 0))


def _compile(spec: FeatureSpec, names: Sequence[str]) -> kernel.Program:
    order = sorted(spec.concepts, key=concept_id)
    concepts = [spec.concepts[name] for name in order]
    wanted = [spec.feature(name) for name in names]
    # The state remembers enough for the whole spec, so that the next model may use other features of it.
    memory = [
        max(
            (
                feature.hours
                for feature in spec.features
                if feature.concept == name or (feature.concept is None and concept.kind == "infusion")
            ),
            default=0,
        )
        for name, concept in zip(order, concepts, strict=True)
    ]
    low = next((feature for feature in spec.features if feature.measure is Measure.LOW_READINGS), None)
    return kernel.Program(
        ids=np.array([concept_id(name) for name in order], np.int64),
        kind=np.array([KINDS[concept.kind] for concept in concepts], np.int64),
        least=np.array([concept.range[0] for concept in concepts]),
        most=np.array([concept.range[1] for concept in concepts]),
        equivalent=np.array([concept.norepinephrine_equivalent for concept in concepts]),
        memory=HOUR * np.array(memory, np.int64),
        discharge=order.index(DISCHARGE),
        low_concept=order.index(low.concept) if low and low.concept else -1,
        low_below=low.below if low else 0.0,
        low_up_to=low.up_to if low else 0,
        measure=np.array([list(Measure).index(feature.measure) for feature in wanted], np.int64),
        concept=np.array([order.index(feature.concept or ADMISSION) for feature in wanted], np.int64),
        window=HOUR * np.array([feature.hours for feature in wanted], np.int64),
    )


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
