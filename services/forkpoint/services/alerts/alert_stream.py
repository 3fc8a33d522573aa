"""The stream `forkpoint:alerts`: what an entry holds, and how to read it. Reading consumes nothing."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, TypeAlias, cast

import redis
from google.protobuf.json_format import MessageToDict

from forkpoint.alerting.alert import Advice, Alert, Notice, Update
from forkpoint.base.errors import ForkpointError
from forkpoint.services.alerts.keys import ALERTS, TRIMMED, position
from forkpoint.services.errors import GapError
from forkpoint.services.rpc.wire import guidance_to
from forkpoint.v1 import alerts_pb2

AlertJson: TypeAlias = dict[str, Any]
StreamEntry: TypeAlias = tuple[bytes, dict[bytes, bytes]]
PAGE = 1000


def alert_dict(notice: Notice) -> AlertJson:
    """The JSON form of a `forkpoint.v1.Alert`."""
    whom = notice.whom
    message = alerts_pb2.Alert(
        id=notice.id,
        kind=notice.kind,
        stay_id=whom.stay_id,
        feed=whom.feed.name,
        simulated=whom.feed.simulated,
        location=whom.location,
        patient_id=whom.patient_id,
        model=notice.model,
        bundle_hash=notice.bundle_hash,
        text=notice.text,
        episode=notice.episode,
        refers_to=notice.refers_to,
        reason="silent mode" * notice.silent,
    )
    guidance = message.guidance
    guidance.SetInParent()
    if isinstance(notice, Update):
        message.region, message.reason, message.by, message.minutes = (
            notice.region,
            notice.reason,
            notice.by,
            notice.minutes,
        )
    elif isinstance(notice, Advice):
        guidance.advice, guidance.why_no_advice = notice.advice, notice.why_no_advice
        guidance.review, guidance.review_revision = notice.review, notice.review_revision
        message.q_values.update(notice.q_values)
    elif isinstance(notice, Alert):
        message.region, message.rule = notice.guidance.region, notice.rule
        guidance.CopyFrom(guidance_to(notice.guidance))
        for feature, value in notice.values:
            measured = None if math.isnan(value) else value
            message.values.add(name=feature.name, label=feature.label, unit=feature.unit, value=measured)
    message.time.FromMicroseconds(notice.time)
    return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def alert_json(notice: Notice) -> str:
    return json.dumps(alert_dict(notice), separators=(",", ":"))


def read_streams(
    client: redis.Redis, cursors: dict[str, bytes], count: int, wait_seconds: float
) -> dict[str, list[StreamEntry]]:
    """The entries after each cursor, for the streams that have any."""
    reply = client.xread(dict(cursors.items()), count, int(1000 * wait_seconds) or None)
    return {key.decode(): entries for key, entries in cast(list[tuple[bytes, list[StreamEntry]]], reply)}


class AlertReader:
    def __init__(self, client: redis.Redis, after: str = "0-0", stream: str = ALERTS) -> None:
        """`after` is a cursor, "0-0" for the oldest alert that is kept, or "$" for only new ones."""
        if not re.fullmatch(r"\$|[0-9]{1,18}(-[0-9]{1,18})?", after):
            raise ForkpointError(f"{after[:40]!r} is not a cursor; pass one that came with an alert")
        self._client, self._stream = client, stream
        self.cursor = end_of(client, stream) if after == "$" else after if "-" in after else f"{after}-0"
        """The stream id of the last alert read. Keep it to resume."""

    def read(self, wait_seconds: float = 0) -> Iterator[AlertJson]:
        """Every alert after the cursor, waiting this long for the first."""
        while True:
            # Asked second, it shows any trimming that the read could have missed something by.
            both = self._client.pipeline(transaction=False)
            both.xread({self._stream: self.cursor}, PAGE, int(1000 * wait_seconds) or None)
            both.hget(TRIMMED, self._stream)
            reply, trimmed = both.execute()
            if trimmed and (0, 0) < position(self.cursor.encode()) < position(trimmed):
                raise GapError(trimmed.decode())
            entries = reply[0][1] if reply else []
            for entry_id, fields in entries:
                self.cursor = entry_id.decode()
                yield json.loads(fields[b"json"])
            if len(entries) < PAGE:
                return
            wait_seconds = 0


def end_of(client: redis.Redis, stream: str) -> str:
    """A cursor at the stream's last entry."""
    last = cast(list[StreamEntry], client.xrevrange(stream, count=1))
    return last[0][0].decode() if last else cast(bytes, client.hget(TRIMMED, stream) or b"0-0").decode()
