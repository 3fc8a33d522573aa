"""Python calls, beside the libraries that do the same job."""

import faiss
import numpy as np
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from forkpoint.features import DecisionTable
from forkpoint.features.decisions import Decisions
from forkpoint.regions import count_neighbours
from forkpoint.regions.estimators import Policy, Trajectories, estimates
from forkpoint.regions.evaluation import evaluate
from forkpoint.regions.nuisance import cross_fit
from forkpoint.truth import simulate_clinic
from timing import result, seconds

DRAWS = 1000


def measure(scratch):
    count_neighbours([[0.0]], [0], [0], 1)
    for rows, radius in ((5000, 0.9), (100_000, 0.55), (100_000, 1.1)):
        compare_neighbours(rows, radius)
    for patients in (200, 3914):
        compare_bootstrap(patients)


def compare_bootstrap(patients):
    """Both give every policy's three estimates in each draw. The loop has its trajectories' weights ready."""
    decisions = Decisions.of(DecisionTable.of(simulate_clinic(patients, 5)), None)
    nuisance, _ = cross_fit(decisions, decisions.take(np.zeros(0, int)), np.random.default_rng(0))
    advised, nothing = np.where(decisions.column("marker") > 1.1, 1, -1), np.zeros(len(decisions))
    policies = [
        Policy(advised, nothing),
        *(Policy(np.full(len(decisions), action), nothing) for action in range(-1, 3)),
    ]
    terms = np.stack([Trajectories(decisions, nuisance).terms(policy) for policy in policies], axis=1)

    def loop():
        random, trajectories = np.random.default_rng(0), list(terms)
        for _ in range(DRAWS):
            sums = np.zeros_like(terms[0])
            for patient in random.integers(patients, size=patients).tolist():
                sums += trajectories[patient]
            estimates(sums)

    ours, theirs = seconds(lambda: evaluate(decisions, nuisance, policies[0], DRAWS, 0), 3), seconds(loop)
    result(f"The bootstrap, {DRAWS:,} draws", f"{patients:,} patients", ours, "a loop over trajectories", theirs)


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

    def flat_index():
        index = faiss.IndexFlatL2(points.shape[1])
        index.add(points)

        def find(part):
            limits, _, near = index.range_search(part, radius**2)
            return np.split(near, limits[1:-1].astype(int))

        return counted(find)

    results = []
    ours = seconds(lambda: results.append(count_neighbours(points, actions, stays, radius)), 3)
    peers = {"scikit-learn": scikit_learn, "SciPy": scipy, "FAISS": flat_index}
    best, name = min((seconds(lambda peer=peer: results.append(peer())), name) for name, peer in peers.items())
    # FAISS works in single precision, so it is not quite exact.
    assert all(np.array_equal(result, results[0]) for result in results[:-1])
    assert np.mean(results[-1] != results[0]) < 0.01
    result("`count_neighbours`", f"{rows:,} rows, {results[0].sum(axis=1).mean():,.0f} near each", ours, name, best)
