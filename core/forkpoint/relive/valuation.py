"""ReLiVE: a fixed regime's value, by the same recursion with the regime's action in place of the best.

By default, each stage's Q-values are then shifted so that their errors cancel among the patients who have followed the
regime so far, weighted by how unlikely that was (van der Laan and Gruber, 2012). The estimate is then right if either
the Q-models or the propensities are. Those weighted errors also say how far each patient moves it.
"""

from typing import NamedTuple

import numpy as np

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats, Ints
from forkpoint.relive.fitting import Fitter
from forkpoint.relive.rules import bounded
from forkpoint.relive.setting import Setting

LEAST_PATIENTS = 5
LEAST_PROPENSITY = 0.01
MOST_UNSUPPORTED = 0.05


class EmptyArmError(ForkpointError):
    """A regime calls for an arm that next to nobody had."""


class Valued(NamedTuple):
    value: float
    pulls: Floats
    """How far each stay that is at risk at the first decision moves the value."""
    leverages: list[Floats]
    """For each stage, what the value gains from a unit of each row's pseudo-outcome."""
    noises: list[float]
    """For each stage, the mean squared error of its Q-values."""

    @property
    def ess(self) -> float:
        """The effective sample size among those at risk, at the stage where followers are the smallest part of them."""
        shares = [it.sum() ** 2 / (it @ it) / len(it) if it.any() else 0.0 for it in self.leverages if len(it)]
        return float(min(shares) * len(self.pulls))


def value_regime(fitter: Fitter, setting: Setting, arms: list[Ints], *, with_spread: bool = True) -> Valued:
    """`arms` has each stage's choices, with -1 for what was really done. A patient who faced no decision gets none."""
    stages = fitter.stages
    arms = [np.where(stage.action < fitter.arms, chosen, -1) for stage, chosen in zip(stages, arms, strict=True)]
    _require_support(fitter, setting, arms)
    weights = _weights(
        fitter, setting, arms if with_spread or not setting.published else [np.full_like(it, -1) for it in arms]
    )
    needs_models = setting.published or any((chosen >= 0).any() for chosen in arms)
    later, errors, noises = np.zeros(0), list[Floats](), list[float]()
    for number, stage in reversed(list(enumerate(stages))):
        outcome, wanted = stage.pseudo_outcome(later), np.where(arms[number] < 0, stage.action, arms[number])
        later = np.zeros(len(outcome))
        for action in np.unique(wanted).tolist() if needs_models else ():
            fit = fitter.q_model(number, action, outcome)
            later[wanted == action] = fitter.q_values(number, action, fit, wanted == action)
        shift = weights[number] @ (outcome - later)
        errors.insert(0, outcome - later - shift)
        noises.insert(0, float(np.sum(errors[0][wanted == stage.action] ** 2) / max(1, np.sum(wanted == stage.action))))
        later += 0 if setting.published else shift

    pulls, leverages, reach = (later - later.mean()) / len(later), [], 1.0
    for stage, weight, error in zip(stages, weights, errors, strict=True):
        leverages.append(reach * weight)
        pulls[np.searchsorted(stages[0].stays, stage.stays)] += leverages[-1] * error
        reach *= float(weight @ stage.carry)
    return Valued(float(later.mean()), pulls, leverages, noises)


def _weights(fitter: Fitter, setting: Setting, arms: list[Ints]) -> list[Floats]:
    """At each stage they sum to 1, unless nobody at risk has followed the regime."""
    weights, weight = [], np.ones(len(arms[0]))
    for number, (stage, chosen) in enumerate(zip(fitter.stages, arms, strict=True)):
        if len(rows := np.flatnonzero(chosen >= 0)):
            chance = fitter.propensities(number)[rows, chosen[rows]]
            followed = stage.action[rows] == chosen[rows]
            lowest = bounded(fitter.propensities(number), fitter.boundaries(number), stage.features)[rows, chosen[rows]]
            beyond = weight[rows] * (lowest < LEAST_PROPENSITY)
            if beyond.sum() > MOST_UNSUPPORTED * weight.sum() and beyond @ followed < LEAST_PROPENSITY * beyond.sum():
                raise EmptyArmError(
                    f"at time {setting.decision_times[number]:g}, for {beyond.sum() / weight.sum():.0%} of patients "
                    "it calls for an arm that nobody like them had, so positivity fails"
                )
            weight[rows] *= followed / np.maximum(chance, LEAST_PROPENSITY)
        weights.append(weight / (weight.sum() or 1))
        weight = weights[-1][stage.carry > 0]
    return weights


def _require_support(fitter: Fitter, setting: Setting, arms: list[Ints]) -> None:
    for time, stage, chosen in zip(setting.decision_times, fitter.stages, arms, strict=True):
        counts = np.bincount(stage.action, minlength=fitter.arms + 1)
        for arm in np.unique(chosen[(chosen >= 0) & (chosen != stage.action)]):
            if counts[arm] < LEAST_PATIENTS:
                raise EmptyArmError(
                    f"the arm {setting.actions[arm]} is {'all but ' * bool(counts[arm])}empty at time {time:g}: "
                    f"{counts[arm]} of the {len(chosen):,} at risk had it, so positivity fails"
                )
