"""The one model of a class's probability given every feature: an additive score, refined by boosted trees."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax
from sklearn.ensemble import HistGradientBoostingClassifier

from forkpoint.base.records import Floats, Ints
from forkpoint.regions.additive import Basis, fit_logistic

ROWS_AT_ONCE = 20_000
TREE_FEATURES = 20
MOST_TREES = 160
LEAST_ROUNDS = 20
LEAST_CHANCE = 1e-3


class Predictor:
    """Risk that is spread thinly over many features escapes shallow trees, and would pass for an effect of treatment.

    The additive score catches it. The trees see that score and its strongest features, and add interactions and steps.
    """

    def __init__(self, features: Floats, classes: Ints, width: int, penalty: float, *, trees: bool = True) -> None:
        features = np.asfortranarray(features)
        self._present, classes = np.unique(classes, return_inverse=True)
        self._width, self._basis, self._trees = width, Basis(features), None
        terms = self._basis(features)
        self._slopes, self._intercepts = fit_logistic(terms, classes, penalty)
        if trees and len(self._present) > 1 and terms.shape[1]:
            strength = np.bincount(self._basis.owners, terms[::8].std(axis=0) * self._slopes.std(axis=1))
            self._strongest = np.argsort(-strength, kind="stable")[: min(TREE_FEATURES, np.count_nonzero(strength))]
            rounds = min(int(np.clip(np.sqrt(len(classes)) / 5, LEAST_ROUNDS, 40)), MOST_TREES // len(self._present))
            # Each round has a tree for every class.
            if rounds >= LEAST_ROUNDS:
                self._trees = HistGradientBoostingClassifier(
                    max_iter=rounds,
                    learning_rate=0.2,
                    max_depth=3,
                    max_bins=64,
                    min_samples_leaf=50,
                    l2_regularization=10,
                    early_stopping=False,
                    random_state=0,
                ).fit(self._tree_inputs(features, terms @ self._slopes), classes)

    def __call__(self, features: Floats, rows: Ints | None = None) -> Floats:
        """(rows, classes), never quite 0."""
        rows = np.arange(len(features)) if rows is None else rows
        chances = np.zeros((len(rows), self._width))
        for first in range(0, len(rows), ROWS_AT_ONCE):
            part = np.asfortranarray(features[rows[first : first + ROWS_AT_ONCE]])
            scores = self._basis(part) @ self._slopes
            logarithms = log_softmax(scores + self._intercepts, axis=1)
            if self._trees:
                logarithms = (logarithms + 2 * np.log(self._trees.predict_proba(self._tree_inputs(part, scores)))) / 3
            chances[first : first + len(part), self._present] = softmax(logarithms, axis=1)
        chances = np.maximum(chances, LEAST_CHANCE / max(1, self._width / 4))
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def _tree_inputs(self, features: Floats, scores: NDArray[np.floating]) -> Floats:
        return np.column_stack([features[:, self._strongest], scores[:, 1:] - scores[:, :1]])
