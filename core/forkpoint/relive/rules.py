"""What a learned regime does at one decision."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.relive.q_models import Predictor, chances_of

TIE = 1e-9
"""As a share of the best value."""
FAMILIAR_MARGIN = 0.1
REASONS = (
    "",
    "too few such patients had another arm to compare",
    "a value or an earlier decision is unlike any seen in training",
    "not at a decision time",
)

OFF_SCHEDULE = 3


class Verdicts(NamedTuple):
    q_values: Floats
    """(rows, arms), and NaN for an arm that too few patients had."""
    arm: Ints
    """-1 where the regime defers."""
    reason: Ints
    """Why it does, as a position in `REASONS`."""


class Rule(NamedTuple):
    q_models: tuple[Predictor | None, ...]
    """For each arm that enough patients had."""
    propensities: tuple[Predictor, ...] = ()
    least_propensity: float = 0
    familiar: Floats | None = None
    """(3, features): the least value, the greatest, and whether it may be missing."""
    boundaries: tuple[Predictor, ...] = ()
    """A second estimate of each arm's propensity. The lower counts."""

    def __call__(self, features: Floats) -> Verdicts:
        nothing = np.full(len(features), np.nan)
        q_values = np.column_stack(
            [nothing if it is None or not len(features) else it.predict(features) for it in self.q_models]
        )
        chances = None
        if self.propensities:
            chances = chances_of(np.column_stack([model.predict(features) for model in self.propensities]))
            chances = bounded(chances, self.boundaries, features)
        arm, odd = best_arms(q_values, chances, self.least_propensity), self._is_odd(features)
        return Verdicts(q_values, np.where(odd, -1, arm), np.where(odd, 2, 1 * (arm < 0)))

    def _is_odd(self, features: Floats) -> Flags:
        if self.familiar is None:
            return np.zeros(len(features), bool)
        low, high, may_lack = self.familiar
        return np.asarray(((features < low) | (features > high) | (np.isnan(features) & (may_lack == 0))).any(axis=1))


def bounded(chances: Floats, boundaries: Sequence[Predictor], features: Floats) -> Floats:
    return np.asarray(np.minimum(chances, np.column_stack([model.predict(features) for model in boundaries])))


def best_arms(q_values: Floats, chances: Floats | None, least_propensity: float) -> Ints:
    """Among a row's options, if it has two. A tie goes to the first."""
    options = ~np.isnan(q_values) & (True if chances is None else chances >= least_propensity)
    values = np.where(options, q_values, -np.inf)
    best = values.max(axis=1, keepdims=True)
    return np.where(options.sum(axis=1) >= 2, (values >= best - TIE * np.abs(best)).argmax(axis=1), -1)


def familiar_ranges(features: Floats) -> Floats:
    """Widened by a tenth and rounded outwards, so that they show no patient's value."""
    low, high = (np.nan_to_num(extreme.reduce(features, initial=np.nan)) for extreme in (np.fmin, np.fmax))
    margin = FAMILIAR_MARGIN * np.where(high > low, high - low, np.maximum(np.abs(high), 1))
    step = 10 ** np.floor(np.log10(margin))
    return np.array(
        [np.floor((low - margin) / step) * step, np.ceil((high + margin) / step) * step, np.isnan(features).any(axis=0)]
    )
