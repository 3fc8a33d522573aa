"""What was known of some stays at each of some times. Every array has a cell for each of those rows."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from forkpoint.base.records import HOUR, MINUTE, NO_TIME, Floats, Ints
from forkpoint.features import windows
from forkpoint.features.arrangement import Arranged
from forkpoint.features.spec import FeatureSpec
from forkpoint.features.windows import Series


class History:
    def __init__(
        self, spec: FeatureSpec, positions: Mapping[str, int], arranged: Arranged, now: Ints, time_offsets: Ints
    ) -> None:
        self.spec, self.arranged, self.now, self.time_offsets = spec, arranged, now, time_offsets
        self._positions, self._stays = positions, len(time_offsets) - 1
        self._stay = np.repeat(np.arange(self._stays), time_offsets[1:] - time_offsets[:-1])
        self._series: dict[str, Series] = {}
        self._taken: dict[str, Ints] = {}
        self._ago: dict[float, Ints] = {}

    def series(self, concept: str) -> Series:
        if concept not in self._series:
            arranged, starts = self.arranged, self._starts(concept)
            standing = windows.find_standing(arranged.first, starts, self.time_offsets)
            self._series[concept] = Series(arranged.time, arranged.value, arranged.first, starts, self._stay, standing)
        return self._series[concept]

    def present(self, concepts: Iterable[str]) -> list[str]:
        """Those of which any stay has an event."""
        return [concept for concept in concepts if (starts := self._starts(concept))[0] < starts[-1]]

    def latest(self, concept: str) -> Floats:
        return self.arranged.value.take(self.series(concept).standing)

    def taken(self, concept: str) -> Ints:
        """The time of the latest value."""
        if concept not in self._taken:
            self._taken[concept] = self.arranged.time.take(self.series(concept).standing)
        return self._taken[concept]

    def rate(self, concept: str) -> Floats:
        return np.where(self.series(concept).standing < 0, 0.0, self.latest(concept))

    def ago(self, hours: float) -> Ints:
        if hours not in self._ago:
            self._ago[hours] = self.now - round(hours * HOUR)
        return self._ago[hours]

    def hours_since(self, moments: Ints) -> Floats:
        return np.where(moments == NO_TIME, np.nan, (self.now - moments) / HOUR)

    def total(self, concepts: Iterable[str], since: Ints, until: Ints) -> Floats:
        result = np.zeros(len(since))
        for concept in self.present(concepts):
            result += np.fmax(windows.total(self.series(concept), since, until), 0)
        return result

    def pressor_dose(self, since: Ints, until: Ints) -> Floats:
        dose = np.zeros(len(since))
        for drug, equivalent in self.pressors.items():
            dose += windows.integral(self.series(drug), since, until) * (equivalent / MINUTE)
        return dose

    @cached_property
    def pressors(self) -> dict[str, float]:
        return {drug: self.spec.vasopressors[drug] for drug in self.present(self.spec.vasopressors)}

    @cached_property
    def pressor_last_ran(self) -> Ints:
        return self.last_of(windows.last_ran(self.series(drug), self.now) for drug in self.pressors)

    @cached_property
    def last_bolus(self) -> Ints:
        return self.last_of(map(self.taken, self.present(self.spec.fluids)))

    def last_of(self, moments: Iterable[Ints]) -> Ints:
        last = np.full(len(self.now), NO_TIME)
        for moment in moments:
            np.maximum(last, moment, out=last)
        return last

    def _starts(self, concept: str) -> Ints:
        first = self._positions[concept] * self._stays
        return self.arranged.starts[first : first + self._stays + 1]
