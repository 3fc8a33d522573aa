"""HL7 v2 over MLLP. Each message is acknowledged in its turn, and only once it is stored."""

import asyncio
import ipaddress
import re
import secrets
import time
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import suppress

from forkpoint.base.errors import RetryError
from forkpoint.base.records import MINUTE
from forkpoint.feeds.codes import Codes
from forkpoint.feeds.config import FeedConfig
from forkpoint.feeds.hl7 import Hl7Message
from forkpoint.feeds.hl7_syntax import LARGEST_MESSAGE, Segment, moment, segments_of
from forkpoint.feeds.reports import LeftOut, Reading, RefusalError
from forkpoint.services import metrics
from forkpoint.services.gateway.intake import Intake, screen
from forkpoint.services.logs import Complaints, cause_of

START, END = b"\x0b", b"\x1c"
MOST_CONNECTIONS, MOST_ERRORS = 256, 20
FRAME_SECONDS = 60
ZONE_ERROR = 20 * MINUTE
ERROR_CODES = {
    "malformed": "100^Segment sequence error",
    "patient": "101^Required field missing",
    "status": "103^Table value not found",
    "sender": "103^Table value not found",
    "unit": "103^Table value not found",
    "time": "102^Data type error",
    "value": "102^Data type error",
}
NO_HEADER = Segment("MSH|^~\\&", "|^~\\&")

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Frames:
    """Cuts a stream of bytes into messages. One that is too long is cut short, and its rest passed over."""

    def __init__(self) -> None:
        self.partial: bytearray | None = None

    def feed(self, data: bytes) -> Iterator[tuple[bytes, bool]]:
        """Each message, and whether it was whole."""
        for piece in re.split(b"([\x0b\x1c])", data):
            if piece in (START, END):
                if self.partial:
                    yield bytes(self.partial), piece == END
                self.partial = bytearray() if piece == START else None
            elif self.partial is not None:
                self.partial += piece
                if len(self.partial) > LARGEST_MESSAGE:
                    yield bytes(self.partial), False
                    self.partial = None


class MllpListener:
    def __init__(self, intake: Intake, codes: Codes, config: FeedConfig) -> None:
        self._intake, self._codes, self._config = intake, codes, config
        self._connections, self._complain = set[asyncio.StreamWriter](), Complaints()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer, frames = ipaddress.ip_address(writer.get_extra_info("peername")[0].partition("%")[0]), Frames()
        is_known = peer.is_loopback or any(peer in network for it in self._config.senders for network in it.addresses)
        self._connections.add(writer)
        try:
            if not is_known or len(self._connections) > MOST_CONNECTIONS:
                metrics.REFUSALS.labels("hl7", "size" if is_known else "sender").inc()
                return
            with suppress(OSError):
                while data := await self._received(reader, frames):
                    # All are handed on before any is waited for, so that they share one write.
                    for reply in [self._answer(*frame, peer) for frame in frames.feed(data)]:
                        writer.write(START + await reply + END + b"\r")
                    await writer.drain()
        finally:
            self._connections.discard(writer)
            writer.close()

    def close(self) -> None:
        for writer in list(self._connections):
            writer.close()

    async def _received(self, reader: asyncio.StreamReader, frames: Frames) -> bytes:
        """An interface may stay silent for days, but not in the middle of a message."""
        return await (
            reader.read(1 << 16) if frames.partial is None else asyncio.wait_for(reader.read(1 << 16), FRAME_SECONDS)
        )

    def _answer(self, data: bytes, is_whole: bool, peer: Address) -> Awaitable[bytes]:
        started, header, source, reading = time.perf_counter(), NO_HEADER, "hl7", Reading()
        stored: asyncio.Future[None] | None = None
        try:
            header = segments_of(data.lstrip()[:2000].partition(b"\r")[0])[0]
            sender = self._config.sender(header[3], header[4])
            if sender is None or not any(peer in network for network in sender.addresses):
                raise RefusalError("sender", "this sender is not among [[gateway.senders]], or not from this address")
            source, segments = f"hl7:{sender.application}", segments_of(data)
            if not is_whole:
                raise RefusalError("malformed", "the next frame began before this one had ended")
            found = (message := Hl7Message(segments, self._codes, self._config)).read()
            if message.assumed_zone and abs(moment(header[7], None) - 1e6 * time.time()) > ZONE_ERROR:
                raise RefusalError("time", "its times have no offset, and are not in this machine's zone; set timezone")
            screen(source, reading := found)
            stored = self._intake.submit(source, reading)
        except RefusalError as error:
            reading.note("the message", error)
            screen(source, reading)
        except Exception as error:
            self._complain(f"an HL7 message could not be read: {cause_of(error)}")
            reading.left_out.append(LeftOut("the message", "refused", "internal error; see the gateway's log"))
        return self._acknowledged(header, reading.refusals, stored, started)

    async def _acknowledged(
        self, header: Segment, errors: list[LeftOut], stored: Awaitable[None] | None, started: float
    ) -> bytes:
        result = "R" if stored is None else "E" if errors else "A"
        try:
            if stored:
                await stored
        except Exception as error:
            self._complain(f"an HL7 message could not be stored: {cause_of(error)}")
            why = (
                str(error)
                if isinstance(error, RefusalError)
                else "it could not be stored" + "; send it again" * isinstance(error, RetryError)
            )
            result, errors = "R", [LeftOut("the message", "refused", why)]
        metrics.count_call("MLLP", f"A{result}", time.perf_counter() - started)
        return acknowledgement(header, result, errors)


def acknowledgement(header: Segment, result: str, errors: Sequence[LeftOut]) -> bytes:
    """`result` is A for accepted, E for stored but for the parts named, or R for rejected."""
    level = "C" if (header[15], header[16]) == ("AL", "NE") else "A"
    route = "|".join(_escaped(header[field]) for field in (5, 6, 3, 4))
    kind, version = f"ACK^{_escaped(header.parts(9, 2)[1])}^ACK", _escaped(header[12]) or "2.5"
    mode, now = _escaped(header[11]) or "P", time.strftime("%Y%m%d%H%M%S+0000", time.gmtime())
    texts = [_escaped(f"{it.place}: {it.why}") for it in errors[:MOST_ERRORS]]
    lines = [
        f"MSH|^~\\&|{route}|{now}||{kind}|{secrets.token_hex(8)}|{mode}|{version}",
        "|".join([f"MSA|{level}{result}", _escaped(header[10]), *texts[:1]]),
        *(
            f"ERR|||{ERROR_CODES.get(it.reason, '207^Application internal error')}^HL70357|E||||{text}"
            for it, text in zip(errors, texts, strict=False)
        ),
    ]
    return "\r".join([*lines, ""]).encode("latin-1" if header[18].startswith("8859") else "utf-8", "replace")


_ESCAPES = {ord(mark): f"\\{letter}\\" for mark, letter in zip("|^~\\&", "FSRET", strict=True)} | dict.fromkeys(
    range(32), " "
)


def _escaped(text: str) -> str:
    return text[:400] if text.isalnum() else text[:400].translate(_ESCAPES)
