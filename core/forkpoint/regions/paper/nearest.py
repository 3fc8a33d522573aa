"""Each point's few nearest rows, exactly. In twenty dimensions a k-d tree looks at most rows, and far more slowly."""

import numpy as np
from numpy.typing import NDArray

from forkpoint.base.compiled import compiled
from forkpoint.base.lanes import LANES, lanes_within, lowest_lane
from forkpoint.base.records import Floats, Ints
from forkpoint.regions.neighbours import ROUNDING, Blocks, NeighbourIndex, in_parts


def nearest(index: NeighbourIndex, points: Floats, count: int) -> Ints:
    """(points, count), nearest first. The index must have that many rows."""
    found = np.zeros((len(points), count), np.int64)

    def search(rows: Ints) -> None:
        found[rows] = _nearest(
            index.blocks, len(index.order), points[rows], index.rough(points[rows]), index.scale, count
        )

    in_parts(search, points)
    return index.order[found]


@compiled
def _nearest(blocks: Blocks, total: int, exact: Floats, rough: NDArray[np.float32], scale: float, count: int) -> Ints:
    """Positions among the blocks' `total` rows. A tie goes to the earlier, so the order of search changes nothing.

    No point beyond a row's `limit`, in single precision, can be nearer than the last of its `best`.
    """
    width = blocks.rough.shape[1]
    found, best = np.zeros((len(exact), count), np.int64), np.full((len(exact), count), np.inf)
    limit = np.full(len(exact), np.inf, np.float32)
    for first in range(0, len(exact), LANES):
        # A tile's rows are close together, so the blocks near its first soon bring every limit down.
        for block in np.argsort((((blocks.low + blocks.high) / 2 - rough[first]) ** 2).sum(axis=1)):
            for row in range(first, min(first + LANES, len(exact))):
                possible = lanes_within(blocks.rough[block], rough[row], limit[row], limit[row])[1]
                while possible:
                    point, distance = block * LANES + np.int64(lowest_lane(possible)), 0.0
                    possible &= possible - np.uint64(1)
                    for axis in range(width):
                        distance += (blocks.exact[point, axis] - exact[row, axis]) ** 2
                    place = count if point < total else -1
                    while place > 0 and (distance, point) < (best[row, place - 1], found[row, place - 1]):
                        place -= 1
                    if 0 <= place < count:
                        for later in range(count - 1, place, -1):
                            best[row, later], found[row, later] = best[row, later - 1], found[row, later - 1]
                        best[row, place], found[row, place] = distance, point
                        reach, length = np.sqrt(best[row, -1]) / scale, np.sqrt((rough[row] * rough[row]).sum())
                        limit[row] = (reach + ROUNDING * (3 * length + (width + 8) * reach) + 1e-17) ** 2
    return found
