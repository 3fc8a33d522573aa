"""The engine's compiled loop.

While it works on a stay, the loop holds indices into `events`:

    latest   for each reading, the event that stands
    amounts  amounts, in order of time
    steps    changes of infusion rate, in order of time, with the total `rate` and `running` after each
    lows     as many low readings as are counted, one for each moment
    pending  events that have arrived but are not known yet
"""

from typing import Any, NamedTuple

import numpy as np

from forkpoint.base.compiled import compiled
from forkpoint.base.records import HOUR, MINUTE, Flags, Floats, Ints
from forkpoint.features.events import Events

READING, AMOUNT, INFUSION = range(3)
# In the order of `spec.Measure`.
(
    LATEST,
    FLAG,
    HOURS_SINCE,
    HOURS_IN_STAY,
    LOW_READINGS,
    TOTAL,
    CHARTED_TOTAL,
    PRESSOR_RATE,
    PRESSOR_RUNNING,
    PRESSOR_DOSE,
    HOURS_OFF_PRESSOR,
) = range(11)


class Program(NamedTuple):
    """A feature spec as arrays."""

    ids: Ints  # (concepts,), ascending
    kind: Ints
    least: Floats
    most: Floats
    equivalent: Floats
    memory: Ints  # how long an amount or a rate still matters
    discharge: int
    low_concept: int
    low_below: float
    low_up_to: int
    measure: Ints  # (features,)
    concept: Ints
    window: Ints


@compiled
def outranks(event: Any, standing: Any) -> bool:
    """The later reading stands; at one moment the primary source, then the one known last, then the lower value."""
    if event.time != standing.time:
        return bool(event.time > standing.time)
    if event.secondary != standing.secondary:
        return bool(event.secondary < standing.secondary)
    if event.known != standing.known:
        return bool(event.known > standing.known)
    return bool(event.value < standing.value)


@compiled
def compare(one: Any, other: Any) -> int:
    """A total order on treatments. Of two rates set at one moment the higher, or the unknown one, comes last."""
    if one.time != other.time:
        return -1 if one.time < other.time else 1
    if one.concept != other.concept:
        return -1 if one.concept < other.concept else 1
    if one.known != other.known:
        return -1 if one.known < other.known else 1
    first = np.inf if np.isnan(one.value) else one.value
    second = np.inf if np.isnan(other.value) else other.value
    return 0 if first == second else -1 if first < second else 1


@compiled
def insert(events: Events, held: Ints, count: int, new: int) -> int:
    """Put `new` in its place among `held[:count]` unless it is a repeat, and return the new count."""
    place = count
    while place > 0:
        order = compare(events[new], events[held[place - 1]])
        if order == 0:
            return count
        if order > 0:
            break
        place -= 1
    for position in range(count, place, -1):
        held[position] = held[position - 1]
    held[place] = new
    return count + 1


@compiled
def note_low(events: Events, lows: Ints, count: int, new: int) -> int:
    """Keep `new` if its moment is a new one and there is room, and return the new count."""
    for position in range(count):
        if events[lows[position]]["time"] == events[new]["time"]:
            return count
    if count == len(lows):
        return count
    lows[count] = new
    return count + 1


@compiled
def add_up_rates(
    program: Program, events: Events, concepts: Ints, steps: Ints, by_drug: Floats, rate: Floats, running: Flags
) -> None:
    """Fill `rate` and `running`. Totals are summed afresh, so forgetting old steps cannot change their rounding."""
    by_drug[:] = 0.0
    for position in range(len(steps)):
        by_drug[concepts[steps[position]]] = events[steps[position]]["value"]
        rate[position], running[position] = 0.0, False
        for concept in range(len(by_drug)):
            if by_drug[concept] != 0.0:
                rate[position] += by_drug[concept] * program.equivalent[concept]
                running[position] = True


@compiled
def total(events: Events, concepts: Ints, amounts: Ints, count: int, concept: int, since: int) -> float:
    """NaN if there is nothing to add."""
    result, any_found = 0.0, False
    for position in range(count - 1, -1, -1):
        if events[amounts[position]]["time"] <= since:
            break
        if concepts[amounts[position]] == concept:
            result, any_found = result + events[amounts[position]]["value"], True
    return result if any_found else np.nan


@compiled
def dose(events: Events, steps: Ints, count: int, rate: Floats, since: int, until: int) -> float:
    result = 0.0
    for position in range(count - 1, -1, -1):
        start = max(events[steps[position]]["time"], since)
        if start < until:
            result += rate[position] * ((until - start) / MINUTE)
        if start == since:
            break
        until = start
    return result


@compiled
def hours_off(events: Events, steps: Ints, count: int, running: Flags, since: int, now: int) -> float:
    until = now
    for position in range(count - 1, -1, -1):
        start = events[steps[position]]["time"]
        # A total that was replaced at the moment it was set never ran.
        if running[position] and (start < until or position == count - 1):
            return (now - max(until, since)) / HOUR
        until = start
    return (now - since) / HOUR


@compiled
def classify(program: Program, events: Events) -> Ints:
    """Each event's position in the program's concepts, or -1 if it is unknown or impossible.

    An infusion with an impossible rate is still running, so it is kept, and its rate becomes unknown.
    """
    concepts = np.empty(len(events), np.int64)
    for index in range(len(events)):
        event = events[index]
        concept, end = 0, len(program.ids) - 1
        while concept < end:
            middle = (concept + end) // 2
            if program.ids[middle] < event["concept"]:
                concept = middle + 1
            else:
                end = middle
        if program.ids[concept] != event["concept"]:
            concept = -1
        elif not program.least[concept] <= event["value"] <= program.most[concept]:
            if program.kind[concept] == INFUSION:
                event["value"] = np.nan
            else:
                concept = -1
        concepts[index] = concept
    return concepts


@compiled
def run(
    program: Program,
    events: Events,
    concepts: Ints,
    event_offsets: Ints,
    times: Ints,
    time_offsets: Ints,
    arrived: Ints,
    longest: int,
    features: Floats,
    discharged: Flags,
    keep: Flags,
) -> None:
    """Fill `features` and `discharged`, and mark in `keep` the events that the next call needs.

    `arrived[row]` is the end, in `events`, of what had arrived by `times[row]`. No stay has over `longest` events.
    """
    latest = np.empty(len(program.ids), np.int64)
    amounts, steps, pending = np.empty(longest, np.int64), np.empty(longest, np.int64), np.empty(longest, np.int64)
    lows = np.empty(program.low_up_to, np.int64)
    by_drug, rate, running = np.empty(len(program.ids)), np.empty(longest), np.empty(longest, np.bool_)
    for stay in range(len(event_offsets) - 1):
        latest[:] = -1
        amount_count = step_count = low_count = pending_count = 0
        taken, now = event_offsets[stay], 0
        for row in range(time_offsets[stay], time_offsets[stay + 1]):
            now = times[row]
            while taken < arrived[row]:
                pending[pending_count] = taken
                pending_count += concepts[taken] >= 0
                taken += 1
            waiting, steps_before = 0, step_count
            for position in range(pending_count):
                index = pending[position]
                concept = concepts[index]
                if events[index]["known"] > now:
                    pending[waiting] = index
                    waiting += 1
                elif program.kind[concept] == AMOUNT:
                    amount_count = insert(events, amounts, amount_count, index)
                elif program.kind[concept] == INFUSION:
                    step_count = insert(events, steps, step_count, index)
                else:
                    if latest[concept] < 0 or outranks(events[index], events[latest[concept]]):
                        latest[concept] = index
                    if concept == program.low_concept and events[index]["value"] < program.low_below:
                        low_count = note_low(events, lows, low_count, index)
            pending_count = waiting
            if step_count != steps_before:
                add_up_rates(program, events, concepts, steps[:step_count], by_drug, rate, running)
            discharged[stay] = latest[program.discharge] >= 0

            for column in range(len(program.measure)):
                measure, concept, since = program.measure[column], program.concept[column], now - program.window[column]
                standing = latest[concept]
                value = np.nan
                if measure in (LATEST, FLAG):
                    value = events[standing]["value"] if standing >= 0 else 0.0 if measure == FLAG else np.nan
                elif measure in (HOURS_SINCE, HOURS_IN_STAY):
                    if standing >= 0 and not (measure == HOURS_IN_STAY and discharged[stay]):
                        value = (now - events[standing]["time"]) / HOUR
                elif measure == LOW_READINGS:
                    value = low_count
                elif measure in (TOTAL, CHARTED_TOTAL):
                    value = total(events, concepts, amounts, amount_count, concept, since)
                    value = 0.0 if measure == TOTAL and np.isnan(value) else value
                elif measure == PRESSOR_RATE:
                    value = rate[step_count - 1] if step_count else 0.0
                elif measure == PRESSOR_RUNNING:
                    value = 1.0 if step_count and running[step_count - 1] else 0.0
                elif measure == PRESSOR_DOSE:
                    value = dose(events, steps, step_count, rate, since, now)
                elif measure == HOURS_OFF_PRESSOR:
                    value = hours_off(events, steps, step_count, running, since, now)
                features[row, column] = value

        for index in range(taken, event_offsets[stay + 1]):
            keep[index] = concepts[index] >= 0
        for position in range(pending_count):
            keep[pending[position]] = True
        for position in range(low_count):
            keep[lows[position]] = True
        for concept in range(len(latest)):
            if latest[concept] >= 0:
                keep[latest[concept]] = True
        for position in range(amount_count):
            index = amounts[position]
            keep[index] = events[index]["time"] > now - program.memory[concepts[index]]
        # Each drug keeps its changes back to the one that was in force when its memory begins.
        by_drug[:] = 1.0
        for position in range(step_count - 1, -1, -1):
            index = steps[position]
            keep[index] = by_drug[concepts[index]] > 0
            if events[index]["time"] <= now - program.memory[concepts[index]]:
                by_drug[concepts[index]] = 0.0


@compiled
def known_by(events: Events, event_offsets: Ints, times: Ints, time_offsets: Ints) -> Ints:
    """For each time, the end of the events that hold all that was known by then. It keeps `pending` short."""
    arrived = np.empty(len(times), np.int64)
    for stay in range(len(event_offsets) - 1):
        end = event_offsets[stay + 1]
        for row in range(time_offsets[stay + 1] - 1, time_offsets[stay] - 1, -1):
            while end > event_offsets[stay] and events[end - 1]["known"] > times[row]:
                end -= 1
            arrived[row] = end
    return arrived
