"""What clinicians would do, and how a patient would fare, given every feature. These adjust for confounding."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.base.threads import map_ahead
from forkpoint.features.decisions import Decisions
from forkpoint.regions.predictor import Predictor

FOLDS = 3
ACTION_PENALTY = 20.0
OUTCOME_PENALTY = 60.0
"""For each row of a patient, since all of them repeat one outcome."""
MOST_ACTION_ROWS = 200_000
MOST_VALUED_ROWS = 100_000


@dataclass(frozen=True)
class Nuisance:
    """No patient's values come from a model that saw that patient."""

    propensity: Floats
    """(rows, actions)"""
    survival: Floats
    """(rows,), under current practice."""

    def take(self, rows: Flags | Ints) -> Self:
        return type(self)(self.propensity[rows], self.survival[rows])

    def surprise(self, decisions: Decisions) -> Floats:
        """Whether each action was taken, less its chance: what is left of the choice once the features are known."""
        return np.asarray((decisions.action[:, None] == np.arange(len(decisions.labels))) - self.propensity)


def cross_fit(decisions: Decisions, others: Decisions, random: np.random.Generator) -> tuple[Nuisance, Nuisance]:
    """For these decisions, and for `others` of different patients."""
    actions, confounders = len(decisions.labels), decisions.confounders
    fold = (decisions.patient_ranks(random) * FOLDS).astype(np.int64)
    folds = np.unique(fold).tolist() if fold.any() else []

    def fit(task: tuple[int, bool]) -> tuple[Floats, Floats]:
        number, for_action = task
        rows = np.flatnonzero(fold != number)
        with threadpool_limits(1, "openmp"):
            if for_action:
                rows = rows[:: len(rows) // MOST_ACTION_ROWS + 1]
                model = Predictor(confounders[rows], decisions.action[rows], actions, ACTION_PENALTY)
            else:
                rows = rows[:: len(rows) // MOST_VALUED_ROWS + 1]
                model = survival_model(confounders[rows], decisions.survived[rows], decisions.patient[rows])
            return model(confounders, np.flatnonzero(fold == number)), model(others.confounders)

    own, other = (
        Nuisance(np.full((len(it), actions), 1 / actions), np.full(len(it), 0.5)) for it in (decisions, others)
    )
    tasks = [(number, for_action) for for_action in (True, False) for number in folds]
    # One thread for each fit gives the same numbers on any machine, and does not stall on a busy one.
    with threadpool_limits(1, "blas"):
        fits = dict(zip(tasks, map_ahead(fit, tasks), strict=True))
    for number in folds:
        own.propensity[fold == number], own.survival[fold == number] = (
            fits[number, True][0],
            fits[number, False][0][:, 1],
        )
    if folds:
        other.propensity[:] = np.mean([fits[number, True][1] for number in folds], axis=0)
        other.survival[:] = np.mean([fits[number, False][1][:, 1] for number in folds], axis=0)
    return own, other


def survival_model(features: Floats, survived: Floats, patient: Ints, *, trees: bool = True) -> Predictor:
    penalty = OUTCOME_PENALTY * len(survived) / len(np.unique(patient))
    return Predictor(features, survived.astype(np.int64), 2, penalty, trees=trees)
