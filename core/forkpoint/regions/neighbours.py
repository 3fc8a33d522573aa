"""Exact counts of neighbouring stays, by action.

Points are put in k-d order and cut into blocks, each stored by column with its bounding box. A row skips every block
whose box is out of reach, and measures its distance to a whole block at once.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike

from forkpoint.base.compiled import compiled
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats, Ints

BLOCK = 64
BLOCKS_PER_TASK = 32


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
    if actions.dtype.kind not in "iu" or (actions < 0).any():
        actions = np.unique(actions, return_inverse=True)[1]
    counts = np.zeros((len(points), int(actions.max()) + 1 if len(points) else 0), np.int64)
    if not len(points):
        return counts
    order = _kd_order(points)
    # The loop takes four features at a time.
    points = np.pad(points, [(0, 0), (0, -points.shape[1] % 4)])
    padded = np.concatenate([order, np.repeat(order[-1], -len(order) % BLOCK)])
    blocks = np.ascontiguousarray(points[padded].reshape(-1, BLOCK, points.shape[1]).transpose(0, 2, 1))
    low, high = np.ascontiguousarray(blocks.min(axis=2).T), np.ascontiguousarray(blocks.max(axis=2).T)
    stay = np.unique(stays, return_inverse=True)[1][padded].astype(np.int64)
    action = actions[padded].astype(np.int64)

    def count_from(first: int) -> None:
        rows = order[first : first + BLOCK * BLOCKS_PER_TASK]
        found = np.zeros((len(rows), counts.shape[1]), np.int64)
        _count(blocks, low, high, action, stay, float(radius) ** 2, first, found)
        counts[rows] = found

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(count_from, range(0, len(points), BLOCK * BLOCKS_PER_TASK)))
    return counts


def _kd_order(points: Floats) -> Ints:
    """Halve along the most spread-out feature, at a block boundary, until each part is one block."""
    order = np.arange(len(points))
    parts = [(0, len(points))]
    while parts:
        start, end = parts.pop()
        if end - start > BLOCK:
            rows = order[start:end]
            axis = points[rows[:: max(1, len(rows) // 256)]].var(axis=0).argmax()
            half = -(-len(rows) // BLOCK) // 2 * BLOCK
            order[start:end] = rows[np.argpartition(points[rows, axis], half)]
            parts += [(start, start + half), (start + half, end)]
    return order


@compiled
def _count(
    blocks: Floats, low: Floats, high: Floats, action: Ints, stay: Ints, reach: float, first: int, found: Ints
) -> None:
    """Fill `found` for the rows from `first`. `counted[stay, action]` is the last row that counted that pair.

    Padding repeats a real row, so it adds no pair. A box's distance is summed in the same order as a point's, so
    rounding can never put a box out of reach while a point in it is within.
    """
    block_count, width, _ = blocks.shape
    actions = found.shape[1]
    counted = np.full((stay.max() + 1) * actions, -1, np.int32)
    pair, action_of = (stay * actions + action).astype(np.uint32), (np.arange(len(counted)) % actions).astype(np.uint32)
    near = np.empty(len(pair) + 1, np.uint32)
    gap, distance, point = np.empty(block_count), np.empty(BLOCK), np.empty(width)
    flat = blocks.reshape(-1)
    for row in range(len(found)):
        block, lane = divmod(first + row, BLOCK)
        for own in range(actions):
            counted[stay[first + row] * actions + own] = row
        point[:] = blocks[block, :, lane]
        gap[:] = 0.0
        near_count = 0
        for axis in range(width):
            x = point[axis]
            for other in range(block_count):
                outside = max(low[axis, other] - x, x - high[axis, other], 0.0)
                gap[other] += outside * outside
        for other in range(block_count):
            if gap[other] > reach:
                continue
            values = flat[other * width * BLOCK : (other + 1) * width * BLOCK]
            for place in range(BLOCK):
                distance[place] = 0.0
            for axis in range(0, width, 4):
                x0, x1, x2, x3 = point[axis], point[axis + 1], point[axis + 2], point[axis + 3]
                part = values[axis * BLOCK : (axis + 4) * BLOCK]
                for place in range(BLOCK):
                    d0, d1 = part[place] - x0, part[BLOCK + place] - x1
                    d2, d3 = part[2 * BLOCK + place] - x2, part[3 * BLOCK + place] - x3
                    distance[place] = distance[place] + d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
            any_near = False
            for place in range(BLOCK):
                any_near |= distance[place] <= reach
            if any_near:
                # Nearness is too random to branch on, so every row is written and only a near one is kept.
                for place in range(BLOCK):
                    near[near_count] = pair[other * BLOCK + place]
                    near_count += distance[place] <= reach
        for position in range(near_count):
            found[row, action_of[near[position]]] += counted[near[position]] != row
            counted[near[position]] = row
