"""The forest as a scikit-learn regressor."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from forkpoint.base.records import Floats
from forkpoint.relive.forests.growing import Growth, grow_forest
from forkpoint.relive.forests.trees import Trees


class Forest(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A random forest whose settings mean what `RandomForestRegressor`'s do. Features may be missing.

    After `fit` it has `oob_prediction_` and `feature_importances_`. `n_jobs` changes no number.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: int | float | str | None = 1.0,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators, self.max_features = n_estimators, max_features
        self.min_samples_split, self.min_samples_leaf = min_samples_split, min_samples_leaf
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, outcome = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan", y_numeric=True)
        growth = Growth(
            int(check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)),
            self._features_per_split(features.shape[1]),
            _rows(self.min_samples_split, "min_samples_split", 2, len(features)),
            _rows(self.min_samples_leaf, "min_samples_leaf", 1, len(features)),
        )
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        grown = grow_forest(features, outcome.astype(np.float64), growth, random, effective_n_jobs(self.n_jobs))
        self.trees_, self.oob_prediction_, self.feature_importances_ = grown
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        return self.trees_.predict(features, effective_n_jobs(self.n_jobs))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All that `predict` needs, for `numpy.savez`."""
        check_is_fitted(self)
        names = np.array(getattr(self, "feature_names_in_", ()), str)
        return {**self.trees_._asdict(), "width": np.array(self.n_features_in_), "names": names}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        roots, splits = (np.ascontiguousarray(arrays[name], np.int32) for name in ("roots", "splits"))
        forest = cls(len(roots))
        forest.trees_ = Trees(roots, splits, np.ascontiguousarray(arrays["leaves"], np.float64))
        forest.n_features_in_ = int(arrays["width"])
        forest.trees_.check(forest.n_features_in_)
        if len(arrays["names"]):
            forest.feature_names_in_ = arrays["names"].astype(object)
        return forest

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _features_per_split(self, width: int) -> int:
        wanted, named = self.max_features, {None: width, "sqrt": math.sqrt(width), "log2": math.log2(width)}
        if isinstance(wanted, Integral):
            return min(int(check_scalar(wanted, "max_features", Integral, min_val=1)), width)
        if wanted is None or isinstance(wanted, str):
            if wanted not in named:
                raise ValueError(f'max_features is {wanted!r}; use a count, a share, "sqrt", "log2" or None')
            return max(1, int(named[wanted]))
        return max(1, int(width * _share(wanted, "max_features")))


def _rows(wanted: float, name: str, least: int, rows: int) -> int:
    if isinstance(wanted, Integral):
        return min(int(check_scalar(wanted, name, Integral, min_val=least)), rows + 1)
    return max(least, math.ceil(rows * _share(wanted, name)))


def _share(value: float, name: str) -> float:
    return float(check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries="right"))
