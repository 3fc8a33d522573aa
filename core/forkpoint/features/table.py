"""The decision table: one row for each subject and time. Every method trains from one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import column_name, require_columns
from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.features.cells import Locate, as_labels, as_numbers, as_outcome, is_text
from forkpoint.features.hypotension import hypotension_spec
from forkpoint.features.spec import FeatureSpec, Origin, Requirement

KEYS = ("subject_id", "time")
LABELS = ("subject_id", "stay_id", "action")
NOT_FEATURES = (*LABELS, "time", "died", "followup")


@dataclass(frozen=True)
class DecisionTable:
    frame: pd.DataFrame
    """Labels are text, and `time`, `died`, `followup` and the features are floats."""
    spec: FeatureSpec | None = None
    """How the engine made the features. None for a user's own table."""
    origin: Origin = "unknown"
    flow: dict[str, int] = field(default_factory=dict)
    """The stays left after each cohort rule."""
    faults: dict[str, str] = field(default_factory=dict)
    """Why a column that looks numeric cannot be read. It matters only if that column is used."""

    @classmethod
    def of(cls, frame: pd.DataFrame, place: str = "the table", locate: Callable[[int], str] | None = None) -> Self:
        """Check and type a user's table. `locate` names the row at a position, for messages."""
        frame = frame.rename(columns=lambda name: column_name(str(name))).reset_index(drop=True)
        require_columns(place, list(frame.columns), KEYS)
        where: Locate = locate or (lambda row: f"{place} row {row + 1}")
        frame, faults = frame.drop(columns="", errors="ignore"), {}
        for name in frame.columns:
            try:
                frame[name] = _typed(name, frame[name], where)
            except ForkpointError as error:
                if name in NOT_FEATURES:
                    raise
                faults[name] = str(error)
        for name in KEYS:
            if frame[name].isna().any():
                raise ForkpointError(f"{where(int(frame[name].isna().argmax()))}: {name} is empty")
        spec = hypotension_spec()
        # A table that `forkpoint features` wrote keeps its scope, even where its file had no room to say so.
        scoped = all(requirement.condition.feature in frame for requirement in spec.scope)
        return cls(frame, spec if scoped else None, faults=faults)

    @property
    def features(self) -> list[str]:
        """The numeric columns that a model may learn from."""
        withheld = {*NOT_FEATURES, *(f.name for f in (self.spec.features if self.spec else ()) if f.for_scope)}
        numeric = (str(name) for name, kind in self.frame.dtypes.items() if kind == np.float64 or name in self.faults)
        return [name for name in numeric if name not in withheld]

    @property
    def text_columns(self) -> list[str]:
        numeric = {*NOT_FEATURES, *self.faults, *self.frame.select_dtypes(np.float64).columns}
        return [name for name in self.frame.columns if name not in numeric]

    @property
    def scope(self) -> tuple[Requirement, ...]:
        return self.spec.scope if self.spec else ()

    @property
    def decided(self) -> Flags:
        """The rows that are decisions."""
        acted = self.frame["action"].notna().to_numpy()
        if self.spec is None:
            return acted
        tested = {requirement.condition.feature for requirement in self.scope}
        return acted & self.spec.in_scope({name: self.matrix([name])[:, 0] for name in tested})

    def matrix(self, names: Sequence[str], rows: Ints | None = None) -> Floats:
        """These features, as (rows, features)."""
        require_columns("the table", list(self.frame.columns), names)
        if faulty := [name for name in names if name in self.faults]:
            raise ForkpointError(f"{self.faults[faulty[0]]} (the config's features can leave a column out)")
        if text := [name for name in names if self.frame[name].dtype != np.float64]:
            raise ForkpointError(f"the table's column {text[0]} holds text, where numbers are needed")
        chosen = self.frame[list(names)]
        return (chosen if rows is None else chosen.take(rows)).to_numpy(np.float64)


def _typed(name: str, column: "pd.Series[str]", where: Locate) -> "pd.Series[str] | Floats":
    if name in LABELS:
        return as_labels(column)
    if name == "died":
        return as_outcome(column, where)
    if name not in NOT_FEATURES and is_text(column):
        return column
    return as_numbers(name, column, where)
