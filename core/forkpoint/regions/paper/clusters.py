"""Top-down clustering of the decision points."""

import numpy as np
from sklearn.cluster import KMeans

from forkpoint.base.records import Floats, Ints
from forkpoint.features.decisions import Decisions
from forkpoint.regions.partition import MOST_LOOPS, MOST_MEAN_DIFFERENCE, loop_share, options

LEAST_PATIENTS = 11
"""For an action to be compared in a cluster, and to count towards keeping it."""
LEAST_ROWS_TO_SPLIT = 100


def cluster_points(points: Floats, decisions: Decisions, rows: Ints, most: int, seed: int) -> list[Ints]:
    """Split these rows in two, the largest first, until each part passes both tests. Keep those with two options."""
    growing, grown = [rows] * bool(len(rows)), list[Ints]()
    while growing:
        growing.sort(key=len)
        part = growing.pop()
        if len(groups := options(part, decisions, LEAST_PATIENTS)) < 2:
            continue
        uneven = np.ptp([points[group].mean(axis=0) for group in groups], axis=0).max() > MOST_MEAN_DIFFERENCE
        splittable = len(part) >= LEAST_ROWS_TO_SPLIT and np.ptp(points[part], axis=0).any()
        if (
            splittable
            and len(growing) + len(grown) + 2 <= most
            and (uneven or loop_share(part, decisions) > MOST_LOOPS)
        ):
            side = KMeans(2, n_init=3, random_state=seed).fit_predict(points[part])
            growing += [part[side == 0], part[side == 1]]
        else:
            grown.append(part)
    return grown
