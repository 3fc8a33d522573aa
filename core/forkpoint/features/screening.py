"""Refuses features of a user's table that identify a patient or give the outcome away."""

import re

import numpy as np
import pandas as pd

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats
from forkpoint.features.decisions import Decisions, distinct
from forkpoint.features.table import DecisionTable

IDENTIFIER_NAME = re.compile(
    r"(.*_)?(id|mrn|uid|uuid)|index|row_?(number|num)?|unnamed.*|.*(stay|patient|subject|hadm)id"
)
LEAST_PATIENTS = 100
"""Among fewer, an honest whole-number feature could differ for everyone."""
LEAST_OF_EACH_OUTCOME = 10
TELLING = 0.99


def screened_decisions(
    table: DecisionTable, features: tuple[str, ...] | None, labels: tuple[str, ...] = ()
) -> Decisions:
    decisions = Decisions.of(table, features, labels)
    followup, time = table.matrix(["followup", "time"], decisions.row).T
    for name, values in zip(decisions.names + decisions.level_columns, decisions.confounders.T, strict=True):
        if table.spec and name in table.spec.names:
            continue
        if name in decisions.names and (IDENTIFIER_NAME.fullmatch(name) or _numbers_patients(values, decisions)):
            fault = "is an identifier"
        elif (
            _tells_death(values, decisions)
            or _marks_death(values, decisions)
            or _tells_followup(values, followup, time)
        ):
            fault = "gives the outcome away"
        else:
            continue
        raise ForkpointError(f"the column {name} {fault}; remove it, or list the features to use in the config")
    return decisions


def _numbers_patients(values: Floats, decisions: Decisions) -> bool:
    """Whole numbers that differ for every row, or that are fixed for a stay and shared with no other patient."""
    if decisions.patients < LEAST_PATIENTS or not (values % 1 == 0).all():
        return False
    different = len(np.unique(values))
    fixed = not np.diff(values)[np.diff(decisions.stay) == 0].any()
    return different == len(values) or (fixed and different in (decisions.patients, distinct(decisions.stay)))


def _tells_death(values: Floats, decisions: Decisions) -> bool:
    """Whether the value, or its being there at all, separates the outcomes almost perfectly."""
    died = decisions.survived == 0
    for score in (values, np.isnan(values).astype(float)):
        dead, alive = died & ~np.isnan(score), ~died & ~np.isnan(score)
        if min(distinct(decisions.patient[dead]), distinct(decisions.patient[alive])) >= LEAST_OF_EACH_OUTCOME:
            mean_rank = pd.Series(np.concatenate([score[dead], score[alive]])).rank().to_numpy()[: dead.sum()].mean()
            auc = (mean_rank - (dead.sum() + 1) / 2) / alive.sum()
            if max(auc, 1 - auc) >= TELLING:
                return True
    return False


def _marks_death(values: Floats, decisions: Decisions) -> bool:
    """A yes-or-no that only the dead have, such as one of several spellings of "expired"."""
    marked = values == 1
    if not (marked | (values == 0)).all() or distinct(decisions.patient[marked]) < 2 * LEAST_OF_EACH_OUTCOME:
        return False
    return bool(decisions.survived.mean() > 0.25 and not decisions.survived[marked].any())


def _tells_followup(values: Floats, followup: Floats, time: Floats) -> bool:
    """Whether it is the length of follow-up, or the time left of it, in any unit."""
    both = ~np.isnan(values + followup)
    values, followup, time = values[both], followup[both], time[both]
    if len(np.unique(followup)) < LEAST_OF_EACH_OUTCOME or np.ptp(values) == 0:
        return False
    return any(
        np.ptp(span) > 0 and abs(np.corrcoef(values, span)[0, 1]) > 0.999 for span in (followup, followup - time)
    )
