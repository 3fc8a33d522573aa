"""The compiled loops that grow trees.

A feature is held as ranks. At each node, the range of ranks that can still reach it is cut into 63 bins, so bins get
finer as a tree narrows a feature down. They are finest at the ends, where an exact search often cuts, to isolate a tail
or to spend a useless feature harmlessly. Bin 63 is for a missing value. A row in the bag is a pair of integers, whose
sums are exact: its outcome times its draws, and its draws plus ONE_ROW.
"""

from typing import TypeAlias

import numpy as np
from numba import float64, int64, uint64
from numpy.typing import NDArray

from forkpoint.base.compiled import compiled, inlined
from forkpoint.base.lanes import add_pair, lowest_lane
from forkpoint.base.records import Floats, Ints
from forkpoint.relive.forests.trees import LARGEST, Links, Singles, descend

Ranks: TypeAlias = NDArray[np.uint16]
MOST_RANKS, NO_RANK = 1 << 15, (1 << 16) - 1
MISSING = 63
POSITIONS = 16 * MISSING
"""A range of ranks is first scaled to this many."""
_ENDS = np.array([0, 1, 2, 3, 5, 8, 12, 17, 24, 33, 45, 60])
_TAPERED = np.concatenate([_ENDS[:-1], np.linspace(60, POSITIONS - 60, MISSING - 21), POSITIONS - _ENDS[-2::-1]])
FIRST_POSITIONS = np.array([np.arange(0, POSITIONS + 1, 16), _TAPERED], np.int64)
"""Of each bin: for a range of at most 63 ranks, which then have a bin each, and for a wider one."""
BIN_AT = np.concatenate([np.searchsorted(it, np.arange(POSITIONS + 1), "right") - 1 for it in FIRST_POSITIONS]).astype(
    np.uint8
)
ONE_ROW = 1 << 32
DRAWS = ONE_ROW - 1
PLACES = 64
"""For nodes that wait. The smaller child goes first, so fewer than log2(rows) ever do."""


@inlined
def _below(state: NDArray[np.uint64], limit: int) -> int:
    """A random whole number, from the high bits of a linear congruential generator."""
    state[0] = state[0] * uint64(6364136223846793005) + uint64(1442695040888963407)
    return int(((state[0] >> uint64(32)) * uint64(limit)) >> uint64(32))


@inlined
def _merit(total: int, size: int, mean: float, whole: int, least_leaf: int, place: int) -> int:
    """Of a left side with these sums: the bits of its gain, which order as the gain does, ending in `place`."""
    draws = float64(size & DRAWS)
    gap = total - mean * draws
    gain = gap * gap / (draws * float64((whole - size) & DRAWS))
    is_allowed = min(size, whole - size) >= least_leaf * ONE_ROW
    return int(((np.float64(gain).view(np.int64) & ~127) | place) & -int64(is_allowed))


@inlined
def _first_rank(place: int, low: int, width: int) -> int:
    scale = (POSITIONS << 16) // width
    return int(low + ((FIRST_POSITIONS[int64(width > MISSING), place] << 16) + scale - 1) // scale)


@compiled
def grow_trees(
    ranks: Ranks,
    edges: Singles,
    widths: Ints,
    points: Singles,
    outcome: Ints,
    seeds: NDArray[np.uint64],
    limits: tuple[int, int, int],
) -> tuple[Links, Links, Floats, Floats, Floats]:
    """A tree for each seed. Also each row's sum and count of out-of-bag predictions, and each feature's gains.

    `limits` are the features to try at a split, and the least rows in a node that is split and in a leaf.
    """
    features, rows = ranks.shape
    most = len(seeds) * (rows // limits[2] + 1)
    roots, splits, leaves = np.empty(len(seeds), np.int32), np.empty((most, 4), np.int32), np.empty(most)
    out_of_bag, gains, used = np.zeros((2, rows)), np.zeros(features), np.zeros(2, np.int64)
    pairs, state = np.empty((rows, 2), np.int64), np.empty(1, np.uint64)
    draws, bag, spare = np.empty(rows, np.int32), np.empty(rows + 1, np.int32), np.empty(rows + 1, np.int32)
    for tree in range(len(seeds)):
        state[0], draws[:] = seeds[tree], 0
        for _ in range(rows):
            draws[uint64(_below(state, rows))] += 1
        count, total = 0, 0
        for row in range(rows):
            pairs[row, 0], pairs[row, 1], bag[uint64(count)] = outcome[row] * draws[row], draws[row] + ONE_ROW, row
            count, total = count + (draws[row] > 0), total + pairs[row, 0]
        whole = total, rows + count * ONE_ROW
        roots[tree] = _grow(ranks, edges, widths, pairs, bag, spare, whole, state, limits, splits, leaves, used, gains)

        count = 0
        for row in range(rows):
            bag[uint64(count)] = spare[uint64(count)] = row
            count += draws[row] == 0
        descend(roots[tree], splits, points, spare, count, draws)
        for place in range(count):
            unseen = uint64(bag[place])
            out_of_bag[0, unseen] += leaves[uint64(~draws[unseen])]
            out_of_bag[1, unseen] += 1
    return roots, splits[: used[0]].copy(), leaves[: used[1]].copy(), out_of_bag, gains


@compiled
def _grow(
    ranks: Ranks,
    edges: Singles,
    widths: Ints,
    pairs: Ints,
    bag: Links,
    spare: Links,
    whole: tuple[int, int],
    state: NDArray[np.uint64],
    limits: tuple[int, int, int],
    splits: Links,
    leaves: Floats,
    used: Ints,
    gains: Floats,
) -> int:
    """One tree, added to `splits` and `leaves`. A node's rows are a run of `bag`. Returns the root's link."""
    (tried, least_split, least_leaf), features = limits, len(ranks)
    links, order = splits.ravel(), np.arange(features)
    bins, sums = np.zeros((MISSING + 1, 2), np.int64), np.empty((2 * (MISSING + 1), 2), np.int64)
    waiting = np.empty((PLACES, 4), np.int64)  # Where its rows start, its two sums, and where its link belongs.
    spans = np.empty((PLACES, 2 * features), np.int32)  # For each feature, its lowest rank and how many there are.
    spans[0, ::2], spans[0, 1::2] = 0, widths
    waiting[0, 0], waiting[0, 1], waiting[0, 2], waiting[0, 3] = 0, whole[0], whole[1], -1
    top, root = 0, 0
    while top >= 0:
        start, total, size, slot = waiting[top, 0], waiting[top, 1], waiting[top, 2], waiting[top, 3]
        end, mean = start + (size >> 32), total / (size & DRAWS)
        # Under this, a gain is only rounding.
        best, chosen = int64(np.float64(1e-26 * mean * mean).view(np.int64)) | 127, -1
        best_occupied, left_total, left_size, has_missing, varied = uint64(0), 0, 0, False, False
        for turn in range(features if end - start >= least_split else 0):
            if turn >= tried and varied:
                break
            other = turn + _below(state, features - turn)
            feature = order[other]
            order[other], order[turn] = order[turn], feature
            low, span = uint64(spans[top, 2 * feature]), uint64(spans[top, 2 * feature + 1])
            scale, table = uint64(POSITIONS << 16) // span, uint64((POSITIONS + 1) * (span > MISSING))
            occupied, column = uint64(0), uint64(feature)
            for position in range(uint64(start), uint64(end)):
                row = uint64(bag[position])
                place = uint64(
                    BIN_AT[table + min(((ranks[column, row] - low) * scale) >> uint64(16), uint64(POSITIONS))]
                )
                add_pair(bins, place, pairs, row)
                occupied |= uint64(1) << place
            varied |= (occupied & (occupied - uint64(1))) != 0
            lacking_total, lacking_size = bins[MISSING, 0], bins[MISSING, 1]
            bins[MISSING, 0] = bins[MISSING, 1] = 0
            occupied &= ~(uint64(1) << uint64(MISSING))

            merit, rest, so_far, size_so_far = 0, occupied, 0, 0
            while rest:
                place, rest = lowest_lane(rest), rest & (rest - uint64(1))
                so_far, size_so_far = so_far + bins[place, 0], size_so_far + bins[place, 1]
                sums[place, 0], sums[place, 1], bins[place, 0], bins[place, 1] = so_far, size_so_far, 0, 0
                merit = max(merit, _merit(so_far, size_so_far, mean, size, least_leaf, int64(place)))
            rest = occupied if lacking_size else uint64(0)
            while rest:  # The same cuts, with the missing on the left.
                place, rest = lowest_lane(rest), rest & (rest - uint64(1))
                so_far, size_so_far, twin = (
                    sums[place, 0] + lacking_total,
                    sums[place, 1] + lacking_size,
                    int64(place) + 64,
                )
                sums[twin, 0], sums[twin, 1] = so_far, size_so_far
                merit = max(merit, _merit(so_far, size_so_far, mean, size, least_leaf, twin))
            if merit > best | 127:
                best, chosen, best_occupied, has_missing = merit, feature, occupied, lacking_size > 0
                left_total, left_size = sums[merit & 127, 0], sums[merit & 127, 1]

        link = used[0] if chosen >= 0 else ~used[1]
        if slot < 0:
            root = link
        else:
            links[slot] = link
        if chosen < 0:
            leaves[used[1]], used[1], top = mean, used[1] + 1, top - 1
            continue

        # The threshold lies midway between the last bin on the left and the first on the right.
        lowest, width, last = spans[top, 2 * chosen], spans[top, 2 * chosen + 1], best & 63
        later, cut = best_occupied >> uint64(last + 1), NO_RANK - 1
        if later:
            following = last + 1 + int64(lowest_lane(later))
            cut = (_first_rank(last + 1, lowest, width) - 1 + _first_rank(following, lowest, width)) // 2
        missing_left = best & 64 > 0 if has_missing else 2 * left_size > size
        splits[link, 0], used[0] = chosen + features * (not missing_left), link + 1
        splits[link, 1] = np.float32(edges[chosen, cut] if later else LARGEST).view(np.int32)
        gains[chosen] += np.int64(best).view(np.float64) * (size & DRAWS)

        middle = start + (left_size >> 32)
        if max(middle - start, end - middle) >= least_split:
            # Adding 1 takes a missing value's rank round to 0.
            shift, column, lefts, rights = uint64(missing_left), uint64(chosen), uint64(start), uint64(0)
            for position in range(uint64(start), uint64(end)):
                row = uint64(bag[position])
                goes_left = uint64((ranks[column, row] + shift) & uint64(NO_RANK) <= uint64(cut) + shift)
                bag[lefts] = spare[rights] = row
                lefts, rights = lefts + goes_left, rights + uint64(1) - goes_left
            for position in range(rights):
                bag[lefts + position] = spare[position]
        for cell in range(uint64(2 * features)):
            spans[uint64(top + 1), cell] = spans[uint64(top), cell]
        left, right = (top + 1, top) if 2 * left_size < size else (top, top + 1)
        waiting[left, 0], waiting[left, 1], waiting[left, 2] = start, left_total, left_size
        waiting[right, 0], waiting[right, 1], waiting[right, 2] = middle, total - left_total, size - left_size
        waiting[left, 3], waiting[right, 3] = 4 * link + 2, 4 * link + 3
        if later:
            spans[left, 2 * chosen + 1] = cut + 1 - lowest
            spans[right, 2 * chosen], spans[right, 2 * chosen + 1] = cut + 1, lowest + width - cut - 1
        top += 1
    return int(root)
