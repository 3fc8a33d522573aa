"""The ways in which a Q-model is fitted."""

import math
from functools import partial

import numpy as np
from scipy.special import expit

from forkpoint.base.records import Floats
from forkpoint.relive.config import ReliveConfig
from forkpoint.relive.curves import fit_curve, telling_partner
from forkpoint.relive.forests.growing import Growth, grow_forest
from forkpoint.relive.q_models import Blend, Fit, Learner, Target, scales_of, terms

PAPER_TREES, PAPER_SPLIT = 250, 33
"""A node of 50 bootstrap draws has about 33 different rows."""
TREES, LEAF = 100, 15
SUPPORT_TREES = 50
MOST_LEAVES = 200
LEAST_ROWS = 10
HEADROOM = 1.02


def learner_of(config: ReliveConfig, threads: int = 1) -> Learner:
    if config.preset:
        return partial(fit_as_published, trees=config.trees or PAPER_TREES, threads=threads)
    return partial(fit_blend, trees=config.trees or TREES, threads=threads)


def fit_mean(features: Floats, target: Target) -> Fit:
    mean = float(target.outcome.mean())
    return Fit(Blend(mean), np.full(len(features), mean), np.zeros(features.shape[1]))


def has_nothing_to_find(features: Floats, target: Target) -> bool:
    marked = np.nan_to_num(features, nan=np.inf)
    return len(features) < LEAST_ROWS or not np.ptp(target.outcome) or bool((marked == marked[0]).all())


def fit_as_published(features: Floats, target: Target, random: np.random.Generator, *, trees: int, threads: int) -> Fit:
    growth = Growth(trees, math.ceil(features.shape[1] / 3), least_split=PAPER_SPLIT)
    return _fit_forest(features, target, growth, random, threads)


def fit_support(features: Floats, target: Target, random: np.random.Generator, *, threads: int) -> Fit:
    growth = Growth(
        SUPPORT_TREES, math.ceil(2 * features.shape[1] / 3), least_leaf=max(LEAF, 2 * len(features) // MOST_LEAVES)
    )
    return _fit_forest(features, target, growth, random, threads)


def _fit_forest(features: Floats, target: Target, growth: Growth, random: np.random.Generator, threads: int) -> Fit:
    if has_nothing_to_find(features, target):
        return fit_mean(features, target)
    grown = grow_forest(features, target.outcome, growth, random, threads)
    return Fit(Blend(0, grown.trees), grown.out_of_bag, grown.importance)


def fit_blend(
    features: Floats, target: Target, random: np.random.Generator, *, trees: int = TREES, threads: int = 1
) -> Fit:
    """The curve finds what is spread over many features, and the forest the rest. Unseen error sets their shares."""
    if has_nothing_to_find(features, target):
        return fit_mean(features, target)
    (rows, width), outcome = features.shape, target.outcome
    centres, spreads = scales_of(features)
    is_flag = np.isfinite(spreads) & ((features == 0) | (features == 1)).all(axis=0)
    partner = telling_partner(terms(features, centres, spreads, None)[:, :width], is_flag, target)
    columns, scale = terms(features, centres, spreads, partner), HEADROOM * max(target.most, float(outcome.mean()))
    slopes, offset, score = fit_curve(columns, target, scale)

    growth = Growth(trees, math.ceil((width + 1) / 3), least_leaf=max(LEAF, rows // MOST_LEAVES))
    grown = grow_forest(np.column_stack([features, score]), outcome, growth, random, threads)
    curve = scale * expit(score)
    gap = grown.out_of_bag - curve
    share = float(np.clip(gap @ (outcome - curve) / (gap @ gap + 1e-300), 0, 1))

    linear = (slopes**2 * columns.var(axis=0)).reshape(-1, width).sum(axis=0)
    importance = share * grown.importance[:-1] + (1 - share + share * grown.importance[-1]) * linear / (
        linear.sum() or 1
    )
    line = np.vstack([centres, spreads, slopes.reshape(-1, width)])
    return Fit(
        Blend(scale, grown.trees if share else None, line, offset, partner, share), curve + share * gap, importance
    )
