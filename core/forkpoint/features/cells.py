"""Columns as people type them, turned into labels, numbers and outcomes. What is ambiguous is refused."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats

Column: TypeAlias = "pd.Series[Any]"
Locate: TypeAlias = Callable[[int], str]

NOTHING = ("", "na", "n/a", "#n/a", "nan", "null", "-", ".")
TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
COMMA_NUMBER = r"[+-]?\d*,\d+(e[+-]?\d+)?"
THOUSANDS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
FORMULA_START = r"[=+\-@\t\r]"


def as_labels(column: Column) -> Column:
    """Text, with nothing for an empty cell. Whole numbers read the same whether or not they were stored as floats."""
    if is_float_dtype(column) and (column.dropna().astype(float) % 1 == 0).all() and column.abs().max() < 2**63:
        column = column.astype("Int64").astype("str")
    labels = column.astype("str").str.strip()
    # R writes a missing value as NA. "None" is a treatment.
    return labels.mask(labels.isin(["", "NA", "NaN", "nan", "NULL", "#N/A"]))


def is_text(column: Column) -> bool:
    """Whether this is a column of words or dates, rather than one of numbers with mistakes in it."""
    if is_numeric_dtype(column):
        return False
    cells = _spelled(column.dropna().head(10_000)).dropna()
    return (
        len(cells) > 0
        and not cells.str.fullmatch(r"[<>=$€£ ]*[+-]?[\d,' ]*\.?[\d,]+(e[+-]?\d+)?\s*[a-z%/]*").mean() > 0.5
    )


def as_numbers(name: str, column: Column, where: Locate) -> Floats:
    if not is_numeric_dtype(column):
        cells = _with_decimal_points(name, _spelled(column), where)
        if (wrong := cells.notna() & ~cells.str.fullmatch(NUMBER)).any():
            row = int(wrong.argmax())
            raise ForkpointError(f"{where(row)}: {name} is {str(column.iloc[row])[:40]!r}, where a number is expected")
        column = cells.astype("float64[pyarrow]")
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(numbers).any():
        raise ForkpointError(f"{where(int(np.isinf(numbers).argmax()))}: {name} is infinite")
    return numbers


def as_outcome(column: Column, where: Locate) -> Floats:
    died = as_numbers("died", column, where)
    if (wrong := (died != 0) & (died != 1) & ~np.isnan(died)).any():
        raise ForkpointError(f"{where(int(wrong.argmax()))}: died must be 0 or 1, true or false, or yes or no")
    return died


def shielded(column: Column) -> Column:
    """Text that a spreadsheet will not run as a formula."""
    return column.mask(column.str.match(FORMULA_START) & ~column.str.fullmatch(NUMBER), "'" + column)


def unshielded(column: Column) -> Column:
    return column.str.replace(f"^'({FORMULA_START})", r"\1", regex=True)


def _spelled(column: Column) -> Column:
    cells = column.astype("str").str.strip().str.lower().str.replace("\N{MINUS SIGN}", "-")
    return cells.mask(cells.isin(NOTHING)).replace(TRUTH)


def _with_decimal_points(name: str, cells: Column, where: Locate) -> Column:
    commas = cells.str.fullmatch(COMMA_NUMBER)
    if not commas.any():
        return cells
    if cells.str.contains(".", regex=False).any() or cells[commas].str.fullmatch(THOUSANDS).all():
        row = int(commas.argmax())
        raise ForkpointError(
            f"{where(row)}: {name} is {cells.iloc[row]!r}, whose comma may mark decimals or thousands; "
            "use one decimal mark throughout, and no thousands separator"
        )
    return cells.str.replace(",", ".")
