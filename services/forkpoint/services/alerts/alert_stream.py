"""The stream `forkpoint:alerts`: what an entry holds, and how to read it. Reading consumes nothing."""

import json
import math
from collections.abc import Iterator
from typing import Any, TypeAlias, cast

import redis
from google.protobuf.json_format import MessageToDict

from forkpoint.alerting.alert import Advice, Alert
from forkpoint.services.alerts.keys import ALERTS
from forkpoint.services.rpc.wire import guidance_to
from forkpoint.v1 import alerts_pb2

AlertJson: TypeAlias = dict[str, Any]
StreamEntry: TypeAlias = tuple[bytes, dict[bytes, bytes]]
PAGE = 1000


def alert_dict(alert: Alert | Advice) -> AlertJson:
    """The JSON form of a `forkpoint.v1.Alert`."""
    message = alerts_pb2.Alert(
        id=alert.id,
        kind=alert.kind,
        stay_id=alert.stay_id,
        feed=alert.feed.name,
        simulated=alert.feed.simulated,
        model=alert.model,
        bundle_hash=alert.bundle_hash,
        text=alert.text,
        episode=alert.episode,
    )
    if isinstance(alert, Advice):
        message.guidance.advice, message.guidance.why_no_advice = alert.advice, alert.why_no_advice
        message.q_values.update(alert.q_values)
    else:
        message.region, message.rule = alert.guidance.region, alert.rule
        message.guidance.CopyFrom(guidance_to(alert.guidance))
        for feature, value in alert.values:
            measured = None if math.isnan(value) else value
            message.values.add(name=feature.name, label=feature.label, unit=feature.unit, value=measured)
    message.time.FromMicroseconds(alert.time)
    return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def alert_json(alert: Alert | Advice) -> str:
    return json.dumps(alert_dict(alert), separators=(",", ":"))


def read_streams(
    client: redis.Redis, cursors: dict[str, bytes], count: int, wait_seconds: float
) -> dict[str, list[StreamEntry]]:
    """The entries after each cursor, for the streams that have any."""
    reply = client.xread(dict(cursors.items()), count, int(1000 * wait_seconds) or None)
    return {key.decode(): entries for key, entries in cast(list[tuple[bytes, list[StreamEntry]]], reply)}


class AlertReader:
    def __init__(self, client: redis.Redis, after: str = "0-0") -> None:
        self._client = client
        self.cursor = after
        """The stream id of the last alert read. Keep it to resume."""

    def read(self, wait_seconds: float = 0) -> Iterator[AlertJson]:
        """Every alert after the cursor, waiting this long for the first."""
        while entries := read_streams(self._client, {ALERTS: self.cursor.encode()}, PAGE, wait_seconds).get(ALERTS):
            for entry_id, fields in entries:
                self.cursor = entry_id.decode()
                yield json.loads(fields[b"json"])
            wait_seconds = 0


def end_of(client: redis.Redis, stream: str) -> str:
    """A cursor at the stream's last entry."""
    last = cast(list[StreamEntry], client.xrevrange(stream, count=1))
    return last[0][0].decode() if last else "0-0"
