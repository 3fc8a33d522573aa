"""Decision points: rows whose neighbours, in other stays, were treated in more than one way."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from forkpoint.base.records import Flags, Floats
from forkpoint.features.decisions import Decisions, run_starts
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.neighbours import count_neighbours

PROBES = 200


def least_patients(decisions: Decisions, config: RegionsConfig) -> int:
    """The configured number, scaled down so that a small cohort gives a few coarse regions."""
    return min(config.least_patients, max(1, decisions.patients // 15))


def neighbour_radius(points: Floats, decisions: Decisions, config: RegionsConfig, random: np.random.Generator) -> float:
    """The radius at which k equals `similarity`, or a wider one if a typical row has too few neighbours there.

    A second option at the least share needs `least_patients / least_share` neighbouring stays before it can show.
    """
    starts = run_starts(decisions.stay)
    wanted = min(math.ceil(least_patients(decisions, config) / config.least_share), len(starts) - 1)
    probes = random.choice(len(points), min(PROBES, len(points)), replace=False)
    # A probe's own stay is nearest, at position 0.
    reaches = [
        np.partition(np.minimum.reduceat(cdist(points[[row]], points)[0], starts), wanted)[wanted] for row in probes
    ]
    return max(math.sqrt(-math.log(config.similarity)), float(np.quantile(reaches, 0.75)) * (1 + 1e-9))


def find_decision_points(points: Floats, decisions: Decisions, radius: float, config: RegionsConfig) -> Flags:
    counts = count_neighbours(points, decisions.action, decisions.stay, radius)
    if counts.shape[1] < 2:
        return np.zeros(len(points), bool)
    second = np.sort(counts, axis=1)[:, -2]
    enough = second >= least_patients(decisions, config)
    return np.asarray(enough & (second >= config.least_share * counts.sum(axis=1)))
