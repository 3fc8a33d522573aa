"""Small decision tables whose regimes have known values."""

import itertools

import numpy as np
import pandas as pd
from scipy.special import expit


def two_coins(lifetime, copies=500):
    """Decisions at 0 and 1, every pair of actions equally often, and no censoring."""
    pairs = list(itertools.product((0, 1), repeat=2)) * copies
    rows = [(s, t, pair[t], 1, lifetime(*pair)) for s, pair in enumerate(pairs) for t in (0, 1)]
    return pd.DataFrame(rows, columns=["subject_id", "time", "action", "died", "followup"])


def one_decision(followup, died, action="a", **features):
    columns = {"subject_id": range(len(followup)), "time": 0, "action": action, "died": died, "followup": followup}
    return pd.DataFrame(columns | features)


def ward(patients, seed, effect=1.0, policy=None):
    """Three arms at times 0 and 2, with censoring. The sick get more treatment, and some leave before the second.

    `drug` helps if `marker` is positive and harms otherwise; `other` does nothing. `attrs` has the true mean value.
    """
    random = np.random.default_rng(seed)
    severity, lifetime, rows = random.normal(size=patients), np.full(patients, np.inf), []
    for time, length in ((0, 2), (2, np.inf)):
        marker, draw, has_left = (
            random.normal(size=patients),
            random.random(patients),
            random.random(patients) < time / 10,
        )
        chance = 0.1 + 0.6 * expit(2 * severity)
        action = pd.Series(np.select([draw < chance, draw < chance + 0.15], ["drug", "other"], "none"), dtype="str")
        rows.append(
            pd.DataFrame(
                {"subject_id": range(patients), "time": time, "action": action, "severity": severity, "marker": marker}
            )
        )
        if policy:
            so_far = pd.concat(rows, ignore_index=True)
            action = pd.Series(policy(so_far), so_far.index, "str")[-patients:].reset_index(drop=True).fillna(action)
        rows[-1]["action"] = action.mask(has_left)
        hazard = 0.12 * np.exp(0.8 * severity - effect * np.sign(marker) * (rows[-1]["action"] == "drug").to_numpy())
        wait = random.exponential(size=patients) / hazard
        lifetime = np.minimum(lifetime, np.where(wait < length, time + wait, np.inf))
    censored = random.uniform(0, 20, patients).clip(max=8)
    table = pd.concat(rows, ignore_index=True).assign(
        died=np.tile(1 * (lifetime <= censored), 2), followup=np.tile(np.minimum(lifetime, censored), 2)
    )
    table = table[table["time"] < table["followup"]].reset_index(drop=True)
    table.attrs["value"] = np.mean(lifetime.clip(max=8) + (lifetime.clip(max=8) - 2).clip(0))
    return table


def ward_value(policy=None, effect=1.0):
    return ward(60_000, 999, effect, policy).attrs["value"]
