"""The simulated problems, behind one interface."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from forkpoint.cohort.simulator.runs import simulate_icu
from forkpoint.features.study import decision_table
from forkpoint.features.table import DecisionTable
from forkpoint.truth.best_policy import best_policy
from forkpoint.truth.clinic import best_clinic_policy, clinic_value, simulate_clinic
from forkpoint.truth.rollout import Policy, TrueValue, true_value

Problem: TypeAlias = Literal["icu", "clinic"]
PATIENTS_VALUED = {"icu": 8192, "clinic": 50_000}
"""Enough for a Monte-Carlo error of about a tenth of a point."""


def sample(problem: Problem, patients: int, seed: int, *, effects: bool) -> DecisionTable:
    if problem == "icu":
        return decision_table(simulate_icu(patients, seed, effects=effects))
    return DecisionTable.of(simulate_clinic(patients, seed, effects=effects))


def value_of(problem: Problem, policy: Policy, inputs: Sequence[str] | None, seed: int, *, effects: bool) -> TrueValue:
    if problem == "icu":
        return true_value(policy, PATIENTS_VALUED[problem], seed, effects=effects, inputs=inputs)
    return clinic_value(policy, PATIENTS_VALUED[problem], seed, effects=effects)


def best_value(problem: Problem, *, effects: bool) -> TrueValue:
    if problem == "icu":
        return true_value(best_policy(), 3 * PATIENTS_VALUED[problem], effects=effects, inputs=best_policy().inputs)
    return clinic_value(best_clinic_policy, 3 * PATIENTS_VALUED[problem], effects=effects)
