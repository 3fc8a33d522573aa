"""A cohort in memory, and the folder that stores one."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from forkpoint.base.errors import ForkpointError, require_format
from forkpoint.base.files import require_vacant, staged
from forkpoint.base.headers import require_columns
from forkpoint.base.records import Ints
from forkpoint.cohort.concepts import catalogue

FORMAT_VERSION = 1
MANIFEST = "cohort.json"
TIME = "datetime64[us]"
STAY_COLUMNS = {
    "stay_id": "str",
    "subject_id": "str",
    "admitted": TIME,
    "discharged": TIME,
    "died_at": TIME,
    "last_seen": TIME,
    "age": "float64",
    "sex": "str",
}
EVENT_COLUMNS = {
    "stay_id": "category",
    "time": TIME,
    "available": TIME,
    "concept": "category",
    "value": "float64",
    "secondary": "bool",
}


@dataclass(frozen=True)
class Cohort:
    """ICU stays and what was recorded in them. Make one with `build` or `load`, which check and order the tables."""

    stays: pd.DataFrame
    """One row per stay, in order of admission."""
    events: pd.DataFrame
    """In order of stay, then of `available`. The categories of `stay_id` are the rows of `stays`."""
    source: str
    simulated: bool
    notes: dict[str, int] = field(default_factory=dict)
    """How many rows the reader dropped or changed, by reason."""

    @classmethod
    def build(
        cls,
        stays: pd.DataFrame,
        events: pd.DataFrame,
        *,
        source: str,
        simulated: bool,
        notes: dict[str, int] | None = None,
    ) -> Self:
        stays = _typed("the stays table", stays, STAY_COLUMNS, ["stay_id", "subject_id", "admitted", "discharged"])
        events = _typed("the events table", events, EVENT_COLUMNS, ["stay_id", "time", "available", "concept"])
        if stays.empty:
            raise ForkpointError(f"{source} has no usable stays")
        if len(repeated := stays["stay_id"][stays["stay_id"].duplicated()]):
            raise ForkpointError(f"the stays table has stay {repeated.iloc[0]} more than once")
        stays = stays.sort_values(["admitted", "stay_id"], ignore_index=True)
        events = events.assign(
            stay_id=_among(events["stay_id"], stays["stay_id"].tolist(), "stay"),
            concept=_among(events["concept"], list(catalogue().concepts), "concept"),
            available=np.maximum(events["time"].to_numpy(), events["available"].to_numpy()),
        )
        return cls(stays, _in_order(events), source, simulated, notes or {})

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        if not folder.is_dir():
            raise ForkpointError(f"there is no folder {folder}")
        if not (folder / MANIFEST).is_file():
            raise ForkpointError(
                f"{folder} is not a cohort: it has no {MANIFEST}. Make one with `forkpoint ingest` or "
                "`forkpoint simulate`"
            )
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            require_format(f"the cohort in {folder}", manifest["format_version"], FORMAT_VERSION)
            about = {key: manifest[key] for key in ("source", "simulated", "notes")}
            stays, events = (pq.read_table(folder / f"{name}.parquet").to_pandas() for name in ("stays", "events"))
        except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
            raise ForkpointError(f"the cohort in {folder} is damaged: {type(error).__name__}: {error}") from None
        return cls.build(stays, events, **about)

    def save(self, folder: str | Path) -> None:
        require_vacant(Path(folder))
        with staged(Path(folder)) as draft:
            draft.mkdir(mode=0o700)
            for name, table in (("stays", self.stays), ("events", self.events)):
                table.to_parquet(draft / f"{name}.parquet", index=False)
            (draft / MANIFEST).write_text(json.dumps({"format_version": FORMAT_VERSION, **self.summary()}, indent=2))

    def summary(self) -> dict[str, object]:
        return {
            "source": self.source,
            "simulated": self.simulated,
            "stays": len(self.stays),
            "patients": self.stays["subject_id"].nunique(),
            "events": len(self.events),
            "notes": self.notes,
        }

    def select(self, stays: pd.DataFrame) -> Self:
        """The cohort of these rows of `stays` alone."""
        if len(stays) == len(self.stays):
            return self
        events = self.events[self.events["stay_id"].isin(stays["stay_id"])]
        return self.build(stays, events, source=self.source, simulated=self.simulated, notes=self.notes)

    @cached_property
    def event_offsets(self) -> Ints:
        """Where each stay's events begin, and then their total."""
        codes = self.events["stay_id"].cat.codes.to_numpy()
        return np.searchsorted(codes, np.arange(len(self.stays) + 1, dtype=codes.dtype))

    @cached_property
    def left(self) -> Ints:
        """When each stay ended. Records often date the discharge after the death."""
        return microseconds(
            self.stays["discharged"].mask(lambda time: self.stays["died_at"] < time, self.stays["died_at"])
        )


def microseconds(times: "pd.Series[pd.Timestamp]") -> Ints:
    return times.to_numpy(TIME).view(np.int64)


def digest(*tables: pd.DataFrame) -> str:
    """A hash of these tables' column names and values."""
    hasher = hashlib.sha256()
    for table in tables:
        hasher.update(json.dumps(list(table.columns)).encode())
        hasher.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return hasher.hexdigest()


def _typed(place: str, table: pd.DataFrame, types: dict[str, str], never_empty: list[str]) -> pd.DataFrame:
    require_columns(place, list(table.columns), types)
    if gaps := [name for name in never_empty if table[name].isna().any()]:
        raise ForkpointError(f"{place} has rows with no {gaps[0]}")
    try:
        return table[list(types)].astype(types)
    except (TypeError, ValueError) as error:
        raise ForkpointError(f"{place} has a column of the wrong type: {error}") from None


def _among(column: "pd.Series[str]", known: list[str], what: str) -> "pd.Series[Any]":
    coded = column.cat.rename_categories(str).cat.set_categories(known)
    if coded.isna().any():
        raise ForkpointError(f"the events table names an unknown {what}: {column[coded.isna()].iloc[0]}")
    return coded


def _in_order(events: pd.DataFrame) -> pd.DataFrame:
    stay, available = events["stay_id"].cat.codes.to_numpy(), microseconds(events["available"])
    step = np.diff(stay)
    if not ((step > 0) | ((step == 0) & (np.diff(available) >= 0))).all():
        events = events.take(np.lexsort((available, stay)))
    return events.reset_index(drop=True)
