"""From features and an outcome to a forest."""

from typing import NamedTuple

import numpy as np

from forkpoint.base.records import Floats, Ints
from forkpoint.base.threads import map_on
from forkpoint.relive.forests.splitting import MOST_RANKS, NO_RANK, Ranks, grow_trees
from forkpoint.relive.forests.trees import Singles, Trees, sided

TREES_AT_ONCE = 25
"""Whatever the number of threads, so that sums are added in one order."""


class Growth(NamedTuple):
    """Sizes count the different rows in a tree's bag, as scikit-learn's do."""

    trees: int
    features_per_split: int
    least_split: int = 2
    least_leaf: int = 1


class Grown(NamedTuple):
    trees: Trees
    out_of_bag: Floats
    """For each row. One that every tree saw has the whole forest's prediction."""
    importance: Floats
    """Each feature's share of the fall in squared error."""


def grow_forest(
    features: Floats, outcome: Floats, growth: Growth, random: np.random.Generator, threads: int = 1
) -> Grown:
    points = sided(features)
    ranks, edges, widths = _ranked(points[:, features.shape[1] :])
    centre = outcome.min() / 2 + outcome.max() / 2
    # A power of two changes no digit, and this one leaves room for the sum over a whole bag.
    unit = 2.0 ** max(int(np.frexp(outcome.max() - centre)[1]) + len(outcome).bit_length() - 62, -1000)
    whole_numbers = np.rint((outcome - centre) / unit).astype(np.int64)
    limits = growth.features_per_split, max(growth.least_split, 2 * growth.least_leaf), growth.least_leaf
    seeds = random.integers(2**64, size=growth.trees, dtype=np.uint64)
    batches = np.split(seeds, range(TREES_AT_ONCE, growth.trees, TREES_AT_ONCE))

    roots, splits, leaves, unseen, gains = [], [], [], np.zeros((2, len(outcome))), np.zeros(len(ranks))
    split_count = leaf_count = 0
    for grown in map_on(
        threads, lambda it: grow_trees(ranks, edges, widths, points, whole_numbers, it, limits), batches
    ):
        for links in (grown[0], grown[1][:, 2:]):
            links += np.where(links < 0, -leaf_count, split_count).astype(np.int32)
        roots.append(grown[0])
        splits.append(grown[1])
        leaves.append(centre + unit * grown[2])
        unseen, gains = unseen + grown[3], gains + grown[4]
        split_count, leaf_count = split_count + len(grown[1]), leaf_count + len(grown[2])
    trees = Trees(np.concatenate(roots), np.concatenate(splits), np.concatenate(leaves))
    out_of_bag = centre + unit * (unseen[0] / np.maximum(unseen[1], 1))
    out_of_bag[unseen[1] == 0] = trees.predict(features[unseen[1] == 0])
    return Grown(trees, out_of_bag, gains / (gains.sum() or 1))


def _ranked(values: Singles) -> tuple[Ranks, Singles, Ints]:
    """Each value's rank, the threshold after each rank, and each feature's number of ranks. Missing is infinite."""
    rows, width = values.shape
    ranks, edges = np.empty((width, rows), np.uint16), np.zeros((width, min(rows, MOST_RANKS)), np.float32)
    widths = np.empty(width, np.int64)
    for feature, column in enumerate(np.ascontiguousarray(values.T)):
        different, rank = np.unique(column, return_inverse=True)
        different = different[np.isfinite(different)]
        step = max(1, -(-len(different) // MOST_RANKS))
        ranks[feature] = np.where(rank < len(different), rank // step, NO_RANK)
        below, above = different[step - 1 : -1 : step], different[step::step]
        between = below / 2 + above / 2
        edges[feature, : len(above)] = np.where((below <= between) & (between < above), between, below)
        widths[feature] = len(above) + 1
    return ranks, edges, widths
