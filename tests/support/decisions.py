"""Small sets of decisions, and the toy ward's true propensities."""

import numpy as np
import pandas as pd
from scipy.special import expit

from forkpoint.features import DecisionTable
from forkpoint.features.decisions import Decisions
from forkpoint.regions.nuisance import Nuisance


def decisions_of(frame):
    return Decisions.of(DecisionTable.of(frame), None)


def stays(*paths):
    """Each path is whether the patient died, then an action and a MAP for each step."""
    rows = [
        (s, t, action, died, 9, value)
        for s, (died, *steps) in enumerate(paths)
        for t, (action, value) in enumerate(steps)
    ]
    return decisions_of(pd.DataFrame(rows, columns=["subject_id", "time", "action", "died", "followup", "map"]))


def true_propensity(decisions):
    drug = np.where(decisions.column("marker") > -0.5, expit(0.9 * decisions.column("severity") - 0.4), 1e-9)
    return np.column_stack([drug, 1 - drug])


def known(decisions, survival=0.5):
    """The true propensities, and a useless model of survival."""
    return Nuisance(true_propensity(decisions), np.full(len(decisions), survival))
