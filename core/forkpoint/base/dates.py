"""Dates and times as people and programs write them. Whether the day or the month comes first is never guessed."""

import re
from contextlib import suppress
from datetime import date
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_datetime64_any_dtype

from forkpoint.base.cells import Column, Locate, as_labels, spelled
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import DAY, HOUR, MINUTE, NO_TIME, TIME, Ints

DateOrder: TypeAlias = Literal["dmy", "mdy"]

EARLIEST, LATEST = (np.datetime64(year, "us").astype(np.int64) for year in ("1700", "2900"))
MONTHS = ["january", "february", "march", "april", "may", "june", "july"]
MONTHS += ["august", "september", "october", "november", "december"]
DAY_AND_CLOCK = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(?P<day>\d{8}|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d)"
    r"|\d\d?(?:st|nd|rd|th)?[-/. ]*[a-z]{3,9}[-/., ]*(?:\d{4}|\d\d)|[a-z]{3,9}[-. ]+\d\d?(?:st|nd|rd|th)?[-, ]+\d{4})"
    r"(?:,? at |[t_:, ]*)(?P<clock>.*)$"
)
CLOCK = re.compile(
    r"(?P<hour>\d\d?(?=:| ?[ap])|\d\d(?=\d\d))(?::?(?P<minute>[0-5]\d)(?::?(?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>[01]\d):?(?P<minutes>[0-5]\d)?)?)"
)


class Dates:
    """Reads the time columns of files that belong together. Times with a zone become UTC."""

    def __init__(self, order: DateOrder | None = None) -> None:
        self._order = order
        self._zoned: bool | None = None

    def read(self, name: str, column: Column, where: Locate) -> Ints:
        """Microseconds since 1970, or `NO_TIME` for an empty cell. A day with no clock time is its midnight."""
        times = self._read(name, column, where)
        if (absurd := (times != NO_TIME) & ((times < EARLIEST) | (times >= LATEST))).any():
            raise ForkpointError(f"{where(int(absurd.argmax()))}: {name} is not between the years 1700 and 2900")
        return times

    def _read(self, name: str, column: Column, where: Locate) -> Ints:
        if is_datetime64_any_dtype(column):
            zoned = column.dt.tz is not None
            times = (column.dt.tz_convert(None) if zoned else column).to_numpy(TIME).view(np.int64)
        else:
            text = column if column.dtype == "str" else as_labels(column)
            for zoned in (False, True):
                with suppress(pa.ArrowInvalid):
                    standard = pa.timestamp("us", "UTC" if zoned else None)
                    pa.array(text[:20]).cast(standard)  # A failing cast is slow, so a few rows go first.
                    times = np.asarray(pa.array(text).cast(standard).cast(pa.int64()).fill_null(NO_TIME))
                    break
            else:
                return self._written(name, text, where)
        # A date alone has no zone to disagree with.
        if (present := (times != NO_TIME) & (zoned | (times % DAY != 0))).any():
            self._settle_zone(zoned, f"{where(int(present.argmax()))}: {name}")
        return times

    def _written(self, name: str, column: Column, where: Locate) -> Ints:
        cells = spelled(column).str.replace(r"[\s\p{Zs}]+", " ", regex=True)
        parts = pc.extract_regex(pa.array(cells), DAY_AND_CLOCK)
        (day, days), (clock, clocks) = (pd.factorize(pc.struct_field(parts, part).to_pandas()) for part in (0, 1))

        def place(row: int) -> str:
            return f"{where(row)}: {name} is {column.iloc[row][:40]!r}"

        midnights = self._midnights(days.tolist(), lambda found: place(int((day == found).argmax())))
        readings = [_clock(text) for text in clocks.tolist()]
        since_midnight = np.array([reading[0] for reading in readings] + [NO_TIME])[clock]
        times = np.array([*midnights, NO_TIME])[day]
        unread = (times == NO_TIME) | (since_midnight == NO_TIME)
        if (wrong := unread & cells.notna().to_numpy()).any():
            raise ForkpointError(f"{place(int(wrong.argmax()))}, where a time such as 2024-03-31 14:05 is expected")
        zones = [zoned if text else None for text, (_, zoned) in zip(clocks, readings, strict=True)]
        for zoned in (zoned for zoned in dict.fromkeys(zones) if zoned is not None):
            self._settle_zone(zoned, f"{place(int((clock == zones.index(zoned)).argmax()))}, which")
        return np.where(unread, NO_TIME, times + since_midnight)

    def _settle_zone(self, zoned: bool, subject: str) -> None:
        if self._zoned not in (None, zoned):
            raise ForkpointError(
                f"{subject} has {'a' if zoned else 'no'} time zone, unlike earlier times; give one always or never"
            )
        self._zoned = zoned

    def _midnights(self, days: list[str], place: Locate) -> list[int]:
        fields = [re.findall(r"\d+|[a-z]{3,}", day) for day in days]
        numeric = [n for n, day in enumerate(fields) if len(day) == 3 and len(day[0]) < 3 and "".join(day).isdigit()]
        short = [n for n in numeric if len(fields[n][2]) == 2]
        if (
            any("-" in days[n] for n in short)
            or len({fields[n][2] for n in short}) > len({tuple(fields[n][:2]) for n in short})
            or (len({fields[n][2] for n in short}) > 2 >= len({fields[n][0] for n in short}))
        ):
            raise ForkpointError(f"{place(short[0])}, whose year may come first or last; write years with four digits")
        order = self._order
        for n in numeric:
            first, second = int(fields[n][0]), int(fields[n][1])
            shown: DateOrder | None = "dmy" if first > 12 >= second else "mdy" if second > 12 >= first else None
            if shown and order and shown != order:
                which = "day" if shown == "dmy" else "month"
                raise ForkpointError(f"{place(n)}, which puts the {which} first, where other dates do not")
            order = order or shown
        self._order = order
        # With points between, the day comes first wherever dates are written so.
        if not order and (doubtful := [n for n in numeric if "." not in days[n] and fields[n][0] != fields[n][1]]):
            raise ForkpointError(
                f"{place(doubtful[0])}, which is ambiguous: the day or the month may come first. "
                "Write dates as 2024-03-31, or give --date-order dmy or mdy"
            )
        if not order and any(fields[n][0] != fields[n][1] for n in numeric):
            self._order = "dmy"
        return [_midnight(day, order or "dmy") for day in fields]


def _midnight(fields: list[str], order: DateOrder) -> int:
    if len(fields) == 1:
        year, month, day = fields[0][:4], fields[0][4:6], fields[0][6:]
    elif fields[0].isdigit() and len(fields[0]) == 4:
        year, month, day = fields
    elif fields[0].isalpha() or (order == "mdy" and fields[1].isdigit()):
        month, day, year = fields
    else:
        day, month, year = fields
    number = next((n for n, name in enumerate(MONTHS, 1) if name.startswith(month)), month)
    try:
        return (date(int(year) + 2000 * (len(year) == 2), int(number), int(day)) - date(1970, 1, 1)).days * DAY
    except ValueError:
        return NO_TIME


def _clock(text: str) -> tuple[int, bool]:
    """The time from midnight, less any zone's offset, and whether there is a zone."""
    if not text:
        return 0, False
    if not (found := CLOCK.fullmatch(text)):
        return NO_TIME, False
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "p") if hour <= 12 else 99
    time = (
        hour * HOUR
        + int(found["minute"] or 0) * MINUTE
        + round(1e6 * float((found["second"] or "0").replace(",", ".")))
    )
    offset = int(found["hours"] or 0) * HOUR + int(found["minutes"] or 0) * MINUTE
    if time > DAY:
        return NO_TIME, False
    return time + (offset if found["sign"] == "-" else -offset), bool(found["zone"])
