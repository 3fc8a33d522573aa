"""Why rows are left out. Each row gets the first reason that applies to it."""

from collections import Counter

import numpy as np

from forkpoint.base.records import Flags, Ints

OUTSIDE = "outside the stay"
IMPOSSIBLE = "impossible value"
IMPOSSIBLE_RATE = "impossible rate, read as unknown"


class Verdicts:
    """For one batch of rows. Counts go into `notes`, under `concept: what happened`."""

    def __init__(self, concept: Ints, names: list[str], notes: Counter[str]) -> None:
        self.kept = np.ones(len(concept), bool)
        self._concept, self._names, self._notes = concept, names, notes

    def drop(self, rows: Flags, reason: str) -> None:
        if rows.any():
            self.note(rows, f"dropped, {reason}")
            self.kept &= ~rows

    def note(self, rows: Flags, what: str) -> None:
        counts = np.bincount(self._concept[rows & self.kept])
        self._notes.update({f"{self._names[concept]}: {what}": int(counts[concept]) for concept in counts.nonzero()[0]})
