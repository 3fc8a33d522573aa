"""Finds the simulated ICU's best policy on recorded features. Run it after any change to the simulator.

    python scripts/fit_best_policy.py [PATIENTS]

Each round stops every patient at one random decision, tries all four actions there with the same luck, and follows the
last round's policy afterwards. A network learns what each action truly added. At the end, boosted trees on every
feature get one more such round, to show how much a different kind of policy could still gain.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from forkpoint.features.feature_sets import ACTIONS, spec_of
from forkpoint.truth.best_policy import Network
from forkpoint.truth.rollout import roll_out, true_value

TARGET = Path(__file__).parent.parent / "core/forkpoint/truth/best_policy.json"
FEATURES = [feature.name for feature in spec_of().features if not feature.for_scope]
INPUTS = tuple(name for name in FEATURES if "_measured_" not in name or name.startswith("lactate"))
ROUNDS = 6
ROUNDS_REMEMBERED = 3
STOPPING_CHANCE = 0.2
FIRST_SEED = 1_000_000
"""Far from the seeds that anyone learns from."""


def defer(rows):
    return np.full(len(rows), None)


def deviate(policy, patients, seed, action):
    """The row at which each patient was given `action`, and their chances of survival."""
    wait, stopped = np.random.default_rng(seed).geometric(STOPPING_CHANCE, patients), []

    def deviating(rows):
        patient = rows["subject_id"].to_numpy()
        wait[patient] -= 1
        stopped.append(rows[wait[patient] == 0])
        return np.where(wait[patient] == 0, action, policy(rows).astype(object))

    with threadpool_limits(1):
        survived = roll_out(deviating, patients, seed)[1]
    return pd.concat(stopped), survived


def advantages(policy, patients, seed):
    with ProcessPoolExecutor() as pool:
        runs = list(pool.map(partial(deviate, policy, patients, seed), ACTIONS))
    rows = runs[0][0]
    survived = np.column_stack([survived for _, survived in runs])[rows["subject_id"]]
    return rows, 100 * (survived - survived.mean(axis=1, keepdims=True))


def fit_network(rows, added):
    values = rows[list(INPUTS)]
    centres, scales = values.mean().fillna(0).round(4), values.std().round(4).where(lambda s: s > 0, 1)
    shape = Network(inputs=INPUTS, centres=tuple(centres), scales=tuple(scales), layers=())
    model = MLPRegressor(hidden_layer_sizes=(32, 16), alpha=0.03, batch_size=512, early_stopping=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(shape.standardised(rows), added)
    layers = [np.vstack(layer).round(4).tolist() for layer in zip(model.coefs_, model.intercepts_, strict=True)]
    return Network.model_validate(shape.model_dump() | {"layers": layers})


def report(name, policy, patients):
    value = true_value(policy, patients, FIRST_SEED - 1)
    print(
        f"{name}: {100 * value.gain:+.2f} points (error {100 * value.error:.2f}) on {value.clinicians:.3f}", flush=True
    )
    return value.gain


def main(patients):
    policy, seen, found = defer, [], []
    for number in range(ROUNDS):
        seen = [*seen[number == 1 :], advantages(policy, patients, FIRST_SEED + number)][-ROUNDS_REMEMBERED:]
        policy = fit_network(pd.concat([rows for rows, _ in seen]), np.vstack([added for _, added in seen]))
        found.append((report(f"round {number + 1}", policy, patients // 3), number, policy))
    best = max(found)[2]
    TARGET.write_text(best.model_dump_json() + "\n")

    rows, added = advantages(best, 2 * patients, FIRST_SEED + ROUNDS)
    trees = [HistGradientBoostingRegressor(max_iter=300, random_state=0).fit(rows[FEATURES], one) for one in added.T]

    def boosted(rows):
        return np.array(ACTIONS)[np.argmax([tree.predict(rows[FEATURES]) for tree in trees], axis=0)]

    report("boosted trees, one round later", boosted, patients // 3)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 80_000)
