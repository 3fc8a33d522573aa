"""Survival under a policy, by importance sampling (equation 5 of the paper) and by a doubly robust estimate.

A stay's weight after a decision is the product so far, over the rows where the policy acts, of 1 / propensity if the
clinician did the same and 0 if not. Where the policy defers, the factor is 1. Weights are not capped.

Each estimate is a sum, over steps, of a mean in which stays have their weights at that step. A stay that has ended
keeps its last weight. So all three are functions of sums over patients, and one bootstrap serves them all.
"""

from typing import NamedTuple

import numpy as np

from forkpoint.base.records import Floats, Ints
from forkpoint.features.decisions import Decisions, run_starts
from forkpoint.regions.nuisance import Nuisance

SINGLE_STEPS = 12
"""Later steps are taken in groups that double in length, each at its last step's weights."""


class Policy(NamedTuple):
    action: Ints
    """For each row, or -1 to defer."""
    advantage: Floats
    """What that action was estimated to add, by other patients than these."""


class Estimates(NamedTuple):
    doubly_robust: Floats
    wis: Floats
    per_decision_wis: Floats


class Trajectories:
    def __init__(self, decisions: Decisions, nuisance: Nuisance) -> None:
        self._decisions, self._nuisance = decisions, nuisance
        self.stays = run_starts(decisions.stay)
        self.patients = run_starts(decisions.patient[self.stays])
        """Among the stays. A patient's stays are resampled together."""
        self._lengths = np.diff(self.stays, append=len(decisions))
        self._stay = np.repeat(np.arange(len(self.stays)), self._lengths)
        ends = np.append(np.arange(1, SINGLE_STEPS), SINGLE_STEPS << np.arange(32))
        ends = ends[: np.searchsorted(ends, self._lengths.max()) + 1]
        self._group = np.searchsorted(ends, np.arange(len(decisions)) - self.stays[self._stay], "right")
        self._group_ends = self.stays[:, None] + np.minimum(ends, self._lengths[:, None]) - 1

    def terms(self, policy: Policy) -> Floats:
        """(patients, 4, steps + 1): weights, and those times the changes in value, the deaths and the outcome."""
        weights = np.column_stack([np.ones(len(self.stays)), self._weights(policy)])
        # Of the policy's action now, and current practice afterwards. Its errors cancel if the weights are right.
        value = self._nuisance.survival + policy.advantage
        last, survived = self.stays + self._lengths - 1, self._decisions.survived[self.stays]
        following = np.roll(value, -1)
        following[last] = survived
        changes, deaths = np.zeros_like(weights), np.zeros_like(weights)
        changes[:, 0] = value[self.stays]
        np.add.at(changes, (self._stay, self._group + 1), following - value)
        deaths[np.arange(len(last)), self._group[last] + 1] = 1 - survived
        outcomes = np.zeros_like(weights)
        outcomes[:, -1] = survived
        stacked = np.stack([weights, weights * changes, weights * deaths, weights * outcomes], axis=1)
        return np.asarray(np.add.reduceat(stacked, self.patients))

    def _weights(self, policy: Policy) -> Floats:
        """(stays, steps), scaled to at most 1, which changes no mean and keeps long stays from overflowing."""
        action, acts = self._decisions.action, policy.action >= 0
        surprises = -np.log(self._nuisance.propensity[np.arange(len(action)), action]) * acts

        def so_far(values: Floats | Ints) -> Floats:
            totals = np.cumsum(values)
            return np.asarray(totals[self._group_ends] - (totals - values)[self.stays, None])

        logarithms = np.where(so_far(1 * (acts & (policy.action != action))) > 0, -np.inf, so_far(surprises))
        return np.asarray(np.exp(logarithms - logarithms.max(axis=0).clip(0)))


def estimates(sums: Floats) -> Estimates:
    """From `Trajectories.terms` summed over patients, under any leading axes. NaN where nobody has any weight."""
    weights, changes, deaths, outcomes = np.moveaxis(sums, -2, 0)
    weights = np.where(weights > 0, weights, np.nan)
    supported = np.where(np.isnan(weights[..., -1]), np.nan, 1)
    return Estimates(
        np.nansum(changes / weights, axis=-1).clip(0, 1),
        outcomes[..., -1] / weights[..., -1],
        supported * (1 - np.nansum(deaths / weights, axis=-1)).clip(0, 1),
    )


def effective_size(weights: Floats) -> float:
    if not weights.any():
        return 0.0
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / np.sum(weights**2))
