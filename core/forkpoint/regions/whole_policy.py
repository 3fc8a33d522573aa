"""Advice for many small regions: shrunken advantages choose, and one test decides whether any of it is given.

The test is cross-fitted. It asks whether advantages that were estimated without a fold of the patients foretell how
that fold fared. Advantages by the next step's course are tried first, and then advantages by outcomes.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import norm

from forkpoint.base.records import Floats, Ints
from forkpoint.features.decisions import Decisions, run_starts
from forkpoint.regions.advice import Advice
from forkpoint.regions.nuisance import Nuisance

FOLDS = 20
LEAST_TAKEN = 5
PRIOR_ROWS = 20
SWEEPS = 60
RESAMPLES = 40
COURSE_SHARE = 0.75
"""Of the false advice rate, where there is a course to test."""
CONTRADICTING_Z = -1.64
OVERLAPPING_FOLDS = 2.0
"""Two folds each help to estimate for the other, which can double the variance of their sum."""


class _Shrunk(NamedTuple):
    advantage: Floats  # (regions, actions)
    noise: Floats  # (regions, 1)


def advise_whole_policy(
    decisions: Decisions,
    nuisance: Nuisance,
    change: Floats | None,
    region: Ints,
    regions: int,
    rate: float,
    random: np.random.Generator,
) -> list[Advice | None]:
    """`change` is the course's over the next step. `region` is -1 for none."""
    cells = _Cells(decisions, nuisance, region, regions)
    outcome = cells.centred(decisions.survived - nuisance.survival)
    fold = (decisions.patient_ranks(random) * FOLDS).astype(np.int64)
    trials = [(outcome, rate)]
    if change is not None:
        trials = [(cells.centred(change), rate * COURSE_SHARE), (outcome, rate * (1 - COURSE_SHARE))]
    for residual, level in trials:
        foretold = np.zeros(len(decisions))
        for number in range(FOLDS):
            advantage, noise = cells.shrunk(residual, 1.0 * (fold != number))
            rows = np.flatnonzero((fold == number) & (region >= 0))
            foretold[rows] = ((advantage / noise)[region[rows]] * cells.surprise[rows]).sum(axis=1)
        own, by_outcomes = (_z(foretold * it, decisions.patient) for it in (residual, outcome))
        if own > norm.isf(level) and by_outcomes > CONTRADICTING_Z:
            return _chosen(cells, residual, decisions.patient, random)
    return [None] * regions


def levelled(change: Floats, region: Ints, following: Ints, regions: int) -> Floats:
    """A course's next-step change, after each region's level is set so that on average a step from it changes nothing.

    `following` is the region of each decision's next row.
    """
    level, inside = np.zeros(regions + 1), region >= 0
    rows = np.bincount(region[inside], minlength=regions)
    for _ in range(SWEEPS):
        level[:-1] = np.bincount(region[inside], (change + level[following])[inside], regions) / (rows + 2)
    return np.asarray(change + level[following] - level[region])


class _Cells:
    """Sums by region and action. Rows in no region fall in a last region, which is left out."""

    def __init__(self, decisions: Decisions, nuisance: Nuisance, region: Ints, regions: int) -> None:
        self._region, self._shape = np.where(region < 0, regions, region), (regions + 1, len(decisions.labels))
        self._rows = np.maximum(np.bincount(self._region, minlength=regions + 1), 1)
        self._cell = np.ravel_multi_index((self._region, decisions.action), self._shape)
        self.surprise = np.column_stack([self.centred(column) for column in nuisance.surprise(decisions).T])
        self._squares = self.surprise**2

    def centred(self, values: Floats) -> Floats:
        return np.asarray(values - (np.bincount(self._region, values, self._shape[0]) / self._rows)[self._region])

    def shrunk(self, residual: Floats, weight: Floats) -> _Shrunk:
        """Advantages, drawn towards 0 by empirical Bayes. Each row counts `weight` times."""
        rows = len(weight)
        summed = csr_array((weight, self._region, np.arange(rows + 1)), (rows, self._shape[0])).T
        score, contrast = (summed @ (residual[:, None] * self.surprise))[:-1], (summed @ self._squares)[:-1] + 1e-12
        taken = np.bincount(self._cell, weight, np.prod(self._shape)).reshape(self._shape)[:-1]
        counts = taken.sum(axis=1, keepdims=True)
        noise = ((summed @ residual**2)[:-1, None] + PRIOR_ROWS * np.mean(residual**2) + 1e-12) / (counts + PRIOR_ROWS)
        usable = np.minimum(taken, counts - taken) >= LEAST_TAKEN
        # Effects are taken to be spread in proportion to a region's noise, by as much as the estimates exceed chance.
        spread = np.sum((score**2 / contrast / noise - 1)[usable]) / max(np.sum(contrast[usable]), 1)
        effect = score / (contrast + 1 / max(spread, 1e-3))
        return _Shrunk(np.where(usable, effect * (1 - taken / np.maximum(counts, 1)), 0), noise)


def _chosen(cells: _Cells, residual: Floats, patient: Ints, random: np.random.Generator) -> list[Advice | None]:
    def choices(weight: Floats) -> Ints:
        advantage = cells.shrunk(residual, weight).advantage
        return np.where(advantage.max(axis=1) > 0, advantage.argmax(axis=1), -1)

    actions, patient = choices(np.ones(len(patient))), np.unique(patient, return_inverse=True)[1]
    again = [choices(1.0 * random.poisson(size=patient[-1] + 1)[patient]) for _ in range(RESAMPLES)]
    shares = np.mean(np.equal(again, actions), axis=0).tolist()
    return [
        Advice(a, "whole policy", share) if a >= 0 else None for a, share in zip(actions.tolist(), shares, strict=True)
    ]


def _z(terms: Floats, patient: Ints) -> float:
    by_patient = np.add.reduceat(terms, run_starts(patient))
    return float(by_patient.sum() / np.sqrt(OVERLAPPING_FOLDS * np.sum(by_patient**2) + 1e-300))
