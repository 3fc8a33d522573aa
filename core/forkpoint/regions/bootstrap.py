"""The patient bootstrap. It imports only NumPy, so that a remote worker starts at once."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from forkpoint.base.records import Floats

Mapper: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Like the built-in `map`: results come in order."""

DRAWS_PER_TASK = 125


def bootstrap_ratios(top: "Floats", bottom: "Floats", draws: int, seed: int, mapper: Mapper) -> "Floats":
    """The ratio of the column sums of two (patients, policies) arrays, in each resample: (draws, policies).

    Every policy sees the same resamples. A task's seed comes from its position, so it does not matter what runs it.
    """
    tasks = [(first, min(DRAWS_PER_TASK, draws - first)) for first in range(0, draws, DRAWS_PER_TASK)]
    return np.concatenate(list(mapper(partial(_draw, np.vstack([top.T, bottom.T]), seed), tasks)))


def _draw(terms: "Floats", seed: int, task: tuple[int, int]) -> "Floats":
    first, draws = task
    random = np.random.default_rng([seed, first])
    patients = terms.shape[1]
    copies = np.array([np.bincount(random.integers(patients, size=patients), minlength=patients) for _ in range(draws)])
    # einsum sums in one fixed order, where BLAS's order depends on its threads.
    top, bottom = np.split(np.einsum("dp,kp->dk", copies.astype(np.float64), terms), 2, axis=1)
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))
