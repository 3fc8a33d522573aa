"""A second confounded problem with a known truth, built unlike the ICU: a simulated outpatient clinic.

Each patient has up to five visits, with three choices at each. Doctors treat the severe and the frail, by rules with
steps and an interaction. A tablet helps those with a high marker, which doctors ignore, and harms the rest. An infusion
helps the severe if their kidneys are sound, and harms the rest. Treatment changes only the chance of dying before the
next visit and leaves no trace in any feature, so the best policy is exact: at each visit, the lowest hazard.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from forkpoint.base.records import Floats
from forkpoint.truth.rollout import COHORT_SEEDS, Policy, TrueValue, coded_actions, paired_value

ACTIONS = ("watch", "tablet", "infusion")
VISITS = 5
UNRELATED = 5
UNMEASURED_KIDNEYS = 0.15


def simulate_clinic(patients: int, seed: int = 0, *, effects: bool = True) -> pd.DataFrame:
    """A decision table."""
    random = np.random.default_rng(seed)
    visits = _visits(patients, random)
    action = (random.random((len(visits), 1)) > _choices(visits).cumsum(axis=1)[:, :-1]).sum(axis=1)
    dies = (random.random(len(visits)) < _hazards(visits, effects)[np.arange(len(visits)), action]).reshape(-1, VISITS)
    followup = np.repeat(np.where(dies.any(axis=1), dies.argmax(axis=1) + 1, VISITS), VISITS)
    table = visits.assign(action=np.array(ACTIONS)[action], died=np.repeat(dies.any(axis=1), VISITS), followup=followup)
    return table[table["time"] < followup].reset_index(drop=True)


def clinic_value(policy: Policy, patients: int = 50_000, seed: int = 0, *, effects: bool = True) -> TrueValue:
    visits = _visits(patients, np.random.default_rng(seed + COHORT_SEEDS))
    hazards, action = _hazards(visits, effects), coded_actions(policy(visits), len(visits), ACTIONS, ACTIONS)
    usual = (_choices(visits) * hazards).sum(axis=1)
    chosen = np.where(action < 0, usual, hazards[np.arange(len(visits)), action])
    survived, usually = ((1 - hazard).reshape(-1, VISITS).prod(axis=1) for hazard in (chosen, usual))
    return paired_value(np.ones(patients), survived, usually)


def best_clinic_policy(rows: pd.DataFrame) -> pd.Series:
    return pd.Series(np.array(ACTIONS)[_hazards(rows, effects=True).argmin(axis=1)])


def _visits(patients: int, random: np.random.Generator) -> pd.DataFrame:
    """As if nobody died."""

    def drifting(lasting: float) -> Floats:
        own, each = random.normal(size=(patients, 1)), random.normal(size=(patients, VISITS))
        return np.asarray((np.sqrt(lasting) * own + np.sqrt(1 - lasting) * each).ravel())

    age = drifting(1)
    kidneys = (75 - 8 * age + 18 * drifting(0.9)).round()
    columns = {
        "subject_id": np.repeat(np.arange(patients), VISITS),
        "time": np.tile(np.arange(VISITS), patients),
        "age": (68 + 11 * age).round(),
        "severity": (5 + 2 * drifting(0.6)).round(1),
        "frail": 1.0 * (age + drifting(1) > 1),
        "marker": np.exp(0.5 * drifting(0.8)).round(2),
        "kidneys": np.where(random.random(len(age)) < UNMEASURED_KIDNEYS, np.nan, kidneys),
        **{f"unrelated_{number}": drifting(0.5).round(2) for number in range(UNRELATED)},
    }
    return pd.DataFrame(columns)


def _choices(visits: pd.DataFrame) -> Floats:
    severity, frail = (visits["severity"].to_numpy() - 5) / 2, visits["frail"].to_numpy()
    tablet = -0.9 + 0.6 * severity + 0.5 * frail
    infusion = -2.2 + 0.7 * severity + 1.0 * (severity > 0.5) + 0.6 * severity * frail
    return np.asarray(softmax(np.column_stack([0 * severity, tablet, infusion]), axis=1))


def _hazards(visits: pd.DataFrame, effects: bool) -> Floats:
    severity, frail = (visits["severity"].to_numpy() - 5) / 2, visits["frail"].to_numpy()
    risk = (
        -3.55
        + 0.6 * severity
        + 0.15 * severity**2
        + 0.4 * frail * (1 + (severity > 0))
        + 0.02 * (visits["age"].to_numpy() - 68)
    )
    tablet = np.where(visits["marker"] > 1.1, -0.9, 0.4)
    infusion = np.where((severity > 0.5) & ~(visits["kidneys"] < 60), -0.7, 0.5)
    return np.asarray(expit(risk[:, None] + effects * np.column_stack([0 * risk, tablet, infusion])))
