"""A source database's CSV files, scanned out of core by DuckDB."""

import glob
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import Header, find_header

TYPE_NAMES = {"BIGINT": "a whole number", "DOUBLE": "a number", "TIMESTAMP": "a time such as 2150-03-31 14:05:00"}


@contextmanager
def scratch_database() -> Iterator[duckdb.DuckDBPyConnection]:
    """A database that spills to a private folder and never downloads an extension."""
    with tempfile.TemporaryDirectory(prefix="forkpoint-") as spill:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "preserve_insertion_order": False,
            "temp_directory": spill,
        }
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            yield database


@dataclass(frozen=True)
class SourceTable:
    path: Path
    header: Header
    types: Mapping[str, str]

    @classmethod
    def find(cls, folder: Path, name: str, types: Mapping[str, str]) -> "SourceTable":
        """Locate `name` (such as `icu/icustays`), compressed or not, and check that it has these columns."""
        for path in (folder / f"{name}.csv.gz", folder / f"{name}.csv"):
            if path.is_file():
                return cls(path, find_header(path, list(types)), types)
        raise ForkpointError(f"{folder} has no {name}.csv.gz or {name}.csv")

    def run(self, database: duckdb.DuckDBPyConnection, statement: str) -> None:
        """Run a statement in which `{rows}` stands for this table."""
        columns = {
            name if name in self.types else f"unused_{position}": self.types.get(name, "VARCHAR")
            for position, name in enumerate(self.header.columns)
        }
        rows = (
            "read_csv($path, columns = $columns, delim = $separator, skip = $skip, header = true, "
            "auto_detect = false, quote = '\"', escape = '\"', hive_partitioning = false)"
        )
        arguments = {
            "path": glob.escape(str(self.path.resolve())),
            "columns": columns,
            "separator": self.header.separator,
            "skip": self.header.line - 1,
        }
        try:
            database.execute(statement.format(rows=rows), arguments)
        except (duckdb.IOException, duckdb.InvalidInputException, duckdb.ConversionException) as error:
            raise ForkpointError(self._explain(str(error))) from None

    def _explain(self, error: str) -> str:
        """DuckDB's message quotes the whole row, which is patient data, and suggests options that users lack."""
        line = re.search(r"CSV Error on Line: (\d+)", error)
        place = f"{self.path} line {line[1]}" if line else str(self.path)
        if found := re.search(r'Error when converting column "(\w+)"', error):
            return f"{place}: {found[1]} is not {TYPE_NAMES[self.types[found[1]]]}"
        if found := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", error):
            return f"{place}: {found[2]} fields where the header has {found[1]}; the file is cut short or damaged"
        if line:
            return f"{place}: not valid UTF-8 CSV"
        return f"{place} is cut short or damaged: {error.splitlines()[0]}"
