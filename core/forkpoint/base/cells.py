"""Columns as people type them, turned into labels, numbers and outcomes. What is ambiguous is refused."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_float_dtype, is_numeric_dtype, is_string_dtype

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats, Ints

Column: TypeAlias = "pd.Series[Any]"
Locate: TypeAlias = Callable[[int], str]
"""Names the place of the row at a position, such as `events.csv line 14`."""

NOTHING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", ".")
TRUTH = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}
NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?"
COMMA_NUMBER = r"[+-]?\d*,\d+(e[+-]?\d+)?"
THOUSANDS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
FORMULA_START = r"[=+\-@\t\r]"


def as_labels(column: Column) -> Column:
    """Text, with nothing for an empty cell. Whole numbers read the same whether or not they were stored as floats."""
    if is_float_dtype(column) and (column.dropna().astype(float) % 1 == 0).all() and column.abs().max() < 2**63:
        column = column.astype("Int64").astype("str")
    labels = column.astype("str").str.strip()
    # R writes a missing value as NA, and SAS as a point. "None" is a treatment.
    return labels.mask(labels.isin(["", "NA", "NaN", "nan", "NULL", "#N/A", "."]))


def distinct_labels(column: Column) -> tuple[Ints, list[str]]:
    """Each row's position among the column's labels, and those labels. `7.0` is `7`, and an empty cell is `""`."""
    positions, found = pd.factorize(column)
    labels = as_labels(pd.Series(found)).str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return np.where(positions < 0, len(found), positions), [*labels.fillna("").tolist(), ""]


def is_text(column: Column) -> bool:
    """Whether this is a column of words or dates, rather than of yes and no, or of numbers with mistakes in it."""
    if is_numeric_dtype(column) or _plain_numbers(column) is not None:
        return False
    cells = spelled(column.dropna().head(10_000)).dropna()
    return (
        not spelled(pd.Series(column.unique())).dropna().isin(TRUTH).all()
        and not cells.str.fullmatch(r"[<>=$€£ ]*[+-]?[\d,' ]*\.?[\d,]+(e[+-]?\d+)?\s*[a-z%/]*").mean() > 0.5
    )


class Numbers:
    """Reads one column, whole or in parts. It must keep to one decimal mark."""

    def __init__(self, name: str, *, semicolons: bool = False, free_text: bool = False) -> None:
        """In `free_text`, what is not a number is missing. Where `semicolons` separate fields, 1.500 may be 1500."""
        self._name, self._semicolons, self._free_text = name, semicolons, free_text
        self._mark = ""

    def read(self, column: Column, where: Locate) -> Floats:
        if is_numeric_dtype(column):
            numbers = column.to_numpy(np.float64, na_value=np.nan)
        elif self._mark != "," and not self._semicolons and (plain := _plain_numbers(column)) is not None:
            numbers = plain
            if not self._mark and (np.floor(numbers) < numbers).any():
                self._mark = "."
        else:
            positions, found = pd.factorize(column, use_na_sentinel=False)
            numbers = self._written(pd.Series(found), lambda cell: where(int((positions == cell).argmax())))[positions]
        if np.isinf(numbers).any():
            raise ForkpointError(f"{where(int(np.isinf(numbers).argmax()))}: {self._name} is infinite")
        return numbers

    def _written(self, column: Column, where: Locate) -> Floats:
        cells = spelled(column.astype("str").str.normalize("NFKC")).replace(TRUTH)
        if self._free_text:
            cells = cells.str.rstrip("% ")
            cells = cells.where(cells.str.fullmatch(NUMBER))
        else:
            self._settle_mark(cells, where)
            cells = cells.str.replace(",", ".")
        if (wrong := cells.notna() & ~cells.str.fullmatch(NUMBER)).any():
            row = int(wrong.argmax())
            raise ForkpointError(
                f"{where(row)}: {self._name} is {str(column.iloc[row])[:40]!r}, where a number is expected"
            )
        return np.asarray(cells.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan))

    def _settle_mark(self, cells: Column, where: Locate) -> None:
        # A column in which every number has three decimals is no column of thousands.
        usual = "." if not self._semicolons else "" if cells.str.fullmatch("[0-9]+").any() else ","
        points = cells.str.fullmatch(NUMBER) & cells.str.contains(".", regex=False)
        for mark, word, marked in ((".", "point", points), (",", "comma", cells.str.fullmatch(COMMA_NUMBER))):
            if mark == self._mark or not marked.any():
                continue
            if self._mark or (mark != usual and cells[marked].str.fullmatch(THOUSANDS).all()):
                row = int(marked.argmax())
                raise ForkpointError(
                    f"{where(row)}: {self._name} is {cells.iloc[row]!r}, whose {word} may mark decimals or thousands; "
                    "use one decimal mark throughout, and no thousands separator"
                )
            self._mark = mark


def as_flags(name: str, column: Column, where: Locate) -> Floats:
    flags = Numbers(name).read(column, where)
    if (wrong := (flags != 0) & (flags != 1) & ~np.isnan(flags)).any():
        raise ForkpointError(f"{where(int(wrong.argmax()))}: {name} must be 0 or 1, true or false, or yes or no")
    return flags


def shielded(column: Column) -> Column:
    """Text that a spreadsheet will not run as a formula."""
    return column.mask(column.str.match(FORMULA_START) & ~column.str.fullmatch(NUMBER), "'" + column)


def unshielded(column: Column) -> Column:
    return column.str.replace(f"^'({FORMULA_START})", r"\1", regex=True)


def spelled(column: Column) -> Column:
    """In lower case, with nothing for the ways that people write an empty cell."""
    cells = column.astype("str").str.strip().str.lower().str.replace("\N{MINUS SIGN}", "-")
    return cells.mask(cells.isin(NOTHING))


def _plain_numbers(column: Column) -> Floats | None:
    """None unless every cell is written as a program would write it."""
    if is_string_dtype(column.dtype):
        with suppress(pa.ArrowException):
            return np.asarray(pa.array(column).cast(pa.float64()).to_numpy(zero_copy_only=False))
    return None
