"""The best way to cut a set of rows in two with a threshold that a clinician can read."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from forkpoint.base.records import Floats, Ints
from forkpoint.features.conditions import ANY, Condition
from forkpoint.regions.decisions import Decisions, distinct

QUANTILES = np.linspace(0.04, 0.96, 24)
LEAST_EVIDENCE = 12.0
"""In log-likelihood. Chance rarely gives this much, even as the best of several hundred thresholds."""
LEAST_GAIN_PER_ROW = 0.01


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
        self._bins = {
            name: np.where(
                np.isnan(values := decisions.column(name)), len(cuts) + 1, np.searchsorted(cuts, values, "right")
            )
            for name, cuts in self._thresholds.items()
        }

    def split(self, part: Part, classes: Ints, names: list[str] | None = None) -> tuple[Part, Part] | None:
        """The two parts that best tell `classes` apart, or None if no cut is both convincing and large enough."""
        least_gain = max(LEAST_EVIDENCE, LEAST_GAIN_PER_ROW * len(part.rows))
        cuts = [cut for name in names or self._thresholds for cut in self._cuts(name, part.rows, classes, least_gain)]
        for _, conditions in sorted(cuts, key=lambda cut: -cut[0]):
            left, right = (part.where(condition, self._decisions) for condition in conditions)
            if min(distinct(self._decisions.patient[side.rows]) for side in (left, right)) >= self._least_patients:
                return left, right
        return None

    def _cuts(
        self, name: str, rows: Ints, classes: Ints, least_gain: float
    ) -> list[tuple[float, tuple[Condition, Condition]]]:
        thresholds, bins, width = self._thresholds[name], self._bins[name][rows], int(classes.max()) + 1
        counts = np.bincount(bins * width + classes[rows], minlength=(len(thresholds) + 2) * width).reshape(-1, width)
        absent, measured, below = counts[-1], counts[:-1].sum(axis=0), counts[:-2].cumsum(axis=0)
        cuts = []
        if distinct(self._decisions.patient[rows[bins > len(thresholds)]]) < self._least_patients:
            # Too few patients lack it to say where they belong, so neither side takes them.
            sides = [(False, False)]
        else:
            sides = [(True, False), (False, True)]
            unmeasured = Condition(feature=name, measured=False, missing=True)
            cuts.append((float(_gain(measured, absent)), (Condition(feature=name), unmeasured)))
        for left, right in sides:
            gains = _gain(below + left * absent, measured - below + right * absent)
            for position in np.flatnonzero((gains >= least_gain) & below.any(axis=1) & (measured - below).any(axis=1)):
                under = Condition(feature=name, high=thresholds[position], missing=left)
                over = Condition(feature=name, low=thresholds[position], missing=right)
                cuts.append((float(gains[position]), (under, over)))
        return [cut for cut in cuts if cut[0] >= least_gain]


def readable_thresholds(values: Floats) -> Floats:
    """Quantiles, rounded to about a tenth of their spread, and the line between none and some."""
    values = values[~np.isnan(values)]
    some = values[values != 0]
    quantiles = np.quantile(some, QUANTILES, method="lower")
    spread = np.ptp(quantiles) or abs(quantiles[0])
    decimals = 1 - math.floor(math.log10(spread))
    thresholds = [round(float(quantile), decimals) + 0.0 for quantile in quantiles]
    if values.min() == 0:
        thresholds = [ANY, *(threshold for threshold in thresholds if threshold > some.min())]
    return np.unique(thresholds)


def _gain(left: Ints, right: Ints) -> Floats:
    """The rise in the classes' log-likelihood from counting the two sides apart."""

    def likelihood(counts: Ints) -> Floats:
        total = counts.sum(axis=-1)
        return np.asarray(xlogy(counts, counts).sum(axis=-1) - xlogy(total, total))

    return likelihood(left) + likelihood(right) - likelihood(left + right)
