"""The files of a source, and the columns of its small tables."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from forkpoint.base.cells import Column, Numbers, distinct_labels
from forkpoint.base.dates import Dates
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import TIME
from forkpoint.base.table_file import TableFile

ENDINGS = (".csv.gz", ".csv", ".parquet", ".tsv.gz", ".tsv")
MODULES = ("", "icu", "hosp", "core")


def find_table(folder: Path, name: str, *, strict: bool = False) -> Path | None:
    """In any letter case, in the folder or one of MIMIC's modules. Only a download may hold two forms of a table."""
    places = [folder / module for module in (MODULES[:1] if strict else MODULES) if (folder / module).is_dir()]
    paths = [path for place in places for path in sorted(place.iterdir()) if path.is_file()]
    found = [path for ending in ENDINGS for path in paths if path.name.lower() == name.lower() + ending]
    if strict and len(found) > 1:
        raise ForkpointError(f"{folder} has both {found[0].name} and {found[1].name}; keep the one to read")
    return found[0] if found else None


def require_table(folder: Path, name: str, *, strict: bool = False) -> Path:
    if (path := find_table(folder, name, strict=strict)) is None:
        raise ForkpointError(f"{folder} has no {name}.csv, {name}.csv.gz or {name}.parquet")
    return path


class SmallTable:
    """A table that fits in memory. An optional column that the file lacks is empty."""

    def __init__(self, path: Path, required: Sequence[str], optional: Sequence[str], dates: Dates) -> None:
        self.file = TableFile(path, required, every_column=True)
        cells, self.where = self.file.whole([name for name in (*required, *optional) if name in self.file.columns])
        self.cells = cells.assign(**{n: pd.Series(index=cells.index, dtype="str") for n in optional if n not in cells})
        self._dates = dates

    def labels(self, name: str) -> Column:
        positions, labels = distinct_labels(self.cells[name])
        return pd.Series(np.array([label or None for label in labels], object)[positions], dtype="str")

    def numbers(self, name: str, *, free_text: bool = False) -> Column:
        reader = Numbers(name, semicolons=self.file.semicolons, free_text=free_text)
        return pd.Series(reader.read(self.cells[name], self.where))

    def times(self, name: str) -> Column:
        return pd.Series(self._dates.read(name, self.cells[name], self.where).view(TIME))

    def settle_date_order(self, names: Sequence[str]) -> None:
        """Let any of these columns show whether the day comes first in the others."""
        for name in names:
            with suppress(ForkpointError):
                self.times(name)

    def refuse(self, rows: Column, fault: str) -> None:
        if rows.any():
            raise ForkpointError(f"{self.where(int(rows.argmax()))}: {fault}")
