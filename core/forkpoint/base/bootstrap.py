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
EXACT_BITS = 52


def bootstrap_sums(terms: "Floats", draws: int, seed: int, mapper: Mapper) -> "Floats":
    """The column sums of a (patients, columns) array in each resample: (draws, columns).

    Every column sees the same resamples, and a task's seed comes from its position. Terms are first made whole numbers
    whose sums are exact in any order. So it does not matter what runs a task, nor with how many threads.
    """
    largest = np.abs(terms).max(axis=0)
    used = largest > 0
    unit = largest[used] * 2.0 ** (len(terms).bit_length() - EXACT_BITS)
    tasks = [(first, min(DRAWS_PER_TASK, draws - first)) for first in range(0, draws, DRAWS_PER_TASK)]
    sums = np.zeros((draws, terms.shape[1]))
    sums[:, used] = unit * np.concatenate(list(mapper(partial(_draw, np.rint(terms[:, used] / unit), seed), tasks)))
    return sums


def _draw(terms: "Floats", seed: int, task: tuple[int, int]) -> "Floats":
    first, draws = task
    random, patients = np.random.default_rng([seed, first]), len(terms)
    copies = np.empty((draws, patients))
    for row in copies:
        row[:] = np.bincount(random.integers(patients, size=patients), minlength=patients)
    return copies @ terms
