"""A CSV or Parquet table on disk, read a part at a time, whose rows can be named in a message."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
import pyarrow.parquet as pq

from forkpoint.base.cells import Locate
from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import column_name, find_header, require_columns
from forkpoint.base.threads import read_ahead

BLOCK_BYTES = 1 << 20
"""No row may be longer."""
BLOCKS_AHEAD = 16


class TableFile:
    """A CSV file's cells come as text, and a Parquet file's as they are stored."""

    def __init__(self, path: Path, required: Sequence[str], *, every_column: bool = False) -> None:
        """A stray quotation mark is looked for in the columns that are read and the last, or in `every_column`."""
        self.path, self._every_column = path, every_column
        self._header = None if path.suffix.lower() == ".parquet" else find_header(path, required)
        self._blank_lines: list[int] = []
        self._long_rows: Counter[int] = Counter()
        """How many line ends each row has inside its cells."""
        with self._explained():
            self._written = list(self._header.columns) if self._header else pq.read_schema(path).names
        self.columns = [column_name(name) for name in self._written]
        require_columns(path, self.columns, required)
        self.semicolons = self._header is not None and self._header.separator == ";"

    def parts(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """These columns. The next part is read while the caller works on the last."""
        with self._explained():
            yield from read_ahead(
                self._csv_parts(columns) if self._header else self._parquet_parts(columns), BLOCKS_AHEAD
            )

    def whole(self, columns: Sequence[str]) -> tuple[pd.DataFrame, Locate]:
        """The rows that are not empty, and how to name one of them."""
        parts = list(self.parts(columns)) or [pa.record_batch(dict.fromkeys(columns, pa.array([], pa.string())))]
        table = pa.Table.from_batches(parts)
        filled = np.zeros(len(table), bool)
        for cells in table.columns:
            if not filled.all():
                is_text = pa.types.is_string(cells.type)
                filled |= np.asarray(
                    pc.invert(pc.utf8_is_space(cells)).fill_null(False) if is_text else cells.is_valid()
                )
        rows = np.flatnonzero(filled)
        return (table if filled.all() else table.take(rows)).to_pandas(), lambda row: self.place(int(rows[row]))

    def place(self, row: int) -> str:
        """Of the row at this position among all that `parts` gave."""
        if self._header is None:
            return f"{self.path} row {row + 1}"
        line = self._header.line + 1 + row
        for blank in self._blank_lines:
            line += blank <= line
        return f"{self.path} line {line + sum(ends for long, ends in list(self._long_rows.items()) if long < row)}"

    def _parquet_parts(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        stored = [self._written[self.columns.index(name)] for name in columns]
        for part in pq.ParquetFile(self.path, pre_buffer=False).iter_batches(1 << 16, columns=stored):
            if nested := [field.name for field in part.schema if pa.types.is_nested(field.type)]:
                raise ForkpointError(
                    f"{self.path}: each cell of {nested[0]} holds several values, where one is expected"
                )
            yield pa.record_batch({name: _plain(part[found]) for name, found in zip(columns, stored, strict=True)})

    def _csv_parts(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        assert self._header
        separator = self._header.separator
        names = [name or f"unnamed {position}" for position, name in enumerate(self.columns)]

        def judge(row: pacsv.InvalidRow) -> str:
            if row.text.strip(f'{separator}" \t\x1a'):
                return "error"
            self._blank_lines.append(row.number)
            return "skip"

        included = list(dict.fromkeys(names if self._every_column else [*columns, names[-1]]))
        rows = 0
        with pacsv.open_csv(
            pa.input_stream(self.path, "gzip" if self.path.suffix.lower() == ".gz" else None),
            pacsv.ReadOptions(
                skip_rows=self._header.line - 1,
                skip_rows_after_names=1,
                column_names=names,
                use_threads=False,
                block_size=BLOCK_BYTES,
            ),
            pacsv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=judge
            ),
            pacsv.ConvertOptions(
                include_columns=included,
                column_types=dict.fromkeys(included, pa.string()),
                strings_can_be_null=True,
                null_values=[""],
            ),
        ) as reader:
            for part in filter(len, reader):
                for cells in part.columns:
                    self._check_line_ends(cells, rows, separator)
                rows += len(part)
                yield part.select(columns)

    def _check_line_ends(self, cells: pa.Array, first_row: int, separator: str) -> None:
        """A quotation mark that is left open makes one cell of the rows after it."""
        if not (np.frombuffer(cells.buffers()[2] or b"", np.uint8) == ord("\n")).any():
            return
        for row in pc.indices_nonzero(pc.match_substring(cells, "\n")).to_pylist():
            _, *later_lines = cells[row].as_py().split("\n")
            if any(line.count(separator) >= max(len(self.columns) - 1, 1) for line in later_lines):
                raise ForkpointError(f"{self.place(first_row + row)}: a quotation mark is not closed on its row")
            self._long_rows[first_row + row] += len(later_lines)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Arrow's messages quote the whole row, which is patient data."""
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            text = str(error)
            place = f"{self.path} line {line[1]}" if (line := re.search(r"Row #(\d+)", text)) else str(self.path)
            if fields := re.search(r"Expected (\d+) columns, got (\d+)", text):
                cause = "a cell has a separator in it" if int(fields[2]) > int(fields[1]) else "it may be cut short"
                message = f"{place}: {fields[2]} fields where the header has {fields[1]}; {cause}"
            elif "invalid UTF8" in text:
                message = f"{place} is not UTF-8 text; save the file as CSV UTF-8"
            elif "straddl" in text:
                message = (
                    f"{place} has an unfinished row, an open quotation mark, or a row over {BLOCK_BYTES >> 20} MiB"
                )
            else:
                message = f"{place} is cut short or damaged: {text.splitlines()[0][:200]}"
            raise ForkpointError(message) from None


def _plain(cells: pa.Array) -> pa.Array:
    """Without the types that pandas would turn into Python objects or categories."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    kinds = (pa.types.is_decimal, pa.types.is_date, pa.types.is_null, pa.types.is_large_string)
    return cells.cast(pa.string()) if any(is_kind(cells.type) for is_kind in kinds) else cells
