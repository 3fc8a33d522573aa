"""Exact counts of neighbouring stays, by action.

Points are put in k-d order and cut into blocks, each stored by column in single precision with its bounding box. A row
skips every block whose box is out of reach, and measures its distance to a whole block at once. The few distances that
single precision cannot decide are measured again in double.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forkpoint.base.compiled import compiled
from forkpoint.base.errors import ForkpointError
from forkpoint.base.lanes import LANES, lanes_within, lowest_lane
from forkpoint.base.records import Floats, Ints
from forkpoint.base.threads import map_ahead

ROWS_PER_TASK = 32 * LANES
ROUNDING = 2.0**-23
NO_STAY = -1


def count_neighbours(points: ArrayLike, actions: ArrayLike, stays: ArrayLike, radius: float) -> Ints:
    """For each row and action, how many other stays took that action at a row within `radius`, its edge included.

    `points` is (rows, features). The result is (rows, actions). Whole-number actions from 0 index its columns;
    other labels take the columns in sorted order.
    """
    points, actions, stays = np.asarray(points, np.float64), np.asarray(actions), np.asarray(stays)
    if points.ndim != 2 or not points.shape[1] or not actions.shape == stays.shape == points.shape[:1]:
        raise ForkpointError("points must be (rows, features), with one action and one stay for each row")
    if not np.isfinite(points).all() or not radius >= 0:
        raise ForkpointError("points must be finite, and the radius must not be negative")
    if not len(points):
        return np.zeros((0, 0), np.int64)
    if actions.dtype.kind not in "iu" or (actions < 0).any():
        actions = np.unique(actions, return_inverse=True)[1]
    stays = np.unique(stays, return_inverse=True)[1]
    index = NeighbourIndex(points, actions, stays, int(actions.max()) + 1)
    return index.count(points, radius, stays, index.order)


class Blocks(NamedTuple):
    """The last block is filled up with repeats of a real row, which add no stay."""

    exact: Floats  # (rows, features)
    rough: NDArray[np.float32]  # (blocks, features, LANES)
    low: NDArray[np.float32]  # (blocks, features)
    high: NDArray[np.float32]
    pair: NDArray[np.uint32]  # by row: action * stays + stay
    stays: int


class NeighbourIndex:
    """`actions` and `stays` count from 0."""

    def __init__(self, points: Floats, actions: Ints, stays: Ints, width: int) -> None:
        self._centre, self._width = np.median(points[:: len(points) // 1000 + 1], axis=0), width
        self.scale = float(np.abs(points - self._centre).max()) or 1.0
        self.order = _kd_order(points)
        padded = np.append(self.order, np.repeat(self.order[-1], -len(points) % LANES))
        rough = np.ascontiguousarray(self.rough(points[padded]).reshape(-1, LANES, points.shape[1]).transpose(0, 2, 1))
        count = int(stays.max()) + 1
        pair = (actions.astype(np.int64) * count + stays)[padded].astype(np.uint32)
        self.blocks = Blocks(points[padded], rough, rough.min(axis=2), rough.max(axis=2), pair, count)

    def count(self, points: Floats, radius: float, own: Ints | None = None, order: Ints | None = None) -> Ints:
        """For any points. Each leaves out its `own` stay. `order` is their k-d order, if that is known."""
        own = np.full(len(points), NO_STAY) if own is None else own.astype(np.int64)
        counts, reach = np.zeros((len(points), self._width), np.int64), min(radius / self.scale, 1e15)

        def count_part(rows: Ints) -> None:
            rough, found = self.rough(points[rows]), np.zeros((len(rows), self._width), np.int64)
            # Rounding moves both points, and each term of the sum, by a part in ten million.
            slack = (
                ROUNDING * (2 * np.linalg.norm(rough.astype(np.float64), axis=1) + (points.shape[1] + 8) * reach)
                + 1e-17
            )
            inner, outer = np.where(reach > slack, (reach - slack) ** 2, -1), (reach + slack) ** 2
            limits = np.array([inner, outer], np.float32)
            _count(self.blocks, points[rows], rough, limits, float(radius) ** 2, own[rows], found)
            counts[rows] = found

        in_parts(count_part, points, order)
        return counts

    def rough(self, points: Floats) -> NDArray[np.float32]:
        return np.asarray(((points - self._centre) / self.scale).clip(-1e17, 1e17), np.float32)


def in_parts(work: Callable[[Ints], None], points: Floats, order: Ints | None = None) -> None:
    """For each part of the rows, in k-d order, on a few cores."""
    order = _kd_order(points) if order is None else order
    list(map_ahead(work, np.split(order, range(ROWS_PER_TASK, len(order), ROWS_PER_TASK))))


def _kd_order(points: Floats) -> Ints:
    """Halve along the most spread-out feature, at a block boundary, until each part is one block."""
    order = np.arange(len(points))
    parts = [(0, len(points))]
    while parts:
        start, end = parts.pop()
        if end - start > LANES:
            rows = order[start:end]
            axis = points[rows[:: max(1, len(rows) // 128)]].var(axis=0).argmax()
            half = -(-len(rows) // LANES) // 2 * LANES
            order[start:end] = rows[np.argpartition(points[rows, axis], half)]
            parts += [(start, start + half), (start + half, end)]
    return order


@compiled
def _count(
    blocks: Blocks,
    exact: Floats,
    rough: NDArray[np.float32],
    limits: NDArray[np.float32],
    reach: float,
    own: Ints,
    found: Ints,
) -> None:
    """Fill `found`, taking the rows a tile at a time so that each block is fetched once for the whole tile.

    A point within a row's first limit is surely near, and one beyond its second surely is not.
    """
    count, width, _ = blocks.rough.shape
    one, zero = np.uint64(1), np.float32(0)
    near, near_blocks = np.empty((LANES, count), np.uint64), np.empty((LANES, count), np.uint32)
    lengths, gaps = np.zeros(LANES, np.int64), np.empty(LANES, np.float32)
    tile = np.zeros((width, LANES), np.float32)
    seen = np.zeros(found.shape[1] * blocks.stays, np.uint8)
    pairs = np.empty(len(blocks.pair), np.uint32)
    for first in range(0, len(found), LANES):
        size = min(LANES, len(found) - first)
        tile[:, :size], lengths[:] = rough[first : first + size].T, 0
        low = np.array([tile[axis, :size].min() for axis in range(width)])
        high = np.array([tile[axis, :size].max() for axis in range(width)])
        farthest = limits[1, first : first + size].max()
        for block in range(count):
            between = zero
            for axis in range(width):
                between += max(blocks.low[block, axis] - high[axis], low[axis] - blocks.high[block, axis], zero) ** 2
            if between > farthest:
                continue
            gaps[:] = 0
            for axis in range(width):
                least, most = blocks.low[block, axis], blocks.high[block, axis]
                for lane in range(LANES):
                    outside = max(least - tile[axis, lane], tile[axis, lane] - most, zero)
                    gaps[lane] += outside * outside
            points = blocks.rough[block]
            for lane in range(size):
                row = first + lane
                if gaps[lane] <= limits[1, row]:
                    sure, possible = lanes_within(points, rough[row], limits[0, row], limits[1, row])
                    doubtful = possible & ~sure
                    while doubtful:
                        place, distance = lowest_lane(doubtful), 0.0
                        for axis in range(width):
                            distance += (blocks.exact[block * LANES + np.int64(place), axis] - exact[row, axis]) ** 2
                        sure |= np.uint64(distance <= reach) << place
                        doubtful &= doubtful - one
                    near[lane, lengths[lane]], near_blocks[lane, lengths[lane]] = sure, block
                    lengths[lane] += sure != 0

        for lane in range(size):
            row, listed = first + lane, np.uint64(0)
            for position in range(lengths[lane]):
                mask, start = near[lane, position], np.uint64(near_blocks[lane, position]) * np.uint64(LANES)
                while mask:
                    pairs[listed] = blocks.pair[start + lowest_lane(mask)]
                    listed, mask = listed + one, mask & (mask - one)
            _tally(pairs[:listed], own[row], blocks.stays, seen, found[row])


@compiled
def _tally(pairs: NDArray[np.uint32], own: int, stays: int, seen: NDArray[np.uint8], found: Ints) -> None:
    """Count the different pairs by action. `seen` is all 0 before and after."""
    for pair in pairs:
        seen[pair] = 1
    if own != NO_STAY:
        seen[own::stays] = 0
    if 64 * len(pairs) < len(seen):
        for pair in pairs:
            found[pair // np.uint32(stays)] += seen[pair]
            seen[pair] = 0
    else:
        for action in range(len(found)):
            marks, total = seen[action * stays : (action + 1) * stays], np.uint32(0)
            for stay in range(len(marks)):
                total = np.uint32(total + marks[stay])
            found[action] = total
        seen[:] = 0
