"""The compiled loop that tests rows against groups of conditions."""

import numpy as np

from forkpoint.base.compiled import compiled
from forkpoint.base.records import Flags, Floats, Ints

PASSES, UNKNOWN, FAILS = range(3)
"""A group is unknown if it lacks a value that it needs, and no other rules it out."""


@compiled
def match(
    features: Floats, starts: Ints, column: Ints, low: Floats, high: Floats, needed: Flags, obstacles: Ints
) -> Ints:
    """Each group's conditions lie between two `starts`. A missing value fails only those for which it is `needed`.

    The first groups are the scope, each with its obstacle. The next says what is familiar, and the rest are rules. It
    returns (3, rows): the first rule that passes, from 1; the obstacle, or 1 if no rule passes but one is unknown;
    and whether a rule passes but the row is unfamiliar.
    """
    found, scope = np.zeros((3, len(features)), np.int64), len(obstacles)
    for row in range(len(features)):
        is_familiar = True
        for group in range(len(starts) - 1):
            verdict = PASSES
            for condition in range(starts[group], starts[group + 1]):
                value = features[row, column[condition]]
                if value < low[condition] or value >= high[condition]:
                    verdict = FAILS
                    break
                if needed[condition] and np.isnan(value):
                    verdict = UNKNOWN
            if group < scope and verdict != PASSES:
                found[1, row] = obstacles[group]
                break
            if group == scope:
                is_familiar = verdict == PASSES
            elif group > scope and verdict == PASSES:
                found[0, row], found[1, row], found[2, row] = group - scope, 0, not is_familiar
                break
            elif group > scope and verdict == UNKNOWN:
                found[1, row] = 1
    return found
