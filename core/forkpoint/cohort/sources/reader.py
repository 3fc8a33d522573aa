"""What each kind of source provides."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection

from forkpoint.base.cells import Column, Locate
from forkpoint.base.dates import Dates
from forkpoint.base.table_file import TableFile
from forkpoint.cohort.sources.assembly import Assembly
from forkpoint.cohort.sources.download import SmallTable, find_table, require_table
from forkpoint.cohort.sources.source_map import SourceMap
from forkpoint.cohort.sources.values import matches


class OpenTable(NamedTuple):
    columns: Sequence[str]
    parts: Callable[[Sequence[str]], Iterator[pa.RecordBatch]]
    place: Locate
    semicolons: bool = False


class Reader:
    """A reader makes the table of stays. Its events are described by its maps."""

    maps: ClassVar[tuple[str, ...]]
    strict: ClassVar[bool] = False

    def __init__(self, folder: Path, site_map: Path | None, dates: Dates, database: DuckDBPyConnection) -> None:
        self.folder, self.dates, self.database = folder, dates, database
        self.map = self.completed(SourceMap.load(self.maps, site_map))
        self.notes: Counter[str] = Counter()

    def completed(self, source_map: SourceMap) -> SourceMap:
        """The map, with any rules that depend on a site's concepts."""
        return source_map

    def stays(self) -> pd.DataFrame:
        """A cohort's stay columns, and perhaps `weight` on admission."""
        raise NotImplementedError

    def open(self, table: str, required: Sequence[str]) -> OpenTable | None:
        """None if an optional table is absent."""
        if self.map.tables[table].optional and not find_table(self.folder, table, strict=self.strict):
            return None
        file = TableFile(require_table(self.folder, table, strict=self.strict), required, every_column=self.strict)
        return OpenTable(file.columns, file.parts, file.place, file.semicolons)

    def check(self, table: str, mapped: Counter[str], unmapped: Counter[str]) -> None:
        """Refuse a table that has been read, given how many rows it had of each concept and of each unknown code."""

    def judge_records(self, stays: pd.DataFrame, assembly: Assembly) -> pd.DataFrame:
        """The stays, marked where the events show that a kind of treatment went unrecorded."""
        return stays

    def small_table(self, name: str, required: Sequence[str], optional: Sequence[str] = ()) -> SmallTable:
        return SmallTable(require_table(self.folder, name, strict=self.strict), required, optional, self.dates)

    def flag(self, column: Column, pattern: str) -> Column:
        """1 or 0 by one of the map's patterns, and empty where the column is."""
        return pd.Series(matches(column, self.map.patterns[pattern]), column.index, np.float64).where(column.notna())


def years_between(born: Column, then: Column) -> Column:
    before_birthday = then.dt.month * 32 + then.dt.day < born.dt.month * 32 + born.dt.day
    years: Column = then.dt.year - born.dt.year - before_birthday
    return years


def hours_between(earlier: Column, later: Column) -> Column:
    hours: Column = (later - earlier).dt.total_seconds().clip(lower=0) / 3600
    return hours


def readmissions(hospital_stay: Column, admitted: Column) -> Column:
    """Whether each ICU stay follows another in the same hospital stay."""
    first = admitted.groupby(hospital_stay).transform("min")
    return (admitted > first).astype(np.float64).where(hospital_stay.notna())
