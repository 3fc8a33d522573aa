"""A cohort in memory."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import TIME, Ints
from forkpoint.cohort.stays import checked_stays, ends, microseconds, typed
from forkpoint.cohort.storage import (
    About,
    Summary,
    event_part,
    new_cohort_folder,
    read_cohort,
    write_events,
    write_rest,
)

EVENT_COLUMNS = {
    "stay_id": "category",
    "time": TIME,
    "available": TIME,
    "concept": "category",
    "value": "float64",
    "secondary": "bool",
}
EVENTS_PER_PART = 1 << 20


@dataclass(frozen=True)
class Cohort:
    """ICU stays and what was recorded in them. Make one with `build` or `load`, which check and order the tables."""

    stays: pd.DataFrame
    """One row per stay, in order of admission."""
    events: pd.DataFrame
    """In order of stay, then of `available`. The categories of `stay_id` are the rows of `stays`."""
    about: About

    @classmethod
    def build(cls, stays: pd.DataFrame, events: pd.DataFrame, *, source: str, simulated: bool) -> Self:
        return cls.of(stays, events, About(source=source, simulated=simulated))

    @classmethod
    def of(cls, stays: pd.DataFrame, events: pd.DataFrame, about: About) -> Self:
        stays = checked_stays(stays, about.source)
        events = typed("the events table", events, EVENT_COLUMNS, ["stay_id", "time", "available", "concept"])
        events = events.assign(
            stay_id=_among(events["stay_id"], stays["stay_id"].tolist(), "stay"),
            concept=_among(events["concept"], list(about.all_concepts), "concept"),
        )
        if (early := events["available"] < events["time"]).any():
            events["available"] = events["available"].mask(early, events["time"])
        return cls(stays, _in_order(events), about)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        return cls.of(*read_cohort(Path(folder)))

    def save(self, folder: str | Path) -> Summary:
        names = self.stays["stay_id"].tolist(), list(self.about.all_concepts)
        columns = self.columns
        parts = (
            event_part(*names, {name: cells[first : first + EVENTS_PER_PART] for name, cells in columns.items()})
            for first in range(0, len(self.events), EVENTS_PER_PART)
        )
        with new_cohort_folder(Path(folder)) as draft:
            return write_rest(draft, self.stays, self.about, write_events(draft, parts))

    def select(self, stays: pd.DataFrame) -> Self:
        """The cohort of these rows of `stays` alone."""
        if len(stays) == len(self.stays):
            return self
        return self.of(stays, self.events[self.events["stay_id"].isin(stays["stay_id"])], self.about)

    @cached_property
    def columns(self) -> dict[str, Any]:
        """The events' columns as arrays, with positions for names and microseconds for times."""
        events = self.events
        return {
            "stay": events["stay_id"].array.codes,
            "concept": events["concept"].array.codes,
            **{name: microseconds(events[name]) for name in ("time", "available")},
            **{name: events[name].to_numpy() for name in ("value", "secondary")},
        }

    @cached_property
    def event_offsets(self) -> Ints:
        """Where each stay's events begin, and then their total."""
        codes = self.columns["stay"]
        return np.asarray(np.searchsorted(codes, np.arange(len(self.stays) + 1, dtype=codes.dtype)))

    @cached_property
    def admitted(self) -> Ints:
        return microseconds(self.stays["admitted"])

    @cached_property
    def left(self) -> Ints:
        return ends(self.stays)


def digest(*tables: pd.DataFrame) -> str:
    """A hash of these tables' column names and values."""
    hasher = hashlib.sha256()
    for table in tables:
        hasher.update(json.dumps(list(table.columns)).encode())
        hasher.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return hasher.hexdigest()


def _among(column: "pd.Series[str]", known: list[str], what: str) -> "pd.Series[Any]":
    coded = column.cat.rename_categories(str).cat.set_categories(known)
    if coded.isna().any():
        raise ForkpointError(f"the events table names an unknown {what}: {column[coded.isna()].iloc[0]}")
    return coded


def _in_order(events: pd.DataFrame) -> pd.DataFrame:
    stay, available = events["stay_id"].cat.codes.to_numpy(), microseconds(events["available"])
    if ((stay[1:] < stay[:-1]) | ((stay[1:] == stay[:-1]) & (available[1:] < available[:-1]))).any():
        events = events.take(np.lexsort((available, stay)))
    return events.reset_index(drop=True)
