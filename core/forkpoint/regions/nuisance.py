"""What clinicians would do, and how a patient would fare, given every feature. These adjust for confounding."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from forkpoint.base.records import Floats, Ints
from forkpoint.regions.decisions import Decisions
from forkpoint.regions.ranking import varying

FOLDS = 3
LEAST_PROPENSITY = 1e-3


@dataclass(frozen=True)
class Nuisance:
    """No patient's values come from a model that saw that patient."""

    propensity: Floats
    """(training rows, actions)"""
    survival: Floats
    """(training rows,), under current practice."""
    held_out_propensity: Floats


def cross_fit(training: Decisions, held_out: Decisions, random: np.random.Generator) -> Nuisance:
    actions = len(training.labels)
    fold = (training.patient_ranks(random) * FOLDS).astype(np.int64)
    propensity, survival = np.empty((len(training), actions)), np.empty(len(training))
    held_out_propensity = np.zeros((len(held_out), actions))
    for number in (folds := np.unique(fold)):
        own = fold == number
        others = training.take(~own)
        asked = np.concatenate([training.features[own], held_out.features])
        chances = _chances(others.features, others.action, actions, asked)
        propensity[own] = chances[: own.sum()]
        held_out_propensity += chances[own.sum() :] / len(folds)
        survival[own] = _chances(others.features, others.survived.astype(np.int64), 2, training.features[own])[:, 1]
    return Nuisance(propensity, survival, held_out_propensity)


def _chances(features: Floats, classes: Ints, width: int, asked: Floats) -> Floats:
    """Each class's probability for the rows `asked`, never quite 0."""
    chances = np.zeros((len(asked), width))
    present, counts = np.unique(classes, return_counts=True)
    if len(present) > 1 and (usable := varying(features)).any():
        model = HistGradientBoostingClassifier(
            max_iter=int(np.clip(np.sqrt(len(classes)) / 2, 10, 100)),
            learning_rate=0.12,
            max_depth=3,
            min_samples_leaf=50,
            l2_regularization=5,
            max_bins=63,
            early_stopping=False,
            random_state=0,
        )
        chances[:, present] = model.fit(features[:, usable], classes).predict_proba(asked[:, usable])
    else:
        chances[:, present] = counts / max(len(classes), 1)
    chances = np.maximum(chances, LEAST_PROPENSITY)
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))
