"""What clinicians would do, and how a patient would fare, given every feature. These adjust for confounding."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from forkpoint.base.records import Floats, Ints
from forkpoint.regions.additive import additive_terms
from forkpoint.regions.decisions import Decisions
from forkpoint.regions.ranking import varying

FOLDS = 3
MOST_ADDITIVE_ROWS = 50_000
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
    confounders, held_out_confounders = training.confounders, held_out.confounders
    survived = training.survived.astype(np.int64)
    for number in (folds := np.unique(fold)):
        own = fold == number
        fitted, asked = confounders[~own], confounders[own]
        chances = _chances(fitted, training.action[~own], actions, np.concatenate([asked, held_out_confounders]))
        propensity[own] = chances[: len(asked)]
        held_out_propensity += chances[len(asked) :] / len(folds)
        survival[own] = _chances(fitted, survived[~own], 2, asked)[:, 1]
    return Nuisance(propensity, survival, held_out_propensity)


def _chances(features: Floats, classes: Ints, width: int, asked: Floats) -> Floats:
    """Each class's probability for the rows `asked`, never quite 0."""
    chances = np.zeros((len(asked), width))
    present, counts = np.unique(classes, return_counts=True)
    if len(present) > 1 and (usable := varying(features)).any():
        both = np.concatenate([features, asked])[:, usable]
        # Risk that is spread thinly over many features escapes shallow trees, in both models alike, and would pass for
        # an effect of treatment. An additive score catches it, and the trees add the rest.
        both = np.column_stack([both, _additive_scores(both, classes)])
        model = HistGradientBoostingClassifier(
            max_iter=int(np.clip(np.sqrt(len(classes)) / 4, 30, 60)),
            learning_rate=0.15,
            max_depth=3,
            min_samples_leaf=50,
            l2_regularization=5,
            early_stopping=False,
            random_state=0,
        )
        chances[:, present] = model.fit(both[: len(classes)], classes).predict_proba(both[len(classes) :])
    else:
        chances[:, present] = counts / max(len(classes), 1)
    chances = np.maximum(chances, LEAST_PROPENSITY)
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _additive_scores(features: Floats, classes: Ints) -> Floats:
    """Every row's log-odds, from a logistic regression on the first rows, which `classes` belong to."""
    terms = additive_terms(features)
    rows = slice(0, len(classes), -(-len(classes) // MOST_ADDITIVE_ROWS))
    if len(np.unique(classes[rows])) < 2:
        rows = slice(0, len(classes))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=0.1, tol=1e-3).fit(terms[rows], classes[rows])
    return np.asarray(model.decision_function(terms))
