"""The paper's decision points: rows near which enough stays took each of two actions."""

import numpy as np

from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.regions.neighbours import NeighbourIndex

THINNING = 16


class Choices:
    """Most rows have enough neighbours in a small part of the training rows, and need no count among them all."""

    def __init__(self, points: Floats, action: Ints, stay: Ints) -> None:
        width = int(action.max()) + 1
        self._indexes = [NeighbourIndex(points[::it], action[::it], stay[::it], width) for it in (THINNING, 1)]

    def faced(self, points: Floats, radius: float, least_patients: int) -> Flags:
        found = np.zeros(len(points), bool)
        for index in self._indexes:
            found[~found] = (index.count(points[~found], radius) >= least_patients).sum(axis=1) >= 2
        return found
