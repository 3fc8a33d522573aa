"""What a file of messages would become. Nothing is stored."""

import gzip
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from forkpoint.alerting.messages import StayMessage
from forkpoint.base.errors import ForkpointError, LimitError
from forkpoint.feeds.codes import Codes
from forkpoint.feeds.config import FeedConfig
from forkpoint.feeds.fhir import FhirReader
from forkpoint.feeds.hl7 import Hl7Message
from forkpoint.feeds.hl7_syntax import segments_of
from forkpoint.feeds.patients import Patient, messages_of
from forkpoint.feeds.reports import LeftOut, Reading, RefusalError

MOST_NOTES = 20
LARGEST_FILE = 256 << 20
ASSUMED_ZONE = "some times have no offset, and were read in this machine's zone; set timezone under [gateway]"
CHANGES_NOTHING = "it is a repeat, or from before the patient's last discharge"
TEST_TRAFFIC = "some messages are marked as tests, and would go to the simulated feed `test`"


class Checked(NamedTuple):
    messages: list[StayMessage]
    left_out: list[LeftOut]
    notes: list[str]


def check_file(path: Path, config: FeedConfig) -> Checked:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1).removeprefix(b"\xef\xbb\xbf")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ForkpointError(f"{path} is not a whole gzip file: {error}") from None
    if len(data) > LARGEST_FILE:
        raise LimitError(f"{path} has over {LARGEST_FILE >> 20} MiB; check a part of it")
    codes, notes, patients = Codes(config.map), dict[str, None](), defaultdict[str, Patient](Patient)
    if data.lstrip()[:1] in (b"{", b"["):
        (reader := FhirReader(codes, config)).read_text(data)
        readings = [reader.reading]
    elif b"MSH" in data:
        readings = list(_hl7_readings(data, codes, config, notes))
    else:
        raise ForkpointError(f"{path} is neither HL7 v2, which has an MSH segment, nor FHIR as JSON, in UTF-8")
    reports = [report for reading in readings for report in reading.reports]
    told = [list(messages_of(report, patients.__getitem__)) for report in reports]
    idle = [
        LeftOut(f"patient {report.patient}", "ignored", CHANGES_NOTHING)
        for report, messages in zip(reports, told, strict=True)
        if (report.events or report.infusions or report.movements) and not messages
    ]
    notes |= dict.fromkeys([TEST_TRAFFIC] * any(report.is_test for report in reports))
    return Checked(list(chain(*told)), [it for reading in readings for it in reading.left_out] + idle, list(notes))


def _hl7_readings(data: bytes, codes: Codes, config: FeedConfig, notes: dict[str, None]) -> Iterator[Reading]:
    """A file may have several messages, with or without their MLLP frames or a batch's header."""
    for number, part in enumerate(
        re.split(rb"(?:^|[\r\n\x0b])(?:\xef\xbb\xbf)?(?=MSH[^\w\s])", data.replace(b"\x1c", b""))[1:], 1
    ):
        try:
            message = Hl7Message(segments_of(part), codes, config)
            if not message.sender and len(notes) < MOST_NOTES:
                notes[f"the gateway would refuse the sender {message.header[3][:40]!r} until it is among senders"] = (
                    None
                )
            reading = message.read()
            notes |= dict.fromkeys([ASSUMED_ZONE] * message.assumed_zone)
        except RefusalError as error:
            (reading := Reading()).note("", error)
        reading.left_out = [it._replace(place=f"message {number}, {it.place}".rstrip(", ")) for it in reading.left_out]
        yield reading
