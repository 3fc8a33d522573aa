"""Terms for an additive model: a bent line for each feature, since too much and too little can both be bad."""

import numpy as np
from numpy.typing import NDArray

from forkpoint.base.records import Floats
from forkpoint.regions.ranking import standardised, varying

KNOTS = (-1.0, 0.0, 1.0)
"""In standard deviations."""


def additive_terms(features: Floats) -> NDArray[np.float32]:
    """(rows, terms), centred: each feature that varies, its bends, and whether it is missing."""
    terms = []
    for values in features.T:
        if varying(missing := np.isnan(values)):
            terms.append(missing.astype(np.float32))
        if varying(values):
            terms.append(line := standardised(values).astype(np.float32))
            low, high = line.min(), line.max()
            if ((low < line) & (line < high)).any():
                terms += [abs(line - knot) for knot in KNOTS if low < knot < high]
    stacked = np.array(terms, np.float32).reshape(-1, len(features))
    stacked -= stacked.mean(axis=1, keepdims=True)
    return stacked.T
