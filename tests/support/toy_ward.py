"""A confounded problem whose truth is known.

Each patient faces three decisions. Severity raises both the chance of the drug and the chance of death, so frequencies
make the drug look harmful. Clinicians never give it below a `marker` of -0.5. Each dose adds `effect` to survival.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

STEPS = 3


def toy_ward(patients, seed, effect, policy=None):
    random = np.random.default_rng(seed)
    subject = np.repeat(np.arange(patients), STEPS)
    severity = random.normal(size=patients)
    frame = pd.DataFrame(
        {
            "subject_id": subject,
            "time": np.tile(np.arange(STEPS), patients),
            "severity": severity[subject],
            "marker": random.normal(size=len(subject)),
            "noise": random.normal(size=len(subject)),
        }
    )
    chance = np.where(frame["marker"] > -0.5, expit(0.9 * frame["severity"] - 0.4), 0)
    frame["action"] = np.where(random.random(len(frame)) < chance, "drug", "wait")
    if policy:
        frame["action"] = policy(frame).fillna(frame["action"])
    doses = (frame["action"] == "drug").groupby(subject).sum().to_numpy()
    survival = 0.25 + 0.5 * expit(-2 * severity) + effect * doses
    frame["died"] = (random.random(patients) >= survival)[subject].astype(int)
    frame["followup"] = 10.0
    frame.attrs["survival"] = survival.mean()
    return frame


def true_survival(effect, policy=None):
    return toy_ward(100_000, 999, effect, policy).attrs["survival"]


def diffuse_ward(patients, seed, width, effect=0.0, bent=False):
    """One decision each. The sum of many features, none of which tells much alone, drives treatment and death."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(patients, width))).add_prefix("x")
    # Bent, a value is bad both when high and when low.
    risk = 1.2 * ((frame.abs() - 0.8) / 0.6 if bent else frame).sum(axis=1) / np.sqrt(width)
    treated = random.random(patients) < expit(risk)
    died = random.random(patients) < expit(risk - 1.2 - effect * treated)
    return frame.assign(subject_id=frame.index, time=0, action=np.where(treated, "drug", "wait"), died=died, followup=9)
