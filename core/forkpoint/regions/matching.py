"""The compiled loop that tests rows against groups of conditions."""

import numpy as np

from forkpoint.base.compiled import compiled
from forkpoint.base.records import Flags, Floats, Ints

PASSES, UNKNOWN, FAILS = range(3)
"""A group is unknown if it lacks a value that it needs, and no other rules it out."""


@compiled
def match(features: Floats, starts: Ints, column: Ints, low: Floats, high: Floats, needed: Flags, scope: int) -> Ints:
    """Each group's conditions lie between two `starts`. A missing value fails only those for which it is `needed`.

    The first `scope` groups must all pass, the next says what is familiar, and the rest are rules. It returns
    (4, rows): the first of the scope that fails, or else `scope`; the first rule that passes, from 1; whether none does
    but one is unknown; and whether one does but the row is unfamiliar.
    """
    found = np.zeros((4, len(features)), np.int64)
    for row in range(len(features)):
        found[0, row], unknown, is_familiar = scope, False, True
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
                found[0, row] = group
                break
            if group == scope:
                is_familiar = verdict == PASSES
            elif group > scope and verdict == PASSES:
                found[1, row], found[3, row], unknown = group - scope, not is_familiar, False
                break
            elif group > scope:
                unknown |= verdict == UNKNOWN
        found[2, row] = unknown
    return found
