"""Events as the engine takes them, and a stay's state as bytes.

A state is nothing more than the events that still matter. So neither the order of arrival, nor repeats, nor how events
are batched can change a feature, and a state means the same to every model.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Flags, Floats, Ints, offsets_of
from forkpoint.cohort.concepts import catalogue

EVENT = np.dtype([("time", "<i8"), ("known", "<i8"), ("value", "<f8"), ("concept", "<u4"), ("secondary", "<u4")])
Events: TypeAlias = NDArray[np.void]

STATE_HEADER = b"FPS\x01"
"""The last byte is the state's format version."""
EARLIEST, LATEST = (int(np.datetime64(day, "us").astype(np.int64)) for day in ("1900-01-01", "3000-01-01"))


@dataclass(frozen=True)
class Arrivals:
    """New events, and the times at which features are wanted, for several stays. Both are grouped by stay."""

    events: Events
    event_offsets: Ints
    times: Ints
    """Never decreasing within a stay."""
    time_offsets: Ints
    seen: Ints | None = None
    """For each time, how many of that stay's events had arrived. None if all had."""


@dataclass(frozen=True)
class Advanced:
    states: list[bytes]
    features: Floats
    """(times, features)"""
    discharged: Flags
    """For each stay, as of its last time."""
    ignored: int
    """Events of an unknown concept, or with an impossible value."""


@lru_cache(maxsize=1024)
def concept_id(name: str) -> int:
    """A number that stays the same when the catalogue grows."""
    return zlib.crc32(name.encode())


def make_events(
    concept: ArrayLike, value: ArrayLike, time: ArrayLike, available: ArrayLike, secondary: ArrayLike
) -> Events:
    time = np.asarray(time, np.int64)
    events = np.empty(len(time), EVENT)
    events["concept"], events["value"], events["secondary"] = concept, value, secondary
    events["time"], events["known"] = time, np.maximum(time, available)
    return events


def unpack_states(states: Sequence[bytes]) -> tuple[Events, Ints]:
    """The events that these states hold, and each state's offset among them. An empty state is a new stay."""
    start = len(STATE_HEADER)
    for state in states:
        if state and (not state.startswith(STATE_HEADER) or (len(state) - start) % EVENT.itemsize):
            raise ForkpointError("a feature state is damaged, or comes from a later release of Forkpoint")
    events = np.frombuffer(bytearray().join([state[start:] for state in states]), EVENT)
    return events, offsets_of([len(state) // EVENT.itemsize for state in states])


def pack_states(events: Events, offsets: Ints) -> list[bytes]:
    packed = events.tobytes()
    return [STATE_HEADER + packed[start:end] for start, end in pairwise((offsets * EVENT.itemsize).tolist())]


@cache
def concept_names() -> dict[int, str]:
    return {concept_id(name): name for name in catalogue().concepts}
