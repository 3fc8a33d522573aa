"""The best way to cut a set of rows in two with a threshold that a clinician can read."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from forkpoint.base.compiled import compiled
from forkpoint.base.records import Floats, Ints
from forkpoint.features.conditions import ANY, Condition
from forkpoint.features.decisions import Decisions, distinct

QUANTILES = np.linspace(0.04, 0.96, 24)
BINS = len(QUANTILES) + 3
"""The last is for a missing value."""
SIDES = ((False, False), (True, False), (False, True))
"""Whether a missing value goes left, and whether it goes right."""
MOST_CONDITIONS = 6
"""In a rule that a clinician is to read."""
MOST_TRIED = 200
LEAST_EVIDENCE = 12.0
"""In log-likelihood. Chance rarely gives this much, even as the best of several hundred thresholds."""
LEAST_GAIN_PER_ROW = 0.01
Merit: TypeAlias = Callable[[Floats, Floats], Floats]
"""Of cuts, from the sums of some amounts on their left and on their right."""


@dataclass(frozen=True)
class Part:
    rule: tuple[Condition, ...]
    rows: Ints

    def where(self, condition: Condition, decisions: Decisions) -> "Part":
        merged = {earlier.feature: earlier for earlier in self.rule}
        merged[condition.feature] = merged.get(condition.feature, condition).narrowed(condition)
        return Part(tuple(merged.values()), self.rows[condition.holds(decisions.column(condition.feature)[self.rows])])


class Splitter:
    def __init__(self, decisions: Decisions, names: list[str], least_patients: int) -> None:
        self._decisions, self._least_patients = decisions, least_patients
        self._thresholds = {name: readable_thresholds(decisions.column(name)) for name in names}
        self.names, self._bins = names, np.empty((len(names), len(decisions)), np.uint8)
        for bins, (name, cuts) in zip(self._bins, self._thresholds.items(), strict=True):
            bins[:] = np.where(
                np.isnan(values := decisions.column(name)), BINS - 1, np.searchsorted(cuts, values, "right")
            )

    def split(
        self, part: Part, classes: Ints, names: list[str] | None = None, *, convincing: bool = True
    ) -> tuple[Part, Part] | None:
        """The two parts that best tell `classes` apart, or None if no cut is both `convincing` and large enough."""
        counts = classes[part.rows, None] == np.arange(classes.max() + 1)
        return self.best_cut(
            part, counts, _gain, max(LEAST_EVIDENCE, LEAST_GAIN_PER_ROW * len(part.rows)) * convincing, names
        )

    def best_cut(
        self, part: Part, amounts: NDArray[Any], merit: Merit, least: float, names: list[str] | None = None
    ) -> tuple[Part, Part] | None:
        """The cut with the highest `merit`, if that reaches `least`. `amounts` has a first axis of the part's rows."""
        names = self.names if names is None else names
        if not names:
            return None
        bins = self._bins.take(part.rows, axis=1)[[self.names.index(name) for name in names]]
        flat = np.ascontiguousarray(amounts, np.float64).reshape(len(part.rows), -1)
        sums, lacking = _sum_by_bin(bins, flat, self._decisions.patient[part.rows])
        sums = sums.reshape(len(names), BINS, *amounts.shape[1:])
        absent, measured, below = sums[:, -1:], sums[:, :-1].sum(axis=1, keepdims=True), sums[:, :-1].cumsum(axis=1)
        # Where too few patients lack a value to say where they belong, neither side takes them.
        placed = lacking >= self._least_patients
        merits = np.stack([merit(below + left * absent, measured - below + right * absent) for left, right in SIDES])
        merits[0, placed] = merits[1:, ~placed] = -np.inf
        # A threshold with nothing on one side would part only the measured from the missing, as the last bin does.
        lowest, highest = bins.min(axis=1), np.where(bins == BINS - 1, 0, bins).max(axis=1)
        idle = (np.arange(BINS - 1) < lowest[:, None]) | (np.arange(BINS - 1) >= highest[:, None])
        merits[:2, idle], merits[2, :, :-1][idle[:, :-1]] = -np.inf, -np.inf
        for best in np.argsort(-merits, axis=None, kind="stable")[:MOST_TRIED]:
            side, feature, position = np.unravel_index(best, merits.shape)
            if not merits[side, feature, position] >= least:
                break
            if halves := self._large_enough(part, self._tests(names[feature], position, SIDES[side])):
                return halves
        return None

    def cut_at(self, part: Part, condition: Condition) -> tuple[Part, Part] | None:
        """The rows that meet a condition with one bound, and the rest, if both are large enough."""
        opposite = Condition(feature=condition.feature, low=condition.high, high=condition.low, missing=False)
        lacking = np.isnan(self._decisions.column(condition.feature)[part.rows])
        if not condition.missing and distinct(self._decisions.patient[part.rows[lacking]]) >= self._least_patients:
            opposite = opposite.model_copy(update={"missing": True})
        return self._large_enough(part, (condition, opposite))

    def _large_enough(self, part: Part, tests: tuple[Condition, Condition]) -> tuple[Part, Part] | None:
        left, right = (part.where(test, self._decisions) for test in tests)
        smaller = min(distinct(self._decisions.patient[half.rows]) for half in (left, right))
        return (left, right) if smaller >= self._least_patients else None

    def _tests(self, name: str, position: int, missing: tuple[bool, bool]) -> tuple[Condition, Condition]:
        if position == BINS - 2:
            return Condition(feature=name), Condition(feature=name, measured=False, missing=True)
        threshold = self._thresholds[name][position]
        return Condition(feature=name, high=threshold, missing=missing[0]), Condition(
            feature=name, low=threshold, missing=missing[1]
        )


@compiled
def _sum_by_bin(bins: NDArray[np.uint8], amounts: Floats, patient: Ints) -> tuple[Floats, Ints]:
    """The sums (features, bins, amounts), and how many patients have a row in each feature's last bin."""
    sums, lacking = np.zeros((len(bins), BINS, amounts.shape[1])), np.zeros(len(bins), np.int64)
    for feature in range(len(bins)):
        last = -1
        for row in range(len(amounts)):
            place = bins[feature, row]
            for column in range(amounts.shape[1]):
                sums[feature, place, column] += amounts[row, column]
            if place == BINS - 1 and patient[row] != last:
                lacking[feature], last = lacking[feature] + 1, patient[row]
    return sums, lacking


def readable_thresholds(values: Floats) -> Floats:
    """Quantiles, rounded to about a tenth of their spread, and the line between none and some."""
    values = values[~np.isnan(values)]
    some = values[values != 0]
    quantiles, decimals = np.quantile(some, QUANTILES, method="lower"), readable_decimals(values)
    thresholds = [round(float(quantile), decimals) + 0.0 for quantile in quantiles]
    if values.min() == 0:
        thresholds = [ANY, *(threshold for threshold in thresholds if threshold > some.min())]
    return np.unique(thresholds)


def readable_decimals(values: Floats) -> int:
    """Of measured values that are not all 0."""
    low, high = np.quantile(values[values != 0], QUANTILES[[0, -1]], method="lower")
    return 1 - math.floor(math.log10(high - low or abs(low)))


def _gain(left: Floats, right: Floats) -> Floats:
    """The rise in the classes' log-likelihood from counting the two sides apart."""

    def likelihood(counts: Floats) -> Floats:
        total = counts.sum(axis=-1)
        return np.asarray(xlogy(counts, counts).sum(axis=-1) - xlogy(total, total))

    return likelihood(left) + likelihood(right) - likelihood(left + right)
