"""One step of policy improvement: what each action adds to survival in a region, over current practice.

Within a region, the outcome's residual is regressed on the actions' residuals (Robinson, 1988), which removes whatever
the recorded features explain of either. A patient's rows share one outcome, so errors are clustered by patient.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import norm

from forkpoint.base.records import Floats
from forkpoint.regions.additive import additive_terms
from forkpoint.regions.decisions import Decisions, distinct, run_starts
from forkpoint.regions.model import Interval

LEAST_PATIENTS = 30
"""That had the action, and that had another."""
LEAST_OF_EACH_OUTCOME = 10
PATIENTS_PER_CONTROL = 3
LEAST_PROPENSITY = 0.02
LEAST_OVERLAP = 0.9
"""The share of the region's rows in which clinicians might really have taken the action."""


@dataclass(frozen=True)
class Advantage:
    value: float
    error: float

    @property
    def interval(self) -> Interval:
        margin = norm.ppf(0.975) * self.error
        return Interval(value=self.value, low=self.value - margin, high=self.value + margin)


def estimate_advantages(region: Decisions, propensity: Floats, survival: Floats) -> dict[int, Advantage]:
    """By action, for those that the region's data can speak for."""
    outcomes = (distinct(region.patient[region.survived == outcome]) for outcome in (0, 1))
    present = np.unique(region.action)
    if len(present) < 2 or min(outcomes) < LEAST_OF_EACH_OUTCOME:
        return {}
    taken = region.action[:, None] == present
    chance = propensity[:, present] / propensity[:, present].sum(axis=1, keepdims=True)
    # Effects are measured from the first action. What the two models have left unexplained of each feature's part in
    # this region is taken out here, without shrinkage, because their errors point the same way.
    controls = np.column_stack([np.ones(len(region)), survival, chance[:, 1:], additive_terms(region.confounders)])
    if region.patients < PATIENTS_PER_CONTROL * controls.shape[1]:
        return {}
    residuals = np.column_stack([region.survived - survival, (taken - chance)[:, 1:]])
    residuals -= controls @ np.linalg.lstsq(controls.T @ controls, controls.T @ residuals, rcond=1e-10)[0]
    outcome, design = residuals[:, 0], residuals[:, 1:]
    influence = np.linalg.pinv(design)  # (coefficients, rows)
    coefficients = influence @ outcome
    # The controls have used up some of the patients' freedom to differ.
    residual = (outcome - design @ coefficients) / np.sqrt(1 - controls.shape[1] / region.patients)
    starts = run_starts(region.patient)
    advantages = {}
    for position, action in enumerate(present):
        had = taken[:, position]
        if min(distinct(region.patient[had]), distinct(region.patient[~had])) < LEAST_PATIENTS:
            continue
        if np.mean(chance[:, position] >= LEAST_PROPENSITY) < LEAST_OVERLAP:
            continue
        contrast = ((present == action) - taken.mean(axis=0))[1:]
        weights = contrast @ influence
        clustered = np.sum(np.add.reduceat(weights * residual, starts) ** 2)
        # An action whose few patients all happened to live looks too certain by its own residuals alone.
        pooled = np.mean(residual**2) * np.sum(np.add.reduceat(weights, starts) ** 2)
        advantages[int(action)] = Advantage(float(contrast @ coefficients), float(np.sqrt(max(clustered, pooled))))
    return advantages


def choose_advice(advantages: list[dict[int, Advantage]], false_advice_rate: float) -> list[int | None]:
    """For each region, the action whose gain is surest, if it is sure after allowing for every comparison made."""
    margin = norm.isf(false_advice_rate / max(1, sum(map(len, advantages))))
    advice = []
    for region in advantages:
        floors = {action: advantage.value - margin * advantage.error for action, advantage in region.items()}
        advice.append(max((action for action in floors if floors[action] > 0), key=floors.__getitem__, default=None))
    return advice
