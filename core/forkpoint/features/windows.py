"""Compiled loops that look back over one concept's series, from each row.

Each walks back from the event that stands at that row, and passes over what was not yet known there.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forkpoint.base.compiled import compiled
from forkpoint.base.records import NO_TIME, Floats, Ints


class Series(NamedTuple):
    time: Ints  # by event, as in `arrangement.Arranged`
    value: Floats
    first: Ints
    starts: Ints  # by stay
    stay: Ints  # by row
    standing: Ints  # by row: the known event of the highest rank, or -1


@compiled
def find_standing(first: Ints, starts: Ints, time_offsets: Ints) -> Ints:
    standing = np.full(time_offsets[-1], -1)
    for stay in range(len(starts) - 1):
        end, highest = time_offsets[stay + 1], -1
        for place in range(starts[stay], starts[stay + 1]):
            if first[place] < end:
                standing[first[place]] = place
        if starts[stay] < starts[stay + 1]:
            for row in range(time_offsets[stay], end):
                standing[row] = highest = max(highest, standing[row])
    return standing


@compiled
def copy_standing(
    events: tuple[Ints, Floats, Ints, Ints],
    now: Ints,
    time_offsets: Ints,
    plan: Ints,
    values: NDArray[Any],
    flags: NDArray[Any],
    first_row: int,
) -> None:
    """Fill the columns that are a concept's latest value, or whether it has a recent one. They are most of a table.

    `events` are the time, value, first and starts of an `Arranged`. Each row of `plan` is a concept, a column, and a
    window, which is negative for a column of `values` and 0 for all time. A concept's rows are consecutive.
    """
    (time, value, first, starts), stays = events, len(time_offsets) - 1
    latest, taken = np.empty(len(now)), np.empty(len(now), np.int64)
    for step in range(len(plan)):
        concept, column, window = plan[step]
        if step == 0 or concept != plan[step - 1, 0]:
            standing = find_standing(first, starts[concept * stays : (concept + 1) * stays + 1], time_offsets)
            for row in range(len(now)):
                latest[row], taken[row] = value[standing[row]], time[standing[row]]
        if window < 0:
            numbers = values[column, first_row:]
            for row in range(len(now)):
                numbers[row] = latest[row]
        else:
            marks = flags[column, first_row:]
            for row in range(len(now)):
                marks[row] = taken[row] > (now[row] - window if window else NO_TIME)


@compiled
def _standing_at(series: Series, row: int, moment: int) -> int:
    for place in range(series.standing[row], series.starts[series.stay[row]] - 1, -1):
        if series.first[place] <= row and series.time[place] <= moment:
            return place
    return -1


@compiled
def standing_at(series: Series, moments: Ints) -> Ints:
    """The event that stood at an earlier moment, by what each row knows."""
    places = np.full(len(moments), -1)
    for row in range(len(moments)):
        if moments[row] != NO_TIME:
            places[row] = _standing_at(series, row, moments[row])
    return places


@compiled
def total(series: Series, since: Ints, until: Ints) -> Floats:
    """Of the amounts after `since` and up to `until`. NaN if there are none."""
    totals = np.full(len(since), np.nan)
    for row in range(len(since)):
        result, found = 0.0, False
        for place in range(series.standing[row], series.starts[series.stay[row]] - 1, -1):
            if series.time[place] <= since[row]:
                break
            if series.first[place] <= row and series.time[place] <= until[row]:
                result, found = result + series.value[place], True
        if found:
            totals[row] = result
    return totals


@compiled
def integral(series: Series, since: Ints, until: Ints) -> Floats:
    """Of a value that holds until the next, over microseconds."""
    areas = np.zeros(len(since))
    for row in range(len(since)):
        end, area = until[row], 0.0
        for place in range(series.standing[row], series.starts[series.stay[row]] - 1, -1):
            start = max(series.time[place], since[row])
            if series.first[place] <= row and start < end:
                area += series.value[place] * (end - start)
                if start == since[row]:
                    break
                end = start
        areas[row] = area
    return areas


@compiled
def extreme(series: Series, since: Ints, sign: float, holds: bool) -> Floats:
    """The highest value after `since`, or with a negative `sign` the lowest. NaN if there is none.

    A value that `holds` counts if it was in force at any moment of that time. An unknown rate counts as just over 0.
    """
    extremes = np.full(len(since), np.nan)
    for row in range(len(since)):
        best, later = -np.inf, NO_TIME
        for place in range(series.standing[row], series.starts[series.stay[row]] - 1, -1):
            time, value = series.time[place], series.value[place]
            if series.first[place] > row or (holds and time == later):
                continue
            if holds or time > since[row]:
                best = max(best, 1e-9 if np.isnan(value) else sign * value)
            if time <= since[row]:
                break
            later = time
        if best > -np.inf:
            extremes[row] = sign * best
    return extremes


@compiled
def earliest(series: Series, since: Ints) -> Ints:
    """The time of the first event after `since`."""
    moments = np.full(len(since), NO_TIME)
    for row in range(len(since)):
        for place in range(series.standing[row], series.starts[series.stay[row]] - 1, -1):
            if series.first[place] <= row and series.time[place] > since[row]:
                moments[row] = series.time[place]
    return moments


@compiled
def last_ran(series: Series, now: Ints) -> Ints:
    """The last moment at which an infusion ran. A rate that was replaced at the moment it was set never did."""
    moments = np.full(len(now), NO_TIME)
    for row in range(len(now)):
        end = now[row]
        for place in range(series.standing[row], series.starts[series.stay[row]] - 1, -1):
            if series.first[place] <= row:
                if series.value[place] != 0 and (series.time[place] < end or place == series.standing[row]):
                    moments[row] = end
                    break
                end = series.time[place]
    return moments


@compiled
def last_rise(series: Series, since: Ints) -> Ints:
    """When, after `since`, an infusion was last started or its rate raised."""
    moments = np.full(len(since), NO_TIME)
    for row in range(len(since)):
        place = series.standing[row]
        while place >= 0 and series.time[place] > since[row]:
            before = _standing_at(series, row, series.time[place] - 1)
            was = 0.0 if before < 0 else series.value[before]
            if series.value[place] > was or (was == 0 and np.isnan(series.value[place])):
                moments[row] = series.time[place]
                break
            place = before
    return moments


@compiled
def moments_below(series: Series, limit: float, time_offsets: Ints) -> Floats:
    """At how many moments so far some reading was under the limit."""
    counts = np.zeros(time_offsets[-1])
    for stay in range(len(time_offsets) - 1):
        end, last = time_offsets[stay + 1], series.starts[stay + 1] - 1
        earliest = end
        for place in range(series.starts[stay], last + 1):
            if series.value[place] < limit:
                earliest = min(earliest, series.first[place])
            if earliest < end and (place == last or series.time[place + 1] != series.time[place]):
                counts[earliest] += 1
                earliest = end
        for row in range(time_offsets[stay] + 1, end):
            counts[row] += counts[row - 1]
    return counts


@compiled
def lowest_oxygenation(po2: Series, fio2: Series, ventilation: Series, since: Ints, fresh: int) -> Floats:
    """The lowest pO2 / FiO2 after `since`, and the lowest under ventilation, as (2, rows).

    A gas is paired with the FiO2 that stood when it was drawn. One older than `fresh`, or none, is taken for room air.
    """
    lowest = np.full((2, len(since)), np.inf)
    for row in range(len(since)):
        for place in range(po2.standing[row], po2.starts[po2.stay[row]] - 1, -1):
            drawn = po2.time[place]
            if drawn <= since[row]:
                break
            if po2.first[place] <= row:
                setting = _standing_at(fio2, row, drawn)
                ratio = 100 * po2.value[place] / (fio2.value[setting] if fio2.time[setting] >= drawn - fresh else 21.0)
                lowest[0, row] = min(lowest[0, row], ratio)
                if ventilation.value[_standing_at(ventilation, row, drawn)] > 0:
                    lowest[1, row] = min(lowest[1, row], ratio)
    return lowest
