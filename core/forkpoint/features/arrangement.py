"""Compiled loops that sort events into a series for each concept and stay, and say which of them still matter.

A series is in order of rank: by time, and at one moment so that the event which stands comes last. `first` is the first
row at which an event had both arrived and become known. No feature of a row may use an event whose `first` is later.
"""

from typing import Any, NamedTuple

import numpy as np

from forkpoint.base.compiled import compiled
from forkpoint.base.records import NO_TIME, Flags, Floats, Ints
from forkpoint.features.events import Events

READING, AMOUNT, INFUSION = range(3)
REPEAT = np.iinfo(np.int64).max
"""The `first` of an event that arrived twice, which hides it from every row."""


class Vocabulary(NamedTuple):
    """A spec's concepts as arrays."""

    slots: Ints  # a concept's position, at its id modulo this length
    ids: Ints
    kind: Ints
    least: Floats
    most: Floats


class Arranged(NamedTuple):
    """`time` and `value` end in an extra cell, so that position -1 reads as nothing."""

    starts: Ints  # (concepts * stays + 1,)
    time: Ints
    value: Floats
    first: Ints
    source: Ints  # the position among the events
    ignored: int


@compiled
def compare(one: Any, other: Any, kind: int) -> int:
    """Of two readings of one moment the primary one stands, then the one known last, then the lower.

    Of two rates it is the one known last, then the higher or the unknown one. 0 is a repeat.
    """
    if one.time != other.time:
        return -1 if one.time < other.time else 1
    if kind == READING and one.secondary != other.secondary:
        return -1 if one.secondary > other.secondary else 1
    if one.known != other.known:
        return -1 if one.known < other.known else 1
    first = np.inf if np.isnan(one.value) else one.value
    second = np.inf if np.isnan(other.value) else other.value
    return 0 if first == second else -1 if (first < second) != (kind == READING) else 1


@compiled
def sort_by_rank(events: Events, series: Ints, kind: int) -> None:
    """Shell's sort. Of repeats, the one that arrived first comes first."""
    gap = len(series)
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for start in range(gap, len(series)):
            moving, place = series[start], start
            while place >= gap:
                order = compare(events[series[place - gap]], events[moving], kind)
                if order < 0 or (order == 0 and series[place - gap] < moving):
                    break
                series[place] = series[place - gap]
                place -= gap
            series[place] = moving


@compiled
def arrange(
    words: Vocabulary,
    events: Events,
    event_offsets: Ints,
    times: Ints,
    time_offsets: Ints,
    arrived: Ints,
    hindsight: bool,
) -> Arranged:
    """`arrived[row]` is the end, in `events`, of what had arrived by then. In `hindsight` nothing is known late.

    An infusion with an impossible rate is still running, so it is kept, and its rate in `events` becomes unknown.
    """
    stays, size = len(event_offsets) - 1, np.uint32(len(words.slots))
    bucket, first_row = np.empty(len(events), np.int64), np.empty(len(events), np.int64)
    ends = np.zeros(len(words.ids) * stays + 1, np.int64)
    for stay in range(stays):
        low, high = time_offsets[stay], time_offsets[stay + 1]
        row = delivered = low
        for index in range(event_offsets[stay], event_offsets[stay + 1]):
            event = events[index]
            concept = words.slots[event["concept"] % size]
            bucket[index] = -1
            if words.ids[concept] != event["concept"]:
                continue
            if not words.least[concept] <= event["value"] <= words.most[concept]:
                if words.kind[concept] != INFUSION:
                    continue
                event["value"] = np.nan
            bucket[index] = concept * stays + stay
            ends[bucket[index] + 1] += 1
            known = event["time"] if hindsight else event["known"]
            # Events mostly come in order, so the row is mostly the last one's or the next.
            if row < high and times[row] < known:
                row += 1
            if (row < high and times[row] < known) or (row > low and times[row - 1] >= known):
                row = low + np.searchsorted(times[low:high], known)
            while delivered < high and arrived[delivered] <= index:
                delivered += 1
            first_row[index] = max(row, delivered)

    starts = np.cumsum(ends)
    ends, usable = starts.copy(), starts[-1]
    source, first = np.empty(usable, np.int64), np.empty(usable, np.int64)
    time, value = np.empty(usable + 1, np.int64), np.empty(usable + 1)
    time[-1], value[-1] = NO_TIME, np.nan
    for index in range(len(events)):
        if bucket[index] >= 0:
            place = np.uint64(ends[bucket[index]])
            ends[bucket[index]] += 1
            source[place], first[place] = index, first_row[index]
            time[place], value[place] = events[index]["time"], events[index]["value"]

    for series in range(len(starts) - 1):
        begin, end, kind = starts[series], starts[series + 1], words.kind[series // stays]
        in_order = True
        for later in range(begin + 1, end):
            in_order &= time[later - 1] < time[later]
        if not in_order:
            sort_by_rank(events, source[begin:end], kind)
            for rank in range(begin, end):
                index = source[rank]
                repeat = rank > begin and compare(events[source[rank - 1]], events[index], kind) == 0
                first[rank] = REPEAT if repeat else first_row[index]
                time[rank], value[rank] = events[index]["time"], events[index]["value"]
    return Arranged(starts, time, value, first, source, len(events) - usable)


@compiled
def still_needed(
    arranged: Arranged, times: Ints, time_offsets: Ints, memory: Ints, low: tuple[int, float, int], keep: Flags
) -> None:
    """Mark what later rows may use: events not yet known, those within their concept's `memory`, and the one before.

    `low` is a concept, a value, and how many moments under that value to keep as well.
    """
    stays = len(time_offsets) - 1
    for concept in range(len(memory)):
        for stay in range(stays):
            series, end_row = concept * stays + stay, time_offsets[stay + 1]
            reached, lows, last_low = False, 0, NO_TIME
            for place in range(arranged.starts[series + 1] - 1, arranged.starts[series] - 1, -1):
                time, wanted = arranged.time[place], arranged.first[place] != REPEAT
                if arranged.first[place] < end_row:
                    wanted = not reached
                    reached |= time <= times[end_row - 1] - memory[concept]
                    if concept == low[0] and arranged.value[place] < low[1] and lows < low[2] and time != last_low:
                        wanted, lows, last_low = True, lows + 1, time
                keep[arranged.source[place]] = wanted
