"""The header row of a CSV file, as people save it."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from forkpoint.base.errors import ForkpointError

SEPARATORS = ",;\t|"
LINES_SEARCHED = 30
LONGEST_LINE = 1 << 20


@dataclass(frozen=True)
class Header:
    line: int
    """Counted from 1. Lines above it are titles."""
    separator: str
    columns: tuple[str, ...]


def column_name(written: str) -> str:
    """`Heart Rate` and `heart_rate` are one name."""
    return re.sub(r"[\s_-]+", "_", written.strip().lower())


def require_columns(place: object, found: Sequence[str], required: Iterable[str]) -> None:
    """Refuse a table that lacks a column, or has one twice."""
    if missing := [name for name in required if name not in found]:
        raise ForkpointError(f"{place} has no column named {', '.join(missing)}")
    if repeated := [name for name, count in Counter(found).items() if name and count > 1]:
        raise ForkpointError(f"{place} has more than one column named {', '.join(repeated)}")


def find_header(path: Path, required: Sequence[str]) -> Header:
    """The line near the top, and the separator, that show the most of the required columns."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            lines = list(islice(iter(lambda: file.readline(LONGEST_LINE), ""), LINES_SEARCHED))
        candidates = [
            Header(number, separator, tuple(map(column_name, next(csv.reader([line], delimiter=separator)))))
            for number, line in enumerate(lines, 1)
            for separator in SEPARATORS
        ]
    except UnicodeDecodeError:
        raise ForkpointError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, csv.Error) as error:
        raise ForkpointError(f"{path} is damaged: {error}") from None
    if not candidates:
        raise ForkpointError(f"{path} is empty")
    header = max(candidates, key=lambda candidate: len(set(candidate.columns).intersection(required)))
    require_columns(path, header.columns, required)
    return header
