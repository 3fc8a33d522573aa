"""HL7 v2's segments, fields and times."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from forkpoint.feeds.reports import RefusalError, checked_time

LARGEST_MESSAGE = 1 << 20
MOST_SEGMENTS = 5000
TIME = re.compile(r"(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)?(\.\d{1,6})?([+-]\d\d[0-5]\d)?", re.ASCII)
PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]+")


class Segment:
    __slots__ = ("_fields", "_is_plain", "_marks", "name")

    def __init__(self, line: str, marks: str) -> None:
        """`marks` separate fields, components and repeats, escape, and separate subcomponents."""
        self._fields, self._marks = line.split(marks[0]), marks
        self.name = self._fields[0]
        if self.name == "MSH":
            self._fields[1:2], line = [marks[0], ""], line[8:]
        self._is_plain = not (marks[2] in line or marks[3] in line or marks[4] in line or '"' in line)

    def raw(self, field: int) -> str:
        return self._fields[field] if field < len(self._fields) else ""

    def repeats(self, field: int) -> list[list[str]]:
        """Each with its components, of which only the first subcomponent is kept."""
        text = self.raw(field)
        return [self._components(it) for it in text.split(self._marks[2])] if text else []

    def parts(self, field: int, count: int) -> list[str]:
        """The first repeat's first components."""
        return (self._components(self.raw(field).partition(self._marks[2])[0]) + [""] * count)[:count]

    def __getitem__(self, field: int) -> str:
        if self._is_plain:
            return self._fields[field].partition(self._marks[1])[0].strip() if field < len(self._fields) else ""
        return self.parts(field, 1)[0]

    def _components(self, text: str) -> list[str]:
        parts = text.split(self._marks[1])
        if self._is_plain:
            return list(map(str.strip, parts)) if " " in text else parts
        return [self._plain(part.partition(self._marks[4])[0]) for part in parts]

    def _plain(self, text: str) -> str:
        if self._marks[3] not in text:
            return "" if text == '""' else text.strip()
        escape, meant = re.escape(self._marks[3]), dict(zip("FSRET", self._marks, strict=True))
        return re.sub(f"{escape}([FSRET]){escape}", lambda found: meant[found[1]], text).strip()


def segments_of(data: bytes) -> list[Segment]:
    """The first is the header. Lines may end in any way."""
    if len(data) > LARGEST_MESSAGE:
        raise RefusalError("size", f"the message is over {LARGEST_MESSAGE >> 20} MiB")
    data = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    lines = [line for line in data.splitlines() if line.strip()]
    if len(lines) > MOST_SEGMENTS:
        raise RefusalError("size", f"the message has over {MOST_SEGMENTS:,} segments")
    marks = data[3:8].decode("latin-1")
    if not data.startswith(b"MSH") or len(set(marks)) != 5 or not PUNCTUATION.fullmatch(marks):
        raise RefusalError("malformed", "it does not begin with an MSH segment and its five separators")
    encoding = "latin-1" if Segment(lines[0].decode("latin-1"), marks)[18].startswith("8859") else "utf-8"
    return [Segment(line.decode(encoding, "replace"), marks) for line in lines]


@lru_cache(maxsize=1024)
def moment(text: str, zone: tzinfo | None) -> int:
    """In microseconds. `zone` is that of a time with no offset, and None is this machine's."""
    if not (found := TIME.fullmatch(text)):
        what = (
            "has a date but no time of day"
            if re.fullmatch(r"\d{4,10}([+-]\d{4})?", text)
            else "is not YYYYMMDDHHMM[SS][+ZZZZ]"
        )
        raise RefusalError("time", f"its time {what}" if text else "it has no time")
    try:
        local = datetime(*(int(part or 0) for part in found.groups()[:6]), tzinfo=offset_of(text) or zone)  # type: ignore[misc, arg-type]
        first, second = (it.astimezone(UTC) for it in (local, local.replace(fold=1)))
    except (ValueError, OverflowError):
        raise RefusalError("time", "its time is not one of the calendar") from None
    if first != second:
        raise RefusalError("time", "its time falls in the hour when the clocks change, and needs an offset")
    return checked_time(first) + round(1e6 * float(found[7] or 0))


def offset_of(text: str) -> tzinfo | None:
    return _offset(text[-5:])


@lru_cache(maxsize=256)
def _offset(text: str) -> tzinfo | None:
    if not (found := re.fullmatch(r"([+-])([01]\d)([0-5]\d)", text, re.ASCII)):
        return None
    return timezone(int(f"{found[1]}1") * timedelta(hours=int(found[2]), minutes=int(found[3])))
