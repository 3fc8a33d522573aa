"""Picks out the rows of a source table whose codes a map knows, and counts the others."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import column_name
from forkpoint.cohort.sources.source_map import IGNORE, Layout, Rule, SourceMap

ROWS_AT_ONCE = 400_000
MOST_CODES = 1_000_000
UNMAPPED, IGNORED = -1, -2
MEANING, POSITION, CELL = " meaning", " position", " value"
"""Added columns. No column of a file has a space in its name."""


class Meaning(NamedTuple):
    code: str
    rule: Rule
    unit: str
    """Where the code holds it."""


class Coder:
    def __init__(self, table: str, layout: Layout, source_map: SourceMap) -> None:
        self.rules = [rule for rule in source_map.rules if table in (rule.tables or [table])]
        self.meanings: list[Meaning] = []
        self._rows = 0
        self._layout = layout
        # Each code that has been seen, its place in `meanings`, and its number of rows.
        self._seen, self._meaning, self._counts = (
            pa.array([], pa.string()),
            np.zeros(0, np.int32),
            np.zeros(0, np.int64),
        )
        self._by_code: dict[str, int] = {}
        for position, rule in enumerate(self.rules):
            for code in rule.codes:
                self._by_code.setdefault(column_name(code), position)
        self._patterns = [(n, re.compile(r.matching, re.IGNORECASE)) for n, r in enumerate(self.rules) if r.matching]

    def value_columns(self, columns: Iterable[str]) -> list[str]:
        """Of a table with no code column."""
        return [] if self._layout.code else [name for name in columns if name in self._by_code]

    def mapped(self, parts: Iterable[pa.RecordBatch]) -> Iterator[pd.DataFrame]:
        """Each row has its place in `meanings`, and its position in the table."""
        gathered: list[pa.RecordBatch] = []
        for part in parts:
            part = part.append_column(POSITION, pa.array(np.arange(self._rows, self._rows + len(part))))
            self._rows += len(part)
            gathered += [self._by_code_column(part)] if self._layout.code else self._by_column_name(part)
            if sum(map(len, gathered)) >= ROWS_AT_ONCE:
                yield _frame(gathered)
                gathered = []
        if sum(map(len, gathered)):
            yield _frame(gathered)

    def tally(self) -> tuple[Counter[str], Counter[str], int]:
        """The numbers of rows by concept, by unmapped code, and that a rule ignores."""
        mapped, unmapped = Counter[str](), Counter[str]()
        for code, meaning, count in zip(self._seen.to_pylist(), self._meaning, self._counts.tolist(), strict=True):
            if meaning >= 0:
                mapped[self.meanings[meaning].rule.concept] += count
            elif meaning == UNMAPPED and _text(code):
                unmapped[_text(code)] += count
        return mapped, unmapped, int(self._counts[self._meaning == IGNORED].sum())

    def _by_code_column(self, part: pa.RecordBatch) -> pa.RecordBatch:
        meanings = self._look_up(part[self._layout.code].cast(pa.string()))
        if not (kept := meanings >= 0).all():
            part, meanings = part.filter(kept), meanings[kept]
        return part.append_column(MEANING, pa.array(meanings))

    def _by_column_name(self, part: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        names = self.value_columns(part.column_names)
        for name, meaning in zip(names, self._look_up(pa.array(names, pa.string())), strict=True):
            if meaning >= 0:
                rows = part.drop_columns(names).append_column(CELL, part[name].cast(pa.string()))
                rows = rows.filter(part[name].is_valid())
                yield rows.append_column(MEANING, pa.array(np.full(len(rows), meaning)))

    def _look_up(self, codes: pa.Array) -> NDArray[np.int32]:
        if (positions := pc.index_in(codes, self._seen)).null_count:
            new = codes.filter(positions.is_null()).unique()
            self._seen = pa.concat_arrays([self._seen, new])
            if len(self._seen) > MOST_CODES:
                raise ForkpointError(f"the column {self._layout.code} has over {MOST_CODES:,} different codes")
            self._meaning = np.append(
                self._meaning, np.array([self._mean(_text(c)) for c in new.to_pylist()], np.int32)
            )
            self._counts = np.pad(self._counts, (0, len(new)))
            positions = pc.index_in(codes, self._seen)
        self._counts += np.bincount(positions, minlength=len(self._counts))
        return np.asarray(self._meaning.take(positions))

    def _mean(self, code: str) -> int:
        inner = re.search(self._layout.code_pattern, code, re.IGNORECASE) if self._layout.code_pattern else None
        found = inner.groupdict("") if inner else {}
        spellings = [code, *filter(None, [found.get("code")])]
        fitting = [self._by_code[key] for key in map(column_name, spellings) if key in self._by_code]
        fitting += [position for position, pattern in self._patterns if any(map(pattern.search, spellings))]
        if not fitting:
            return UNMAPPED
        if (rule := self.rules[min(fitting)]).concept == IGNORE:
            return IGNORED
        self.meanings.append(Meaning(code, rule, found.get("unit", "")))
        return len(self.meanings) - 1


def _text(code: str | None) -> str:
    """Whole numbers are often stored as floats."""
    return "" if code is None else re.sub(r"^(\d+)\.0$", r"\1", code.strip())


def _frame(parts: list[pa.RecordBatch]) -> pd.DataFrame:
    """Whole numbers stay whole beside empty cells, because a float would round a long id."""
    table = pa.Table.from_batches(parts)
    frame: pd.DataFrame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get, use_threads=False)
    return frame
