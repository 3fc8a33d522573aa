"""A fitted forest as plain arrays, and its predictions."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from forkpoint.base.compiled import compiled
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats
from forkpoint.base.threads import map_on

Singles: TypeAlias = NDArray[np.float32]
Links: TypeAlias = NDArray[np.int32]
LARGEST = float(np.finfo(np.float32).max)
ROWS_AT_ONCE = 2048


class Trees(NamedTuple):
    """A link is a position in `splits`, or if negative the complement of a position in `leaves`."""

    roots: Links
    splits: Links
    """(splits, 4): a column of `sided`, a threshold's float32 bits, the link for values up to it, and the other."""
    leaves: Floats

    def predict(self, features: Floats, threads: int = 1) -> Floats:
        def total(first: int) -> Floats:
            return _total(*self, sided(features[first : first + ROWS_AT_ONCE]))

        totals = map_on(threads, total, range(0, len(features), ROWS_AT_ONCE))
        return np.concatenate([np.zeros(0), *totals]) / len(self.roots)

    def check(self, width: int) -> None:
        """The compiled loops check no bounds, so stored trees are checked here."""
        roots, splits, leaves = self
        if not (
            (splits.shape[1:], roots.ndim, leaves.ndim) == ((4,), 1, 1)
            and len(roots)
            and all(((-len(leaves) <= links) & (links < len(splits))).all() for links in (roots, splits[:, 2:]))
            and ((splits[:, 0] >= 0) & (splits[:, 0] < 2 * width)).all()
            and ((splits[:, 2:] < 0) | (splits[:, 2:] > np.arange(len(splits))[:, None])).all()
        ):
            raise ForkpointError(f"these arrays are not a forest of {width} features")


def sided(features: Floats) -> Singles:
    """Each feature twice: with a missing value below every other, and then with it above."""
    values = np.clip(features, -LARGEST / 2, LARGEST / 2).astype(np.float32)
    return np.ascontiguousarray(np.hstack([np.fmax(values, -np.inf), np.fmin(values, np.inf)]))


@compiled
def descend(root: int, splits: Links, points: Singles, walking: Links, count: int, reached: Links) -> None:
    """Take the rows in `walking[:count]` to their leaves, whose links go in `reached`.

    Every row takes one step before any takes the next, with no branch, so that the processor overlaps their loads.
    """
    nodes, thresholds, cells = splits.ravel(), splits.ravel().view(np.float32), points.ravel()
    width = uint64(points.shape[1])
    for place in range(count):
        reached[uint64(walking[place])] = root
    left = uint64(count if root >= 0 else 0)
    while left:
        kept = uint64(0)
        for place in range(left):
            row = uint64(walking[place])
            node = uint64(4) * uint64(reached[row])
            is_above = cells[row * width + uint64(nodes[node])] > thresholds[node + uint64(1)]
            link = nodes[node + uint64(2) + uint64(is_above)]
            reached[row], walking[kept] = link, row
            kept += uint64(link >= 0)
        left = kept


@compiled
def _total(roots: Links, splits: Links, leaves: Floats, points: Singles) -> Floats:
    rows = len(points)
    totals, walking, reached = np.zeros(rows), np.empty(rows, np.int32), np.empty(rows, np.int32)
    for root in roots:
        for row in range(rows):
            walking[row] = row
        descend(root, splits, points, walking, rows, reached)
        for row in range(rows):
            totals[row] += leaves[uint64(~reached[row])]
    return totals
