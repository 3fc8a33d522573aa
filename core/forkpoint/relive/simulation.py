"""The paper's two simulations, in which any regime's true value is known.

Three markers follow broken lines, whose slopes change at each time from 0 to 9 by amounts that depend on the patient
and on treatment. The rate of ageing (AFT) or the hazard (Cox) depends on where the markers would be had the treatment
in force always been given.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats, Ints, offsets_of
from forkpoint.relive.config import Goal
from forkpoint.relive.histories import Histories

Model: TypeAlias = Literal["aft", "cox"]
Chooser: TypeAlias = Callable[[Histories, int, Ints], Ints]
"""Gives these stays' arms at a decision, or -1 to leave it to chance."""
ACTIONS, COVARIATES = ("none", "treat"), ("s", "z1", "z2", "z3")
DECISION_TIMES, HORIZON, LAST_CENSORING = (0.0, 3.0, 6.0, 9.0), 50.0, 55.0
MOST_PATIENTS = 2_000_000
TIMES = np.arange(10.0)
STAGE_OF_TIME = np.searchsorted(DECISION_TIMES, TIMES, "right") - 1
SINCE_KNOT = (TIMES - TIMES[:, None]).clip(0)  # (knots, times)
STARTS = np.array([-2, 3, 5])
BENDS = np.array(
    [
        [4, -7, 5, -2.5, 3.5, -5, 1.5, 2, -2, 1],
        [-2, 3, 1, -3, -1, 3.5, -2, -0.5, 0.5, 0.75],
        [-0.5, -2, 2, -2, 2, 3, -2, -1, 2, -0.5],
    ]
)
TREATED_BENDS = np.array([[0.5] * 10, [-0.25] * 10, [0.25] * 5 + [-0.25] * 5])
BEND_VARIANCES, TREATED_VARIANCES = np.array([0.025] * 5 + [0.01] * 5), np.array([1] + [0.025] * 5 + [0.01] * 4)
MEASUREMENT_ERROR = 0.5


class _Rate(NamedTuple):
    """Each has the coefficients without treatment, and then with it."""

    offset: tuple[float, float]
    markers: tuple[tuple[float, ...], tuple[float, ...]]
    baseline: tuple[float, float]


RATES = {
    "aft": _Rate((0, -1.5), ((0.25, -0.25, 0.25), (0, 0, 0.5)), (0.5, 0.75)),
    "cox": _Rate((np.log(0.1), np.log(0.1) - 1.5), ((0.25, -0.5, 0.25), (-0.25, -1, 0.5)), (0.5, 0.25)),
}


class Population:
    """Patients with their luck drawn in advance, so that every regime treats the same ones."""

    def __init__(self, model: Model, patients: int, random: np.random.Generator) -> None:
        if model not in RATES or not 1 <= patients <= MOST_PATIENTS:
            raise ForkpointError(f"a simulation is of aft or cox, with 1 to {MOST_PATIENTS:,} patients")
        shape, rate = (patients, *BENDS.shape), RATES[model]
        self._baseline = random.random(patients)
        starts = STARTS[:, None] + random.normal(size=(patients, 3, 1))
        bends = BENDS + np.sqrt(BEND_VARIANCES) * random.normal(size=shape)
        self._effects = TREATED_BENDS + np.sqrt(TREATED_VARIANCES) * random.normal(size=shape)
        self._untreated = starts + bends @ SINCE_KNOT + MEASUREMENT_ERROR * random.normal(size=shape)
        self._allowance = random.lognormal(3, 1, patients) if model == "aft" else random.exponential(1, patients)
        self.coins = random.integers(2, size=(patients, len(DECISION_TIMES)))
        self.censored_at = random.uniform(0, LAST_CENSORING, patients)
        # (arms, patients, times): the logarithm of the rate, and its slope until the next time.
        turns = np.array([np.array(rate.markers[arm]) @ (bends + arm * self._effects) for arm in (0, 1)])
        first = [
            rate.offset[a] + rate.baseline[a] * self._baseline[:, None] + np.array(rate.markers[a]) @ starts
            for a in (0, 1)
        ]
        self._levels, self._slopes = np.array(first) + turns @ SINCE_KNOT, turns.cumsum(axis=2)

    def histories(self, actions: Ints) -> Histories:
        """As if nobody died. A measurement depends only on the decisions before it."""
        markers = self._untreated + (actions[:, None, STAGE_OF_TIME] * self._effects) @ SINCE_KNOT
        values = np.column_stack([np.repeat(self._baseline, len(TIMES)), markers.transpose(0, 2, 1).reshape(-1, 3)])
        offsets = offsets_of(np.full(len(actions), len(TIMES)))
        return Histories(offsets, np.tile(TIMES, len(actions)), values, actions, np.arange(len(values)))

    def lifetimes(self, actions: Ints) -> Floats:
        """When the integral of the rate reaches each patient's allowance, which may be never."""
        in_force, patient = actions[:, STAGE_OF_TIME], np.arange(len(actions))
        level, slope = (np.where(in_force, *both[::-1]) for both in (self._levels, self._slopes))
        used = np.cumsum(np.column_stack([0 * patient, (np.exp(level) * np.expm1(slope) / slope)[:, :-1]]), axis=1)
        last = patient, (used < self._allowance[:, None]).sum(axis=1) - 1
        growth = (self._allowance - used[last]) * slope[last] * np.exp(-level[last])
        return np.where(growth > -1, last[1] + np.log1p(np.where(growth > -1, growth, 0)) / slope[last], np.inf)

    def value(self, choose: Chooser, goal: Goal = "residual_life") -> float:
        """Treat the living, decision by decision, and follow everyone to the horizon."""
        actions = self.coins.copy()
        for stage, time in enumerate(DECISION_TIMES):
            alive = np.flatnonzero(self.lifetimes(actions) > time)
            chosen = choose(self.histories(actions), stage, alive)
            actions[alive[chosen >= 0], stage] = chosen[chosen >= 0]
        return self.value_of(actions, goal)

    def value_of(self, actions: Ints, goal: Goal = "residual_life") -> float:
        starts = DECISION_TIMES if goal == "residual_life" else DECISION_TIMES[:1]
        return float((np.minimum(self.lifetimes(actions), HORIZON)[:, None] - starts).clip(0).sum(axis=1).mean())


def simulate(model: Model, patients: int = 10_000, seed: int = 0) -> pd.DataFrame:
    """A decision table. Arms are given by fair coins, and follow-up ends at the horizon at the latest."""
    population = Population(model, patients, np.random.default_rng(seed))
    lifetimes, ends = population.lifetimes(population.coins), np.minimum(population.censored_at, HORIZON)
    table = _rows(population.histories(population.coins), len(DECISION_TIMES))
    died, followup = (np.repeat(it, len(TIMES)) for it in (1 * (lifetimes <= ends), np.minimum(lifetimes, ends)))
    table = table.assign(died=died, followup=followup)[
        ["subject_id", "time", "action", "died", "followup", *COVARIATES]
    ]
    return table[table["time"] < followup].reset_index(drop=True)


def true_value(
    model: Model,
    regime: Callable[[pd.DataFrame], "pd.Series[str]"] | str | None,
    patients: int = 100_000,
    seed: int = 0,
    goal: Goal = "residual_life",
) -> float:
    """Of one action throughout, of None for observed care, or of a function such as `ReLiVEQ.predict`.

    The function is given the living patients' rows so far, and its answers on their latest rows are followed.
    """

    def choose(histories: Histories, stage: int, stays: Ints) -> Ints:
        answers = pd.Series(None if callable(regime) else regime, range(len(stays)), "str")
        if callable(regime):
            rows = _rows(histories, stage)[np.isin(histories.stay, stays) & (histories.time <= DECISION_TIMES[stage])]
            answers = pd.Series(np.asarray(regime(rows))[rows["time"] == DECISION_TIMES[stage]], dtype="str")
        if len(unknown := answers[answers.notna() & ~answers.isin(ACTIONS)]):
            raise ForkpointError(f"the regime chose {unknown.iloc[0]!r}; the actions are {', '.join(ACTIONS)}")
        return pd.Index(ACTIONS).get_indexer(pd.Index(answers)).astype(np.int64)

    return Population(model, patients, np.random.default_rng([seed, 1])).value(choose, goal)


def _rows(histories: Histories, decided: int) -> pd.DataFrame:
    """With the actions of the first `decided` decisions."""
    codes = np.where(np.isin(TIMES, DECISION_TIMES[:decided]), histories.actions[:, STAGE_OF_TIME], -1).ravel()
    action = pd.Categorical.from_codes(codes, pd.Index(ACTIONS))
    keys = pd.DataFrame({"subject_id": histories.stay, "time": histories.time, "action": action})
    return keys.assign(**dict(zip(COVARIATES, histories.values.T, strict=True)))
