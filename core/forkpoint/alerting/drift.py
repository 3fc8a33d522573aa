"""Whether live decisions are still like those that a model was trained on.

Each check is of a share: the rows under a training decile, with a value missing, in a region, or with an action. A
patient's rows are alike, so they count as one. Chernoff's bound then holds false alarms to 1 in 1,000 looks.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from forkpoint.base.records import Floats, Ints, offsets_of
from forkpoint.features.actions import actions_taken
from forkpoint.features.engine import Engine
from forkpoint.features.events import Arrivals, Events
from forkpoint.features.feature_sets import ACTIONS
from forkpoint.features.spec import FeatureSpec, Measure
from forkpoint.regions.assignment import Assigner
from forkpoint.regions.model import RegionModel

FALSE_ALARMS = 1e-3
LEAST_SHIFT = 0.2
"""In a share. Among thousands of patients any two years differ, and that is no fault."""
LEAST_SHARE = 0.01
DECILES = (0, 4, 8)
PATIENT, REGION, ACTION, ADVICE, VALUES = 0, 1, 2, 3, slice(4, None)
"""The columns of a sample."""


class Shift(NamedTuple):
    kind: str
    name: str
    expected: float
    found: float
    score: float
    """Drift is from 1 up."""


class Drift:
    def __init__(
        self, model: RegionModel, spec: FeatureSpec, candidates: Sequence[str], array: Callable[[str], Floats]
    ) -> None:
        """Only plain readings are compared. Totals and times grow over a stay, and so depend on who is in."""
        self._model, self._assigner = model, Assigner(model)
        readings = [
            name
            for name in candidates
            if spec.can_compute_live([name]) and spec.feature(name).measure is Measure.LATEST
        ]
        self._names, columns = readings, [candidates.index(name) for name in readings]
        self._engine = Engine(spec, [*model.inputs, *readings])
        self._deciles, self._missing = array("reference_deciles")[columns], array("reference_missing")[columns]
        self._occupancy, self._actions = array("reference_occupancy"), array("reference_actions")

    def sample(self, histories: Sequence[Events], patients: Ints, times: Ints) -> Floats:
        """A row for each stay that faced a decision at its time. Its history must reach a step further."""
        whole = np.concatenate(histories), offsets_of([len(it) for it in histories]), times, np.arange(len(times) + 1)
        features, inputs = self._engine.features(Arrivals(*whole)), self._model.inputs
        found = self._assigner.assign(np.ascontiguousarray(features[:, : len(inputs)]))
        action = np.array([(*self._model.actions, it).index(it) for it in ACTIONS])[actions_taken(self._engine, *whole)]
        rows = np.column_stack(
            [patients, found.region, action, self._assigner.advised(found), features[:, len(inputs) :]]
        )
        return np.asarray(rows[self._engine.spec.in_scope(dict(zip(inputs, features.T, strict=False)))])

    def shifts(self, rows: Floats) -> list[Shift]:
        """The worst check of each thing."""
        checks, worst = list(self._checks(rows)) if len(rows) else [], dict[tuple[str, str], Shift]()
        for kind, name, expected, found, patients in checks:
            weights = np.unique(patients, return_counts=True)[1]
            evidence = weights.sum() ** 2 / (weights @ weights) * _divergence(found, expected)
            score = min(evidence / np.log(2 * len(checks) / FALSE_ALARMS), abs(found - expected) / LEAST_SHIFT)
            if (kind, name) not in worst or score > worst[kind, name].score:
                worst[kind, name] = Shift(kind, name, float(expected), float(found), float(score))
        return list(worst.values())

    def _checks(self, rows: Floats) -> Iterator[tuple[str, str, float, float, Floats]]:
        patients = rows[:, PATIENT]
        for name, values, deciles, missing in zip(
            self._names, rows[:, VALUES].T, self._deciles, self._missing, strict=True
        ):
            known = ~np.isnan(values)
            yield "missing", name, missing, 1 - known.mean(), patients
            for decile in DECILES if known.any() and missing < 1 else ():
                # With ties at a decile, any share between these two agrees with training.
                below, at_most = np.mean(values[known] < deciles[decile]), np.mean(values[known] <= deciles[decile])
                expected = (decile + 1) / 10
                yield "values", name, expected, min(max(expected, below), at_most), patients[known]
        for region, expected in enumerate(self._occupancy):
            yield "occupancy", str(region or "none"), expected, np.mean(rows[:, REGION] == region), patients
        for action, (label, expected) in enumerate(zip(self._model.actions, self._actions, strict=True)):
            yield "actions", label, expected, np.mean(rows[:, ACTION] == action), patients


def agreement(rows: Floats) -> tuple[int, int]:
    """How many rows had advice, and in how many it was what was then done."""
    advised = rows[rows[:, ADVICE] >= 0]
    return len(advised), int(np.sum(advised[:, ADVICE] == advised[:, ACTION]))


def _divergence(found: float, expected: float) -> float:
    expected = min(max(expected, LEAST_SHARE), 1 - LEAST_SHARE)
    return float(sum(p * np.log(p / q) for p, q in ((found, expected), (1 - found, 1 - expected)) if p > 0))
