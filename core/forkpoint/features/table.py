"""The decision table: one row for each subject and time. Every method trains from one."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from forkpoint.base.cells import Column, Locate, Numbers, as_flags, as_labels, is_text
from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import column_name, require_columns
from forkpoint.base.records import Flags, Floats, Ints, Record
from forkpoint.base.toml_files import validated
from forkpoint.cohort.concepts import Concept, catalogue
from forkpoint.features.feature_sets import spec_of
from forkpoint.features.spec import FeatureSpec, Origin, Requirement, Source
from forkpoint.features.studies import KINDS, Study

KEYS = ("subject_id", "time")
LABELS = ("subject_id", "stay_id", "action")
NOT_FEATURES = (*LABELS, "time", "died", "followup")
STUDY = "forkpoint_study"
"""A table made with other than the default settings has them in this column, since CSV has no other room for them."""
SKETCH, SKETCH_FEATURES = 32, 8
NUMERIC = (np.dtype(np.float64), np.dtype(np.int8))


class TrainingDataError(ForkpointError):
    """A model was to be judged on the very table that it learned from."""


@dataclass(frozen=True)
class DecisionTable:
    frame: pd.DataFrame
    """Labels are text, and `time`, `died`, `followup` and the features are floats, or small integers for flags."""
    spec: FeatureSpec | None = None
    """How the engine made the features. None for a user's own table."""
    origin: Origin = "unknown"
    flow: dict[str, int] = field(default_factory=dict)
    """The stays left after each cohort rule."""
    faults: dict[str, str] = field(default_factory=dict)
    """Why a column that looks numeric cannot be read. It matters only if that column is used."""

    @classmethod
    def of(
        cls, frame: pd.DataFrame, place: str = "the table", locate: Locate | None = None, *, semicolons: bool = False
    ) -> Self:
        """Check and type a user's table. `semicolons` says that they separated its fields."""
        frame = frame.rename(columns=lambda name: column_name(str(name))).reset_index(drop=True)
        require_columns(place, list(frame.columns), KEYS)
        where: Locate = locate or (lambda row: f"{place} row {row + 1}")
        columns: dict[str, Any] = {}
        faults = {}
        for name in filter(None, frame.columns):
            try:
                columns[name] = _typed(name, frame[name], where, semicolons)
            except ForkpointError as error:
                if name in NOT_FEATURES:
                    raise
                columns[name], faults[name] = frame[name], str(error)
        frame = pd.DataFrame(columns, copy=False)
        for name in KEYS:
            if frame[name].isna().any():
                raise ForkpointError(f"{where(int(frame[name].isna().argmax()))}: {name} is empty")
        return cls(frame, _spec_shown(frame, place), faults=faults)

    @property
    def features(self) -> list[str]:
        """The numeric columns that a model may learn from."""
        withheld = {*NOT_FEATURES, *(f.name for f in (self.spec.features if self.spec else ()) if f.for_scope)}
        numeric = (str(name) for name, kind in self.frame.dtypes.items() if kind in NUMERIC or name in self.faults)
        return [name for name in numeric if name not in withheld]

    @property
    def text_columns(self) -> list[str]:
        """Those that a model may adjust for. A cohort's ethnicity serves only to compare subgroups."""
        withheld = {*NOT_FEATURES, *self.faults, STUDY, *["ethnicity"] * (self.spec is not None)}
        return [str(name) for name, kind in self.frame.dtypes.items() if kind not in NUMERIC and name not in withheld]

    @property
    def scope(self) -> tuple[Requirement, ...]:
        return self.spec.scope if self.spec else ()

    @property
    def decided(self) -> Flags:
        """The rows that are decisions."""
        acted = self.frame["action"].notna().to_numpy()
        if self.spec is None:
            return acted
        return acted & self.spec.in_scope({name: self.matrix([name])[:, 0] for name in self.spec.scope_names})

    def reasons_for_no_decision(self) -> dict[str, int]:
        """How many rows fail each requirement of the scope, having passed those before it."""
        reasons, left = {}, np.ones(len(self.frame), bool)
        for requirement in self.scope:
            test = requirement.condition
            failing = left & ~test.holds(self.matrix([test.feature])[:, 0])
            if failing.any() and self.spec:
                feature = self.spec.feature(test.feature)
                reasons[requirement.otherwise or f"not {test.in_words(feature.label, feature.unit)}"] = int(
                    failing.sum()
                )
            left &= ~failing
        return reasons

    def require_made_as(self, spec: FeatureSpec | None) -> None:
        """Refuse a table whose features do not mean what a model's did."""
        if spec and self.spec:
            own, other = spec.study.definitions, self.spec.study.definitions
            if differing := [key for key in own if own[key] != other.get(key)]:
                raise ForkpointError(
                    f"the table was made with the study's {differing[0]} as {other.get(differing[0])}, and the model "
                    f"with {own[differing[0]]}; use the cohort, or make the table with the model's settings"
                )

    @property
    def fingerprint(self) -> str:
        """Of who was treated how and how they fared. The order of rows and the features do not count."""
        return hashlib.sha256(np.sort(self._row_hashes(())).tobytes()).hexdigest()

    def sketch(self, columns: Sequence[str]) -> tuple[int, ...]:
        hashes = self._row_hashes(columns)
        return tuple(np.unique(np.sort(hashes)[:SKETCH]).tolist())

    def _row_hashes(self, columns: Sequence[str]) -> Ints:
        features = [name for name in columns if self.frame[name].dtype in NUMERIC][:SKETCH_FEATURES]
        rows = self.frame[
            [it for it in ("subject_id", "time", "action", "died", "followup", *features) if it in self.frame]
        ]
        numbers = dict.fromkeys(rows.columns.difference(list(LABELS)), np.float32)
        return np.asarray(pd.util.hash_pandas_object(rows.astype(numbers), index=False))

    def require_fit_to_judge(self, source: Source) -> None:
        """Refuse a table on which a model would look better or worse than it is."""
        if self.fingerprint == source.fingerprint:
            raise TrainingDataError("these are the patients that the model was trained on, which would flatter it")
        for name in source.columns:
            if name not in self.frame or (self.spec is None and self.frame[name].isna().all()):
                raise ForkpointError(
                    f"the table has no values of {name}, which training adjusted for; "
                    "without it an evaluation would be confounded"
                )
        hashes = self._row_hashes(source.columns)
        if source.sketch and 2 * len(set(hashes[hashes <= max(source.sketch)].tolist()) & set(source.sketch)) > len(
            source.sketch
        ):
            raise ForkpointError("it holds most of the patients that the model was trained on, which would flatter it")

    def matrix(self, names: Sequence[str], rows: Ints | None = None) -> Floats:
        """These features, as (rows, features)."""
        require_columns("the table", list(self.frame.columns), names)
        if faulty := [name for name in names if name in self.faults]:
            raise ForkpointError(f"{self.faults[faulty[0]]} (the config's features can leave a column out)")
        if text := [name for name in names if self.frame[name].dtype not in NUMERIC]:
            raise ForkpointError(f"the table's column {text[0]} holds text, where numbers are needed")
        chosen = self.frame[list(names)]
        return (chosen if rows is None else chosen.take(rows)).to_numpy(np.float64)


class _Settings(Record):
    study: Study
    concepts: dict[str, Concept] = {}  # noqa: RUF012


def study_column(spec: FeatureSpec, rows: int) -> dict[str, Any]:
    """Nothing, for a study with its default settings."""
    known = catalogue().concepts
    own = {name: concept for name, concept in spec.concepts.items() if known.get(name) != concept}
    settings = _Settings(study=spec.study, concepts=own).model_dump(mode="json", exclude_defaults=True)
    if not settings["study"] and not own:
        return {}
    settings["study"]["name"] = spec.study.name
    return {STUDY: pd.Categorical.from_codes(np.zeros(rows, np.int8), pd.Index([json.dumps(settings)]))}


def _spec_shown(frame: pd.DataFrame, place: str) -> FeatureSpec | None:
    """A table that `forkpoint features` wrote is known by the columns of its scope."""
    candidates = [spec_of(kind()) for kind in KINDS.values()]
    if STUDY in frame and len(written := frame[STUDY].unique()):
        try:
            [stated] = map(json.loads, written)
        except (ValueError, TypeError, RecursionError):
            raise ForkpointError(
                f"{place}: the column {STUDY} is damaged, or its rows are of different studies"
            ) from None
        settings = validated(_Settings, stated, f"{place}, column {STUDY}")
        candidates = [spec_of(settings.study, settings.concepts)]
    return next((spec for spec in candidates if all(name in frame for name in spec.scope_names)), None)


def _typed(name: str, column: Column, where: Locate, semicolons: bool) -> "Column | Floats":
    if name in LABELS:
        return as_labels(column)
    if name == "died":
        return as_flags(name, column, where)
    if name not in NOT_FEATURES and (column.dtype == np.int8 or is_text(column)):
        return column
    return Numbers(name, semicolons=semicolons).read(column, where)
