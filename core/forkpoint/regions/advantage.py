"""One step of policy improvement: what each action adds to survival in a region, over current practice.

Within a region, the outcome's residual is regressed on the actions' residuals (Robinson, 1988), which removes whatever
the recorded features explain of either. A patient's rows share one outcome, so errors are clustered by patient.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.stats import norm

from forkpoint.base.interval import Interval
from forkpoint.base.records import Flags, Floats
from forkpoint.features.decisions import Decisions, distinct, run_starts
from forkpoint.regions.additive import Basis
from forkpoint.regions.nuisance import Nuisance

LEAST_PATIENTS = 30
"""That had the action, and that had another."""
LEAST_OF_EACH_OUTCOME = 10
PATIENTS_PER_CONTROL = 4
LEAST_PROPENSITY = 0.01
EVEN_FROM = 0.15
"""The propensity from which rows count about equally."""
LEAST_OVERLAP = 0.75
"""The share of a region's rows in which clinicians might really have taken the action."""


@dataclass(frozen=True)
class Advantage:
    value: float
    error: float
    pulls: Floats = field(default_factory=lambda: np.zeros(0), compare=False, repr=False)
    """How far each of the region's patients moves the value."""

    @property
    def z(self) -> float:
        return self.value / self.error if self.error else 0.0

    @property
    def interval(self) -> Interval:
        margin = norm.ppf(0.975) * self.error
        return Interval(value=self.value, low=self.value - margin, high=self.value + margin)


def is_judgeable(propensity: Floats) -> Flags:
    return propensity >= LEAST_PROPENSITY


def evenness(propensity: Floats) -> Floats:
    """Weights for rows. Without them, an effect is that on patients who often get the action, but advice is for all."""
    return 1 / (propensity + EVEN_FROM)


def estimate_advantages(region: Decisions, nuisance: Nuisance, targets: list[Floats]) -> list[dict[int, Advantage]]:
    """For each measure of survival, by action, for those actions that the region's data can speak for."""
    advantages: list[dict[int, Advantage]] = [{} for _ in targets]
    outcomes = (distinct(region.patient[region.survived == outcome]) for outcome in (0, 1))
    present = np.unique(region.action)
    if len(present) < 2 or min(outcomes) < LEAST_OF_EACH_OUTCOME:
        return advantages
    taken = region.action[:, None] == present
    chance = nuisance.propensity[:, present] / nuisance.propensity[:, present].sum(axis=1, keepdims=True)
    judged = [
        position
        for position, had in enumerate(taken.T)
        if min(distinct(region.patient[had]), distinct(region.patient[~had])) >= LEAST_PATIENTS
        and is_judgeable(chance[:, position]).mean() >= LEAST_OVERLAP
    ]
    if not judged:
        return advantages
    # Effects are measured from the first action. What the two models have left unexplained of each feature's part in
    # this region is taken out here, without shrinkage, because their errors point the same way.
    controls = _controls(region, nuisance.survival, chance)
    residuals = np.column_stack([*targets, (taken - chance)[:, 1:]])
    residuals -= controls @ np.linalg.lstsq(controls.T @ controls, controls.T @ residuals, rcond=1e-10)[0]
    design, starts = residuals[:, len(targets) :], run_starts(region.patient)
    spread = np.sqrt(nuisance.survival * (1 - nuisance.survival))
    # The controls have used up some of the patients' freedom to differ.
    freedom = np.sqrt(max(1 - controls.shape[1] / region.patients, 0.1))
    for position in judged:
        weighted = design * evenness(chance[:, [position]])
        influence = np.linalg.pinv(weighted.T @ design, 1e-12) @ weighted.T  # (coefficients, rows)
        weights = ((present == present[position]) - taken.mean(axis=0))[1:] @ influence
        for found, target in zip(advantages, residuals.T, strict=False):
            residual = (target - design @ (influence @ target)) / freedom
            pulls = np.add.reduceat(weights * residual, starts)
            # An action whose few patients all happened to live looks too certain by its own residuals alone.
            pooled = np.sum(np.add.reduceat(weights * spread, starts) ** 2) * np.sum(residual**2) / np.sum(spread**2)
            error = float(np.sqrt(max(np.sum(pulls**2), pooled)))
            found[int(present[position])] = Advantage(float(weights @ target), error, pulls)
    return advantages


def _controls(region: Decisions, survival: Floats, chance: Floats) -> Floats:
    """The models' own predictions, and as many of the features' terms as the patients allow, the most telling first."""
    own = np.column_stack([np.ones(len(region)), survival, chance[:, 1:]])
    terms, room = Basis(region.confounders)(region.confounders), region.patients // PATIENTS_PER_CONTROL - own.shape[1]
    if room < terms.shape[1]:
        predictions = own[:, 1:] - own[:, 1:].mean(axis=0)
        sizes = np.outer(np.linalg.norm(terms, axis=0), np.linalg.norm(predictions, axis=0)) + 1e-12
        telling = (np.abs(terms.T @ predictions) / sizes).max(axis=1)
        terms = terms[:, np.argsort(-telling, kind="stable")[: max(room, 0)]]
    return np.column_stack([own, terms])
