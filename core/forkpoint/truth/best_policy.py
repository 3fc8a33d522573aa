"""The best policy on the hypotension study's features.

The simulator's state is hidden, so the optimum has no closed form. `scripts/fit_best_policy.py` finds it by policy
iteration on true counterfactuals, which no learner from records can have, and stores it as a small network.
"""

from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats, Record
from forkpoint.features.feature_sets import ACTIONS

FARTHEST = 5.0
"""In standard deviations."""


class Network(Record):
    """A policy that takes the action with the highest score."""

    inputs: tuple[str, ...]
    centres: tuple[float, ...]
    scales: tuple[float, ...]
    layers: tuple[tuple[tuple[float, ...], ...], ...]
    """Each has a row of weights for each of its inputs, and then a row of offsets."""

    def __call__(self, rows: pd.DataFrame) -> NDArray[np.str_]:
        signal = self.standardised(rows)
        for depth, layer in enumerate(map(np.array, self.layers)):
            signal = (signal.clip(0) if depth else signal) @ layer[:-1] + layer[-1]
        return np.asarray(np.array(ACTIONS)[signal.argmax(axis=1)])

    def standardised(self, rows: pd.DataFrame) -> Floats:
        if missing := [name for name in self.inputs if name not in rows]:
            raise ForkpointError(f"the best policy is for the hypotension study, and needs its feature {missing[0]}")
        scaled = (rows[list(self.inputs)].to_numpy(np.float64) - self.centres) / self.scales
        return np.asarray(np.nan_to_num(scaled).clip(-FARTHEST, FARTHEST))


@cache
def best_policy() -> Network:
    return Network.model_validate_json((files(__package__) / "best_policy.json").read_bytes())
