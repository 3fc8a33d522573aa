"""Survival under a policy, by weighted importance sampling on held-out patients (equations 4 and 5 of the paper).

A stay's weight is the product, over the rows where the policy acts, of 1 / propensity if the clinician did the same and
0 if not. Where the policy defers, the factor is 1. Weights are not capped.
"""

import numpy as np
from scipy.stats import norm

from forkpoint.base.records import Floats, Ints
from forkpoint.regions.bootstrap import Mapper, bootstrap_ratios
from forkpoint.regions.decisions import Decisions, run_starts
from forkpoint.regions.model import LEAST_TELLING_ESS, Evaluation, Interval, PolicyValue


def evaluate(
    held_out: Decisions, advised: Ints, propensity: Floats, draws: int, seed: int, mapper: Mapper = map
) -> Evaluation:
    """`advised` is the learned policy's action for each row, or -1. `propensity` is (rows, actions)."""
    policies = {"learned": advised, "clinicians": np.full(len(held_out), -1)} | {
        f"always:{label}": np.full(len(held_out), action) for action, label in enumerate(held_out.labels)
    }
    stays = run_starts(held_out.stay)
    patients = run_starts(held_out.patient[stays])
    weights = np.column_stack([stay_weights(held_out, chosen, propensity) for chosen in policies.values()])
    survived = held_out.survived[stays]
    # A patient's stays are resampled together.
    top, bottom = np.add.reduceat(weights * survived[:, None], patients), np.add.reduceat(weights, patients)
    resampled = bootstrap_ratios(top, bottom, draws, seed, mapper)
    values = {
        name: _policy_value(top[:, column], bottom[:, column], resampled[:, column])
        for column, name in enumerate(policies)
    }
    touched = np.add.reduceat(advised >= 0, stays[patients]) > 0
    advised_ess = effective_size(bottom[touched, 0])
    return Evaluation(
        patients=len(patients),
        draws=draws,
        policies=values,
        gain=_gain(values, resampled[:, 0] - resampled[:, 1], not touched.any() or advised_ess >= LEAST_TELLING_ESS),
        advised_patients=int(touched.sum()),
        advised_ess=advised_ess,
    )


def stay_weights(decisions: Decisions, chosen: Ints, propensity: Floats) -> Floats:
    """Scaled so that the largest is 1, which changes no weighted mean and keeps long stays from overflowing."""
    log_taken = np.log(propensity[np.arange(len(decisions)), decisions.action])
    log_ratio = np.where(chosen < 0, 0, np.where(chosen == decisions.action, -log_taken, -np.inf))
    log_weight = np.add.reduceat(log_ratio, run_starts(decisions.stay))
    return np.asarray(np.exp(log_weight - max(log_weight.max(), 0)))


def effective_size(weights: Floats) -> float:
    if not weights.any():
        return 0.0
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / np.sum(weights**2))


def _policy_value(top: Floats, bottom: Floats, resampled: Floats) -> PolicyValue:
    if not (ess := effective_size(bottom)):
        return PolicyValue(survival=None, ess=0)
    value = top.sum() / bottom.sum()
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    # A few survivors resample to [1, 1]. Wilson's interval for that many patients keeps the doubt in view.
    pull = norm.ppf(0.975) ** 2 / ess
    centre, margin = (value + pull / 2) / (1 + pull), np.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    low, high = np.clip([min(low, centre - margin), max(high, centre + margin)], 0, 1)
    return PolicyValue(survival=Interval(value=value, low=low, high=high), ess=ess)


def _gain(values: dict[str, PolicyValue], resampled: Floats, paired: bool) -> Interval | None:
    learned, clinicians = values["learned"].survival, values["clinicians"].survival
    if learned is None or clinicians is None:
        return None
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    if not paired:
        # Too few patients followed the advice for their resamples to show the spread.
        low, high = min(low, learned.low - clinicians.high), max(high, learned.high - clinicians.low)
    return Interval(value=learned.value - clinicians.value, low=low, high=high)
