"""Which region a patient is in. Training, evaluation, `predict` and serving all ask here."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Flags, Floats, Ints, offsets_of
from forkpoint.features.conditions import Condition
from forkpoint.regions.model import RegionModel

UNMEASURED = "a value that a rule needs is not measured"


class Assignment(NamedTuple):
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
        self.obstacles, self._width, self._atlas = obstacles_of(model), len(model.inputs), model.atlas
        rules = [() if model.atlas else region.rule for region in model.regions]
        self._matcher = _Matcher(
            [(it.condition, self.obstacles.index(it.otherwise or "")) for it in scope],
            model.familiar,
            rules,
            model.inputs,
        )
        self._atlas_columns = [model.inputs.index(name) for name in model.atlas.names] if model.atlas else []
        self._advice = np.array([-1] + [model.actions.index(r.advice) if r.advice else -1 for r in model.regions])

    def assign(self, features: Floats) -> Assignment:
        """`features` is (rows, the model's inputs), with NaN for what was not measured."""
        if features.ndim != 2 or features.shape[1] != self._width:
            raise ForkpointError(f"the model needs {self._width} features in each row")
        region = (found := self._matcher(features))[0]
        if self._atlas and len(in_scope := np.flatnonzero(region)):
            region[in_scope] = self._atlas.regions_of(features[in_scope][:, self._atlas_columns])
        return Assignment(region, found[1], found[2].astype(bool))

    def advised(self, assignment: Assignment) -> Ints:
        """The position of the advised action among the model's, or -1 where the model defers."""
        return np.where(assignment.unfamiliar, -1, self._advice[assignment.region])


def obstacles_of(model: RegionModel) -> tuple[str, ...]:
    return "", UNMEASURED, *(it.otherwise for it in (model.spec.scope if model.spec else ()) if it.otherwise)


def rule_met(rules: Sequence[Sequence[Condition]], names: Sequence[str], features: Floats) -> Ints:
    """For rows that are known to be in scope, the position of the rule that each meets, or -1."""
    return np.asarray(_Matcher([], (), rules, names)(features)[0] - 1)


class _Matcher:
    def __init__(
        self,
        scope: Sequence[tuple[Condition, int]],
        familiar: Sequence[Condition],
        rules: Sequence[Sequence[Condition]],
        inputs: Sequence[str],
    ) -> None:
        groups, self._scope = (
            [*([it] for it, _ in scope), familiar, *rules],
            np.array([it for _, it in scope], np.int64),
        )
        flat = [condition for group in groups for condition in group]
        low, high = np.array([it.bounds for it in flat], float).reshape(-1, 2).T.copy()
        columns, needed = (
            np.array([inputs.index(it.feature) for it in flat], np.int64),
            np.array([not it.missing for it in flat], bool),
        )
        self._groups = offsets_of([len(group) for group in groups]), columns, low, high, needed

    def __call__(self, features: Floats) -> Ints:
        # One kind of array means one compiled version of the loop.
        if (rows := np.ascontiguousarray(features, np.float64)).flags.writeable:
            (rows := rows.view()).flags.writeable = False
        return self._match(rows, *self._groups, self._scope)

    @cached_property
    def _match(self) -> Callable[..., Ints]:
        from forkpoint.regions.matching import match  # A process that never assigns needs no Numba.

        return match
