"""Corrections and retractions. They travel as events, marked by further bits of the field `secondary`."""

import math
from collections import defaultdict

import numpy as np

from forkpoint.cohort.concepts import ADMISSION, DISCHARGE
from forkpoint.features.events import Events, concept_id

SECONDARY, CORRECTED, RETRACTED = 1, 2, 4


def standing(history: Events) -> Events:
    """What is left of a stay's events, in order of arrival, once its amendments have been applied.

    A correction replaces every other value of its concept at its moment, and of two the one known last stands. A
    retraction voids its value for good. One with no value voids those that came before it, or else the next to come.
    """
    amends = history["secondary"] > SECONDARY
    if not amends.any():
        return history
    history, keep = history.copy(), np.ones(len(history), bool)
    for concept in map(concept_id, (ADMISSION, DISCHARGE)):
        # Whoever cancels one of these seldom says when it was.
        own, last = history["concept"] == concept, None
        for row in np.flatnonzero(own).tolist():
            if not history["secondary"][row] & RETRACTED:
                last = history["time"][row]
            elif last is not None and math.isnan(history["value"][row]):
                history["time"][row] = last
    moments = defaultdict[tuple[int, int, int], list[int]](list)
    for row in np.flatnonzero(np.isin(history["time"], history["time"][amends])).tolist():
        time, _, _, concept, flags = history[row].tolist()
        moments[time, concept, flags & SECONDARY].append(row)
    for rows in moments.values():
        keep[rows] = _kept(history[rows])
    corrections = (history["secondary"] & CORRECTED) > 0
    history["known"][corrections] = history["time"][corrections]
    history["secondary"] &= SECONDARY
    return history[keep]


def _kept(events: Events) -> list[bool]:
    # NaN is an infusion's unknown rate, or a retraction's "whatever it was".
    values = [None if math.isnan(value) else value for value in events["value"].tolist()]
    flags, void = events["secondary"].tolist(), set[float | None]()
    stated = [row for row, flag in enumerate(flags) if not flag & RETRACTED]
    blanket = [row for row, flag in enumerate(flags) if flag & RETRACTED and values[row] is None]
    void.update(value for value, flag in zip(values, flags, strict=True) if flag & RETRACTED and value is not None)
    if blanket:
        void.update(values[row] for row in [row for row in stated if row < blanket[0]] or stated[:1])
    # A correction that is sent again keeps its first place.
    corrections = {(events["known"][row], values[row]): row for row in reversed(stated) if flags[row] & CORRECTED}
    if corrections:
        stated = [max((known, row) for (known, _), row in corrections.items())[1]]
    return [row in stated and value not in void for row, value in enumerate(values)]
