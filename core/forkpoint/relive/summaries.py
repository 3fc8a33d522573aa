"""A stay's history at a decision, as a row of numbers. Training, `predict` and the feature service all ask here."""

from typing import NamedTuple

import numpy as np

from forkpoint.base.compiled import compiled
from forkpoint.base.records import Floats, Ints
from forkpoint.relive.context import UNITS, Encoders
from forkpoint.relive.histories import Histories
from forkpoint.relive.setting import Setting

REMEMBERED_DECISIONS = 12
TREATMENT = "earlier treatment"


class Column(NamedTuple):
    name: str
    covariate: str


class Summariser:
    def __init__(self, setting: Setting, encoders: Encoders | None = None) -> None:
        self.setting, self.encoders = setting, encoders
        self._changing = setting.longitudinal
        self._fixed = np.setdiff1d(np.arange(len(setting.columns)), self._changing)

    def __call__(self, histories: Histories, stage: int, stays: Ints) -> Floats:
        """(stays, `columns(stage)`), from the rows up to that decision and the actions before it."""
        times, starts = self.setting.decision_times, histories.offsets[stays]
        ends = histories.ends(stays, times[stage])
        first, last, average = _running(histories.values, starts, ends)
        parts = [first[:, self._fixed]]
        for kind in self._kinds(stage):
            if kind == "context" and self.encoders:
                parts.append(self.encoders.vectors(stage, histories.values[:, self._changing], starts, ends))
            elif kind == "change":
                before = _running(histories.values, starts, histories.ends(stays, times[stage - 1]))[1]
                parts.append((last - before)[:, self._changing])
            else:
                parts.append({"baseline": first, "last": last, "average": average}[kind][:, self._changing])
        earlier = histories.actions[stays][:, self._remembered(stage)]
        given = earlier[:, :, None] == np.arange(1, self.setting.undecided + 1)
        return np.hstack([*parts, given.reshape(len(stays), earlier.shape[1] * self.setting.undecided)])

    def columns(self, stage: int) -> list[Column]:
        setting, names, owners = self.setting, self.setting.covariates, self.setting.columns
        columns = [Column(names[n], owners[n]) for n in self._fixed]
        for kind in self._kinds(stage):
            suffixes = [f"context{unit + 1}" for unit in range(UNITS)] if kind == "context" else [kind]
            columns += [Column(f"{names[n]}:{suffix}", owners[n]) for n in self._changing for suffix in suffixes]
        for earlier in self._remembered(stage):
            labels = (*setting.actions[1:], "no decision")
            columns += [Column(f"{label}@{setting.decision_times[earlier]:g}", TREATMENT) for label in labels]
        return columns

    def latest(self, histories: Histories, stage: int, stays: Ints) -> Floats:
        """Each covariate's last value."""
        ends = histories.ends(stays, self.setting.decision_times[stage])
        return np.asarray(_running(histories.values, histories.offsets[stays], ends)[1])

    def _kinds(self, stage: int) -> tuple[str, ...]:
        if not len(self._changing):
            return ()
        if not stage:
            return ("last",)
        return (
            ("last", "change", "average", "baseline") if self.setting.summary == "history" else (self.setting.summary,)
        )

    def _remembered(self, stage: int) -> range:
        """The paper's models leave earlier treatment out, and so mix patients whose futures differ because of it."""
        is_left_out = self.setting.published and self.setting.summary != "history"
        return range(stage if is_left_out else max(0, stage - REMEMBERED_DECISIONS), stage)


@compiled
def _running(values: Floats, starts: Ints, ends: Ints) -> Floats:
    """(3, runs, covariates): the first, last and mean of the measured values in each run of rows."""
    found = np.full((3, len(starts), values.shape[1]), np.nan)
    for run in range(len(starts)):
        for column in range(values.shape[1]):
            count, total = 0, 0.0
            for row in range(starts[run], ends[run]):
                value = values[row, column]
                if not np.isnan(value):
                    if not count:
                        found[0, run, column] = value
                    found[1, run, column] = value
                    count, total = count + 1, total + value
            if count:
                found[2, run, column] = total / count
    return found
