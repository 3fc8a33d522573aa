"""A table's decisions as arrays, checked for training."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd

from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import column_name, require_columns
from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.features.categories import common_levels
from forkpoint.features.feature_sets import ACTIONS
from forkpoint.features.spec import Source
from forkpoint.features.table import DecisionTable

ESSENTIAL = ("map", "vasopressor_running")
"""Of the engine's features, those without which a rule would not say which decision it is about."""
MOST_ACTIONS = 100
USUALLY = 0.1


@dataclass(frozen=True)
class Decisions:
    """In order of patient, stay and time."""

    table: DecisionTable
    names: tuple[str, ...]
    labels: tuple[str, ...]
    features: Floats
    """(rows, names)"""
    levels: Flags
    """(rows, levels): the common values of text columns and codes. They are adjusted for, but make no rules."""
    level_columns: tuple[str, ...]
    level_values: tuple[str, ...]
    """The column that each level is of, and its value there."""
    complete_columns: tuple[str, ...]
    """Those that have no other value."""
    action: Ints
    patient: Ints
    stay: Ints
    step: Ints
    """Rises by one from each of the table's rows to the next, decision or not."""
    survived: Floats
    row: Ints
    """The position in the table."""
    steps_left: Ints
    """How many more rows its stay has."""
    in_order: Callable[[Ints], Ints]
    """The position in the table of the row at each step."""

    @classmethod
    def of(cls, table: DecisionTable, features: tuple[str, ...] | None, known_labels: tuple[str, ...] = ()) -> Self:
        """`known_labels` come first among the labels, whether or not the table has them."""
        frame = table.frame
        require_columns("the table", list(frame.columns), ["action", "died", "followup"])
        numeric, textual = table.features, table.text_columns
        wanted = sorted(set(map(column_name, features)) if features else numeric + textual)
        essential = ESSENTIAL if table.spec else ()
        names = tuple(sorted(name for name in numeric if name in wanted or name in essential))
        if outside := [name for name in wanted if name not in numeric and name not in textual]:
            raise ForkpointError(f"the config's features name {outside[0]}, which is not a feature of the table")
        patient = pd.factorize(frame["subject_id"], sort=True)[0]
        stay, order = in_stay_order(frame)
        _check_outcomes(frame, stay, order)
        step = np.flatnonzero(table.decided[order])
        if not len(step):
            raise ForkpointError("the table has no decisions: no row has an action")
        row = order[step]
        steps_left = np.searchsorted(stay[order], stay[row], "right") - 1 - step
        labels, action = _coded(frame["action"].take(row))
        if known_labels:
            spelled = {plain_label(label): label for label in known_labels}
            labels = tuple(spelled.get(plain_label(label), label) for label in labels)
            every = tuple(dict.fromkeys(known_labels + labels))
            labels, action = every, np.array([every.index(label) for label in labels])[action]
        survived = 1 - frame["died"].to_numpy()[row]
        values = table.matrix(names, row)
        measured = np.count_nonzero(~np.isnan(values), axis=0) > 0
        names = tuple(compress(names, measured))
        text = [name for name in wanted if name in textual]
        own = [name for name in names if not (table.spec and name in table.spec.names)]
        described = table, names, labels, values if measured.all() else values[:, measured]
        return cls(
            *described,
            *common_levels(frame[text + own].take(row), text, patient[row], action, survived),
            action,
            patient[row],
            stay[row],
            step,
            survived,
            row,
            steps_left,
            order.take,
        )

    def __len__(self) -> int:
        return len(self.row)

    @property
    def patients(self) -> int:
        return distinct(self.patient)

    @cached_property
    def confounders(self) -> Floats:
        return np.column_stack([self.features, self.levels]) if self.level_columns else self.features

    @property
    def source(self) -> Source:
        usual = compress(self.names, np.isnan(self.features).mean(axis=0) < 1 - USUALLY)
        columns = tuple(dict.fromkeys([*usual, *self.level_columns]))
        return Source(fingerprint=self.table.fingerprint, sketch=self.table.sketch(columns), columns=columns)

    def column(self, name: str) -> Floats:
        return self.features[:, self.names.index(name)]

    def columns(self, names: list[str]) -> Floats:
        return self.features[:, [self.names.index(name) for name in names]]

    def take(self, rows: Flags | Ints) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: value[rows] for name, value in values.items() if isinstance(value, np.ndarray)})  # type: ignore[arg-type]

    def patient_ranks(self, random: np.random.Generator) -> Floats:
        return patient_ranks(self.patient, random)


def patient_ranks(patient: Ints, random: np.random.Generator) -> Floats:
    """For each row, its patient's place in a shuffle, scaled to lie from 0 up to 1. All splits are by patient."""
    patients, position = np.unique(patient, return_inverse=True)
    return (random.permutation(len(patients)) / len(patients))[position]


def distinct(ordered: Ints) -> int:
    """The number of different values in an ordered array."""
    return int(np.count_nonzero(np.diff(ordered))) + bool(len(ordered))


def run_starts(ordered: Ints) -> Ints:
    """Where each stay's or patient's rows begin, in an ordered array of their numbers."""
    return np.flatnonzero(np.diff(ordered, prepend=-1))


def plain_label(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def in_stay_order(frame: pd.DataFrame) -> tuple[Ints, Ints]:
    """Each row's stay, and the rows in order of stay and time."""
    keys = [name for name in ("subject_id", "stay_id") if name in frame]
    stay, time = np.asarray(frame.groupby(keys, dropna=False).ngroup(), np.int64), frame["time"].to_numpy()
    order = np.lexsort((time, stay))
    if (repeated := (np.diff(stay[order]) == 0) & (np.diff(time[order]) == 0)).any():
        raise ForkpointError(
            f"subject {frame['subject_id'].iloc[order[repeated.argmax()]]} has two rows for one time; "
            "if they are of different stays, add a stay_id column"
        )
    return stay, order


def _coded(actions: "pd.Series[str]") -> tuple[tuple[str, ...], Ints]:
    codes, found = pd.factorize(actions)
    if len(found) > MOST_ACTIONS:
        raise ForkpointError(f"the table has {len(found):,} different actions; the most is {MOST_ACTIONS}")
    plain = [plain_label(label) for label in found]
    if set(plain).issubset(ACTIONS):
        spelled, labels = plain, tuple(action for action in ACTIONS if action in plain)
    else:
        spelled, labels = list(found), tuple(sorted(found))
        for label, key in zip(spelled, plain, strict=True):
            if (first := spelled[plain.index(key)]) != label:
                raise ForkpointError(f"the actions {first!r} and {label!r} look like one; spell each action one way")
    return labels, np.array([labels.index(label) for label in spelled])[codes]


def _check_outcomes(frame: pd.DataFrame, stay: Ints, order: Ints) -> None:
    died = frame["died"].to_numpy()[order]
    same_stay = np.append(np.diff(stay[order]) == 0, False)
    for fault, rows in (
        ("has a row where died is empty", np.isnan(died)),
        (
            "has rows that disagree on died, which must say on every row how follow-up ended",
            same_stay & (died != np.roll(died, -1)),
        ),
    ):
        if rows.any():
            raise ForkpointError(f"subject {frame['subject_id'].iloc[order[rows.argmax()]]} {fault}")
