"""What gets written down, and when it can first be seen. It is all that the clinicians go by."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.cohort.concepts import catalogue

Recorder: TypeAlias = Callable[[str, Ints, Ints, Ints, Floats], None]
"""Takes a concept and, for some different patients, their positions, the minutes taken and known, and the values."""


class Chart:
    def __init__(self, count: int, record: Recorder) -> None:
        self._count, self._record = count, record
        self._seen: dict[str, Floats] = {}
        self._coming: dict[str, tuple[Floats, Ints]] = {}
        """Each patient's newest value, and the minute from which it is known."""

    def write(self, concept: str, who: Flags, minute: Ints | int, value: Floats | float, delay: Ints | int = 0) -> None:
        """A patient's last value of this concept must be known by now."""
        patients = np.flatnonzero(who)
        taken, late, written = (np.broadcast_to(cells, self._count)[patients] for cells in (minute, delay, value))
        written = written.astype(np.float64).clip(*catalogue().concepts[concept].range)
        if concept not in self._seen:
            self._seen[concept] = np.full(self._count, np.nan)
            self._coming[concept] = np.full(self._count, np.nan), np.zeros(self._count, np.int64)
        newest, known = self._coming[concept]
        self._seen[concept][patients] = newest[patients]
        newest[patients], known[patients] = written, taken + late
        self._record(concept, patients, taken, taken + late, written)

    def seen(self, concept: str, minute: int, otherwise: float) -> Floats:
        if concept not in self._seen:
            return np.full(self._count, otherwise)
        newest, known = self._coming[concept]
        values = np.where(known <= minute, newest, self._seen[concept])
        return np.where(np.isnan(values), otherwise, values)

    def awaited(self, concept: str, minute: int) -> Flags:
        return self._coming[concept][1] > minute if concept in self._coming else np.zeros(self._count, bool)
