"""Python calls, beside the libraries that do the same job."""

import numpy as np
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from forkpoint.regions import count_neighbours
from timing import header, row, seconds


def measure(scratch):
    header("Work", "Forkpoint", "Baseline", "Baseline / Forkpoint")
    count_neighbours([[0.0]], [0], [0], 1)
    for rows, radius in ((5000, 0.9), (100_000, 0.55), (100_000, 1.1)):
        compare_neighbours(rows, radius)


def compare_neighbours(rows, radius):
    random = np.random.default_rng(rows)
    # Weights fall off as a learned kernel's do.
    points = random.normal(size=(rows, 20)) * 0.8 ** np.arange(20)
    actions, stays = random.choice(4, rows, p=[0.83, 0.03, 0.12, 0.02]), np.arange(rows) // 10
    pair = 4 * stays + actions

    def counted(find):
        counts = np.empty((rows, 4), np.int64)
        for first in range(0, rows, 2000):
            for index, near in enumerate(find(points[first : first + 2000]), first):
                seen = np.zeros((stays[-1] + 1, 4), bool)
                seen.reshape(-1)[pair[near]] = True
                seen[stays[index]] = False
                counts[index] = np.bincount(np.flatnonzero(seen) % 4, minlength=4)
        return counts

    def scikit_learn():
        index = NearestNeighbors(radius=radius, algorithm="brute", n_jobs=-1).fit(points)
        return counted(lambda part: index.radius_neighbors(part, return_distance=False))

    def scipy():
        tree = KDTree(points)
        return counted(lambda part: tree.query_ball_point(part, radius, workers=-1, return_sorted=False))

    results = []
    ours = seconds(lambda: results.append(count_neighbours(points, actions, stays, radius)), 3)
    peers = {"scikit-learn": scikit_learn, "SciPy": scipy}
    best, name = min((seconds(lambda peer=peer: results.append(peer())), name) for name, peer in peers.items())
    assert all(np.array_equal(result, results[0]) for result in results)
    work = f"`count_neighbours`, {rows:,} rows, {results[0].sum(axis=1).mean():,.0f} neighbours each"
    row(work, f"{ours:.2f} s", f"{name} {best:.2f} s", f"{best / ours:.1f}")
