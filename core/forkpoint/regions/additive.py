"""An additive model: a bent line for each feature, since too much and too little can both be bad."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize

from forkpoint.base.records import Floats, Ints

Terms: TypeAlias = NDArray[np.float32]
KNOTS = (-1.0, 0.0, 1.0)
"""In standard deviations."""
FARTHEST = 4.0
ITERATIONS = 25


class Basis:
    """Each feature that varies among the given rows, its bends, and whether it is missing. Terms are centred."""

    def __init__(self, features: Floats) -> None:
        self._columns: list[tuple[int, float, float, bool, list[float]]] = []
        """A feature, its mean and spread, whether it is ever missing, and its knots."""
        owners: list[int] = []
        for column, values in enumerate(features.T):
            present = values[~np.isnan(values)]
            spread = float(present.std()) if len(present) and present.min() < present.max() else 0.0
            mean, gaps, knots = float(present.mean()) if spread else 0.0, 0 < len(present) < len(values), []
            if spread and ((present.min() < present) & (present < present.max())).any():
                knots = [knot for knot in KNOTS if present.min() < mean + knot * spread < present.max()]
            self._columns.append((column, mean, spread, gaps, knots))
            owners += [column] * (gaps + bool(spread) + len(knots))
        self.owners = np.array(owners, np.int64)
        """The feature that each term is of."""
        self._centres = np.zeros(len(owners), np.float32)
        self._centres = self(features[:: len(features) // 5000 + 1]).mean(axis=0)

    def __call__(self, features: Floats) -> Terms:
        """(rows, terms)"""
        terms = np.empty((len(self.owners), len(features)), np.float32)
        rows = iter(terms)
        for column, mean, spread, gaps, knots in self._columns:
            values = features[:, column]
            if gaps:
                next(rows)[:] = np.isnan(values)
            if spread:
                line = next(rows)
                line[:] = (values - mean) / spread
                np.clip(line, -FARTHEST, FARTHEST, out=line)
                line[np.isnan(line)] = 0
                for knot in knots:
                    np.abs(line - np.float32(knot), out=next(rows))
        terms -= self._centres[:, None]
        return terms.T


def fit_logistic(terms: Terms, classes: Ints, penalty: float) -> tuple[Terms, Terms]:
    """The slopes (terms, classes) and intercepts of a multinomial regression with a ridge penalty.

    The search runs in coordinates in which the terms are uncorrelated, where it needs few steps.
    """
    counts = np.bincount(classes)
    shares, width = (counts + 0.5) / (len(classes) + len(counts) / 2), terms.shape[1]
    curvature = np.maximum(shares * (1 - shares), 0.01)
    typical = float(curvature.mean())
    root = cholesky(typical * (terms.T @ terms).astype(np.float64) + penalty * np.eye(width))
    whitening = np.zeros((width + 1, width + 1))
    whitening[:width, :width], whitening[width, width] = (
        solve_triangular(root, np.eye(width)),
        (typical * len(terms)) ** -0.5,
    )
    scale, rows = np.sqrt(typical / curvature), np.arange(len(classes))

    def parameters(point: Floats) -> tuple[Terms, Terms]:
        both = whitening @ point.reshape(width + 1, -1) * scale
        return both[:width].astype(np.float32), (both[width] + np.log(shares)).astype(np.float32)

    def loss(point: Floats) -> tuple[float, Floats]:
        slopes, intercepts = parameters(point)
        scores = slopes.T @ terms.T + intercepts[:, None]  # (classes, rows)
        scores -= scores.max(axis=0)
        chances = np.exp(scores)
        totals = chances.sum(axis=0)
        value = (np.log(totals) - scores[classes, rows]).sum(dtype=np.float64) + penalty * (slopes**2).sum() / 2
        chances /= totals
        chances[classes, rows] -= 1
        gradient = np.vstack([(chances @ terms).T + penalty * slopes, chances.sum(axis=1)])
        return float(value), (whitening.T @ gradient * scale).ravel()

    start = np.zeros((width + 1) * len(counts))
    return parameters(
        minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS, "ftol": 1e-5}).x
    )
