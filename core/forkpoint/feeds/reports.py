"""What a message says, in the same terms for either standard, and what was left out of it."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal, NamedTuple, TypeAlias

from forkpoint.alerting.messages import EventRow
from forkpoint.base.errors import ForkpointError
from forkpoint.base.moments import microseconds
from forkpoint.features.events import EARLIEST, LATEST

Reason: TypeAlias = Literal["malformed", "patient", "time", "value", "unit", "status", "sender", "size"]
Movement: TypeAlias = Literal["arrived", "present", "left", "cancelled", "returned"]
"""Of a patient who is `present`, the time is a guess that an arrival may mend."""


class RefusalError(ForkpointError):
    """Its `reason` is one of few, for counting. Its message quotes codes and units, and no patient's data."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class PassedOverError(ForkpointError):
    """It is sound, and of no use here."""

    def __init__(self, message: str, kind: Literal["unmapped", "ignored"] = "ignored") -> None:
        super().__init__(message)
        self.kind = kind


class Infusion(NamedTuple):
    concept: str
    start: int
    end: int | None
    """None while it runs."""
    rate: float
    by_weight: bool = False
    """The rate must still be divided by the patient's weight."""
    retracted: bool = False
    is_update: bool = False
    record: str = ""


@dataclass
class Report:
    """Of one patient."""

    patient: str
    is_test: bool = False
    events: list[EventRow] = field(default_factory=list)
    infusions: list[Infusion] = field(default_factory=list)
    movements: list[tuple[Movement, int]] = field(default_factory=list)
    """Into or out of the ICU, or the undoing of either."""
    location: str = ""
    visit: str = ""
    born: date | None = None
    male: bool | None = None
    becomes: str = ""
    """The patient that this one is merged into."""

    @property
    def says_something(self) -> bool:
        return bool(
            self.events or self.infusions or self.movements or self.born or self.becomes or self.male is not None
        )


class LeftOut(NamedTuple):
    place: str
    kind: Literal["unmapped", "ignored", "refused"]
    why: str
    reason: str = ""


@dataclass
class Reading:
    reports: list[Report] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)

    def note(self, place: str, error: RefusalError | PassedOverError) -> None:
        if isinstance(error, RefusalError):
            self.left_out.append(LeftOut(place, "refused", str(error), error.reason))
        else:
            self.left_out.append(LeftOut(place, error.kind, str(error)))

    @property
    def refusals(self) -> list[LeftOut]:
        return [it for it in self.left_out if it.kind == "refused"]


def checked_patient(patient: str) -> str:
    """A tilde is kept for numbering a patient's stays."""
    if not 0 < len(patient) <= 120 or not patient.isprintable() or "~" in patient:
        raise RefusalError("patient", "it needs a patient's id, of 1 to 120 printable characters and without a tilde")
    return patient


def checked_time(when: datetime) -> int:
    if not EARLIEST <= (time := microseconds(when)) < LATEST - 10**6:
        raise RefusalError("time", "its time is not between the years 1900 and 3000")
    return time


def printable(place: str) -> str:
    return "".join(filter(str.isprintable, place))[:128]


def birth_date(text: str) -> date | None:
    """From a year, with any month and day. To pass over one in silence would let a child be taken for an adult."""
    if found := re.match(r"(\d{4})(?:$|-?(\d\d)(?:$|-?(\d\d)))", text, re.ASCII):
        with suppress(ValueError):
            if (born := date(int(found[1]), int(found[2] or 7), int(found[3] or 15))).year >= 1880:
                return born
    if text:
        raise RefusalError("time", "its date of birth does not begin with the year, so the patient's age is unknown")
    return None
