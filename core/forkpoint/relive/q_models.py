"""Fitted regressions, which are data and nothing else, and the interface that any other must meet."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy.special import expit

from forkpoint.base.records import Flags, Floats
from forkpoint.relive.forests.trees import Trees

FARTHEST = 4.0
"""In standard deviations."""


class Predictor(Protocol):
    def predict(self, features: Floats) -> Floats: ...


class Fit(NamedTuple):
    model: Predictor
    unseen: Floats
    """For each training row, the prediction of a model that did not see it."""
    importance: Floats
    """Each feature's share."""


class Target(NamedTuple):
    outcome: Floats
    most: float
    """That its mean can be."""
    followed: Floats | None = None
    died: Flags | None = None
    """Both up to the next decision. They say nothing of the outcome's level, but show which way risk lies."""


Learner: TypeAlias = Callable[[Floats, Target, np.random.Generator], Fit]


class Blend(NamedTuple):
    """A weighted mean of a logistic curve along a linear score, and a forest that sees that score too.

    With no `line` it is the forest alone, and with no `trees` either it is the constant `scale`.
    """

    scale: float
    trees: Trees | None = None
    line: Floats | None = None
    """A column for each feature: its centre, its spread, and the slope of each of its `terms`."""
    offset: float = 0
    partner: int | None = None
    forest_share: float = 1

    def predict(self, features: Floats) -> Floats:
        if self.line is None:
            return np.full(len(features), self.scale) if self.trees is None else self.trees.predict(features)
        columns = terms(features, self.line[0], self.line[1], self.partner)
        score = self.offset + np.einsum("rf,f->r", columns, self.line[2:].ravel())
        curve = self.scale * expit(score)
        if self.trees is None:
            return np.asarray(curve)
        return np.asarray(curve + self.forest_share * (self.trees.predict(np.column_stack([features, score])) - curve))


def scales_of(features: Floats) -> tuple[Floats, Floats]:
    """Each feature's centre and spread. One that never varies is infinitely spread, so that it counts for nothing."""
    varies = np.fmax.reduce(features) > np.fmin.reduce(features)
    centres, spreads = np.zeros(len(varies)), np.full(len(varies), np.inf)
    centres[varies], spreads[varies] = np.nanmean(features[:, varies], axis=0), np.nanstd(features[:, varies], axis=0)
    return centres, spreads


def terms(features: Floats, centres: Floats, spreads: Floats, partner: int | None) -> Floats:
    """Each feature standardised, or 0 if missing; whether each is missing; and each times the `partner` feature."""
    scaled, missing = ((features - centres) / spreads).clip(-FARTHEST, FARTHEST), np.isnan(features)
    scaled[missing] = 0
    return np.hstack([scaled, missing, *([] if partner is None else [scaled * scaled[:, [partner]]])])


def chances_of(others: Floats) -> Floats:
    """Every arm's propensity, from estimates for all but the first."""
    chances = np.column_stack([1 - others.sum(axis=1), others]).clip(0, 1)
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))
