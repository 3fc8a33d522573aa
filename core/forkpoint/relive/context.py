"""Context vectors: the last state of an LSTM that has read a covariate's values so far. Using them needs no torch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from forkpoint.base.compiled import compiled
from forkpoint.base.records import Floats, Ints

UNITS = 5
MOST_VALUES = 48
"""Of a covariate's values, only the latest are read."""
STAYS_AT_ONCE = 1024
Array = Any
"""Of NumPy or of torch."""


class Library(NamedTuple):
    """What an LSTM needs, so that one piece of code both trains and serves."""

    sigmoid: Callable[..., Array]
    tanh: Callable[..., Array]
    add_product: Callable[..., Array]
    quarters: Callable[..., Array]


NUMPY = Library(expit, np.tanh, lambda start, left, right: start + left @ right, lambda gates: np.split(gates, 4, 1))


class Encoders(NamedTuple):
    weights: Floats
    """(decisions after the first, covariates, 4 * UNITS, UNITS + 2): on the last state, the value, and 1."""
    ranges: Floats
    """(2, covariates): the least value in training, and the distance to the greatest."""

    def vectors(self, stage: int, values: Floats, starts: Ints, ends: Ints) -> Floats:
        """(runs, covariates * UNITS), for runs of rows. A covariate that was never measured has a missing vector."""
        found = np.empty((len(starts), values.shape[1], UNITS))
        scaled = ((values - self.ranges[0]) / self.ranges[1]).clip(-1e6, 1e6)
        for first in range(0, len(starts), STAYS_AT_ONCE):
            part = slice(first, first + STAYS_AT_ONCE)
            series = sequences(scaled, starts[part], ends[part])
            present = ~np.isnan(series)
            states = encode(self.weights[stage - 1], np.nan_to_num(series), present, NUMPY)
            found[part] = np.where(present[-1], states, np.nan).transpose(2, 0, 1)
        return found.reshape(len(starts), values.shape[1] * UNITS)


def encode(weights: Array, series: Array, present: Array, library: Library) -> Array:
    """(covariates, UNITS, stays). Padding comes before a short series, where the state is held at 0."""
    recurrent, slopes, offsets = weights[..., :UNITS], weights[..., UNITS : UNITS + 1], weights[..., UNITS + 1 :]
    state = cell = None
    padded = (present.reshape(len(present), -1) == 0).any(1).tolist()
    for number, drive in enumerate(offsets + slopes * series):
        state, cell = step(drive, recurrent, state, cell, library)
        if padded[number]:
            state, cell = state * present[number], cell * present[number]
    return state


def step(drive: Array, recurrent: Array, state: Array, cell: Array, library: Library) -> tuple[Array, Array]:
    """One step of a stack of LSTMs, from None at the start. The gates are input, forget, output and cell."""
    gates = drive if state is None else library.add_product(drive, recurrent, state)
    admit, forget, emit, new = library.quarters(gates)
    added = library.sigmoid(admit) * library.tanh(new)
    cell = added if cell is None else added + library.sigmoid(forget) * cell
    return library.sigmoid(emit) * library.tanh(cell), cell


@compiled
def sequences(values: Floats, starts: Ints, ends: Ints) -> Floats:
    """(steps, covariates, 1, runs): each run's measured values, ending at the last step, with NaN before them."""
    steps = max(1, min(MOST_VALUES, (ends - starts).max()))
    series = np.full((steps, values.shape[1], 1, len(starts)), np.nan)
    for run in range(len(starts)):
        for column in range(values.shape[1]):
            place = steps - 1
            for row in range(ends[run] - 1, starts[run] - 1, -1):
                if place >= 0 and not np.isnan(values[row, column]):
                    series[place, column, 0, run] = values[row, column]
                    place -= 1
    return series
