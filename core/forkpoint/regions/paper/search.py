"""The grid search for the similarity threshold and the number of stays that allows an action."""

import math
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from forkpoint.base.records import Floats
from forkpoint.features.decisions import Decisions
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.neighbours import NeighbourIndex

VALIDATION_SHARE = 0.2
MOST_VALIDATION_ROWS = 5000


class Thresholds(NamedTuple):
    similarity: float
    least_patients: int
    auc: float | None

    @property
    def radius(self) -> float:
        return math.sqrt(-math.log(self.similarity))


def search_thresholds(
    points: Floats, training: Decisions, config: RegionsConfig, random: np.random.Generator
) -> Thresholds:
    """The pair at which the allowed actions' shares among its neighbours best predict a validation row's action."""
    validation = training.patient_ranks(random) < VALIDATION_SHARE
    rows = random.permutation(np.flatnonzero(validation))[:MOST_VALIDATION_ROWS]
    actions = np.unique(training.action[rows])
    if validation.all() or len(actions) < 2:
        return Thresholds(min(config.similarity_grid), min(config.least_patients_grid), None)
    index = NeighbourIndex(
        points[~validation], training.action[~validation], training.stay[~validation], len(training.labels)
    )
    found = []
    for similarity in config.similarity_grid:
        counts = index.count(points[rows], Thresholds(similarity, 0, None).radius)
        for least in config.least_patients_grid:
            allowed = counts * (counts >= least)
            shares = allowed / np.maximum(allowed.sum(axis=1, keepdims=True), 1)
            auc = np.mean([roc_auc_score(training.action[rows] == action, shares[:, action]) for action in actions])
            found.append(Thresholds(similarity, least, float(auc)))
    return max(found, key=lambda thresholds: thresholds.auc or 0)
