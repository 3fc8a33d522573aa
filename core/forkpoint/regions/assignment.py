"""Which region a patient is in. Training, evaluation, `predict` and serving all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Flags, Floats, Ints, offsets_of
from forkpoint.features.conditions import Condition
from forkpoint.regions.model import RegionModel

UNMEASURED = "a value that a rule needs is not measured"
CELLS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Assignment:
    """For each row."""

    region: Ints
    """0 for none."""
    obstacle: Ints
    """Why the patient cannot be assessed, as a position in `Assigner.obstacles`. 0 if they can."""
    unfamiliar: Flags
    """In a region, but unlike the training patients."""


class Assigner:
    def __init__(self, model: RegionModel) -> None:
        scope = model.spec.scope if model.spec else ()
        self.obstacles = obstacles_of(model)
        groups = (
            [[r.condition] for r in scope]
            + [list(model.familiar)]
            + [[] if model.atlas else list(r.rule) for r in model.regions]
        )
        self._tests = _Tests(groups, model.inputs)
        self._width, self._atlas = len(model.inputs), model.atlas
        self._atlas_columns = [model.inputs.index(name) for name in model.atlas.names] if model.atlas else []
        self._scope_obstacle = np.array([self.obstacles.index(r.otherwise or "") for r in scope] + [0])
        self._advice = np.array([-1] + [model.actions.index(r.advice) if r.advice else -1 for r in model.regions])

    def assign(self, features: Floats) -> Assignment:
        """`features` is (rows, the model's inputs), with NaN for what was not measured."""
        if features.ndim != 2 or features.shape[1] != self._width:
            raise ForkpointError(f"the model needs {self._width} features in each row")
        rows = len(features)
        region, obstacle, unfamiliar = np.empty(rows, np.int64), np.empty(rows, np.int64), np.empty(rows, bool)
        for part in self._tests.parts(rows):
            region[part], obstacle[part], unfamiliar[part] = self._assign(features[part])
        if self._atlas and len(in_scope := np.flatnonzero(region)):
            region[in_scope] = self._atlas.regions_of(features[in_scope][:, self._atlas_columns])
        return Assignment(region, obstacle, unfamiliar & (region > 0))

    def advised(self, assignment: Assignment) -> Ints:
        """The position of the advised action among the model's, or -1 where the model defers."""
        return np.where(assignment.unfamiliar, -1, self._advice[assignment.region])

    def _assign(self, features: Floats) -> tuple[Ints, Ints, Flags]:
        passed, might_pass = self._tests.run(features)  # (groups, rows)
        scope = len(self._scope_obstacle) - 1
        familiar = passed[scope].copy()
        # With a closing row that always fails, the first failure is that row exactly when the scope is met.
        passed[scope] = False
        first_failure = passed[: scope + 1].argmin(axis=0)
        in_scope = first_failure == scope
        region = passed[scope:].argmax(axis=0) * in_scope
        unmeasured = in_scope & (region == 0) & might_pass[scope + 1 :].any(axis=0)
        return region, self._scope_obstacle[first_failure] + unmeasured, (region > 0) & ~familiar


def obstacles_of(model: RegionModel) -> tuple[str, ...]:
    return "", UNMEASURED, *(it.otherwise for it in (model.spec.scope if model.spec else ()) if it.otherwise)


def rule_met(rules: Sequence[Sequence[Condition]], names: Sequence[str], features: Floats) -> Ints:
    """For rows that are known to be in scope, the position of the rule that each meets, or -1."""
    tests = _Tests([*rules, ()], names)
    met = np.concatenate(
        [np.zeros(0, np.int64)] + [tests.run(features[part])[0].argmax(axis=0) for part in tests.parts(len(features))]
    )
    return np.where(met < len(rules), met, -1)


class _Tests:
    """Groups of conditions, all tested in a few array operations."""

    def __init__(self, groups: Sequence[Sequence[Condition]], inputs: Sequence[str]) -> None:
        anything = Condition(feature=inputs[0], missing=True)
        groups = [group or [anything] for group in groups]
        flat = [condition for group in groups for condition in group]
        self._starts = offsets_of([len(group) for group in groups])[:-1]
        self._column = np.array([inputs.index(condition.feature) for condition in flat])
        self._low, self._high = np.array([condition.bounds for condition in flat]).T[:, :, None]
        self._missing = np.array([[condition.missing] for condition in flat])

    def parts(self, rows: int) -> list[slice]:
        """Runs of rows that are short enough to be tested in the processor's cache."""
        step = max(1, CELLS_AT_ONCE // len(self._column))
        return [slice(start, start + step) for start in range(0, rows, step)]

    def run(self, features: Floats) -> tuple[Flags, Flags]:
        """Whether each row passes each group, and whether it might if its missing values were measured."""
        values = features.T[self._column]
        inside, absent = (values >= self._low) & (values < self._high), np.isnan(values)
        return (
            np.logical_and.reduceat(inside | (absent & self._missing), self._starts),
            np.logical_and.reduceat(inside | absent, self._starts),
        )
