"""What was measured and done in each stay, in the form that summaries are made from."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import require_columns
from forkpoint.base.records import Flags, Floats, Ints, offsets_of
from forkpoint.features.categories import level_codes
from forkpoint.features.decisions import in_stay_order, plain_label
from forkpoint.features.table import DecisionTable
from forkpoint.relive.setting import DECIMALS, Setting

UNSEEN = -1
"""In place of a yes or no. It is outside every range seen in training, so a regime defers."""


@dataclass(frozen=True)
class Histories:
    offsets: Ints
    """Where each stay's rows begin, and then their total."""
    time: Floats
    """For each row, rising within a stay."""
    values: Floats
    """(rows, covariates)"""
    actions: Ints
    """(stays, decisions)"""
    row: Ints
    """Each row's position in the table."""

    @classmethod
    def of(cls, table: DecisionTable, setting: Setting) -> Self:
        table.require_made_as(setting.spec)
        frame = table.frame
        require_columns("the table", list(frame.columns), setting.columns)
        stay, order = in_stay_order(frame)
        stay, time = stay[order], frame["time"].to_numpy()[order].round(DECIMALS)
        levels = [_levels(frame[name].take(order), name, setting) for name in dict(setting.levels)]
        values = np.ascontiguousarray(np.column_stack([table.matrix(setting.inputs, order), *levels]))

        offsets, stage = offsets_of(np.bincount(stay)), setting.stages_at(time)
        actions = np.full((len(offsets) - 1, len(setting.decision_times)), setting.undecided)
        if "action" in frame:
            acted = np.flatnonzero((stage >= 0) & table.decided[order])
            actions[stay[acted], stage[acted]] = coded(frame["action"].take(order[acted]), setting, "the table has")
        return cls(offsets, time, values, actions, order)

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def stay(self) -> Ints:
        """For each row."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def ends(self, stays: Ints, time: float) -> Ints:
        """Where each of these stays' rows up to that time end."""
        known = np.append(0, np.cumsum(self.time <= time))
        return np.asarray(self.offsets[stays] + known[self.offsets[stays + 1]] - known[self.offsets[stays]])


class Outcomes(NamedTuple):
    """For each stay."""

    followup: Floats
    died: Flags
    patient: Ints

    @classmethod
    def of(cls, table: DecisionTable) -> Self:
        frame = table.frame
        stay, order = in_stay_order(frame)
        first = order[offsets_of(np.bincount(stay))[:-1]]
        followup, time = table.matrix(["followup", "time"]).T
        for fault, rows in (
            ("has a row where followup is empty or negative", ~(followup >= 0)),
            (
                "has rows that disagree on followup, which counts from the start on every row",
                followup != followup[first][stay],
            ),
            (
                "has an action after followup ended; are time and followup in one unit?",
                table.decided & (time > followup),
            ),
        ):
            if rows.any():
                raise ForkpointError(f"subject {frame['subject_id'].iloc[rows.argmax()]} {fault}")
        patient = pd.factorize(frame["subject_id"].take(first))[0]
        return cls(followup[first], frame["died"].to_numpy()[first] == 1, patient)


def _levels(column: "pd.Series[str]", name: str, setting: Setting) -> Floats:
    codes, found = level_codes(column)
    known = [value for owner, value in setting.levels if owner == name]
    marks = np.array([[value == level for level in known] for value in [*found, None]], float)
    marks[~marks.any(axis=1)] = UNSEEN if name in setting.complete else 0
    marks[-1] = np.nan
    return marks[codes]


def coded(labels: "pd.Series[str]", setting: Setting, whose: str) -> Ints:
    """Positions among the setting's actions, and -1 where there is no label."""
    codes, found = pd.factorize(labels)
    known = [plain_label(action) for action in setting.actions]
    if unknown := [label for label in found if plain_label(label) not in known]:
        raise ForkpointError(f"{whose} the action {unknown[0]!r}, but the arms are {', '.join(setting.actions)}")
    return np.asarray(np.array([known.index(plain_label(label)) for label in found] + [-1])[codes])
