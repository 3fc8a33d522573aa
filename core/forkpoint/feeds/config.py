"""How a site's feeds are read."""

import re
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import Field, IPvAnyNetwork

from forkpoint.base.records import Record


class Sender(Record):
    """A system that may send HL7."""

    application: str = Field(min_length=1)
    """The first part of MSH-3."""
    facility: str | None = None
    addresses: tuple[IPvAnyNetwork, ...] = Field(default=("127.0.0.1", "::1"), validate_default=True)
    timezone: ZoneInfo | None = None


class FeedConfig(Record):
    map: Path | None = None
    """The site's own codes."""
    timezone: ZoneInfo | None = None
    """Of times that have no offset, where their sender has none of its own."""
    patient_authority: str | None = None
    """Which of PID-3's ids to use."""
    patient_system: str | None = None
    """Which of a FHIR Patient's identifiers is that same id."""
    icu: re.Pattern[str] = re.compile(
        r"^(?!.*step.?down).*(icu(?!l[aou])|ccu(?![a-z]{2})|(?<![a-z])itu(?![a-z])|intensiv|critical care)"
    )
    """What the name of an ICU's location matches."""
    senders: tuple[Sender, ...] = ()

    def is_icu(self, place: str) -> bool:
        return bool(re.search(self.icu.pattern, place[:200], re.IGNORECASE))

    def sender(self, application: str, facility: str) -> Sender | None:
        return next(
            (it for it in self.senders if it.application == application and it.facility in (None, facility)), None
        )
