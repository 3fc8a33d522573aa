"""Entries that had faults: reading them, and sending them again."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, cast

import redis
from google.protobuf.message import DecodeError

from forkpoint.base.errors import NotFoundError
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.alert_stream import PAGE, StreamEntry, end_of
from forkpoint.services.alerts.keys import DEAD_LETTERS, Shard, position
from forkpoint.v1 import log_pb2


class Letter(NamedTuple):
    id: str
    time: str
    stream: str
    reason: str
    entry: bytes


def letters(client: redis.Redis, ids: Sequence[str] = ()) -> Iterator[Letter]:
    """Those with these ids, or else all that there are now."""
    after, end, wanted = b"-", end_of(client, DEAD_LETTERS), set(ids)
    while page := cast(list[StreamEntry], client.xrange(DEAD_LETTERS, after, end, PAGE)):
        for letter_id, fields in page:
            if not ids or letter_id.decode() in wanted:
                wanted.discard(letter_id.decode())
                when = datetime.fromtimestamp(position(letter_id)[0] / 1000, UTC).isoformat(timespec="seconds")
                yield Letter(
                    letter_id.decode(), when, fields[b"stream"].decode(), fields[b"reason"].decode(), fields[b"entry"]
                )
        after = b"(" + page[-1][0]
    if wanted:
        raise NotFoundError(f"there is no dead letter {min(wanted)[:40]!r}")


def requeue(client: redis.Redis, letter: Letter) -> None:
    """Each message goes to its stay's shard. Events that were used the first time are only repeats."""
    lane, together = letter.stream.split(":")[2], client.pipeline()
    try:
        whole = log_pb2.Entry.FromString(letter.entry)
    except DecodeError:
        whole = log_pb2.Entry()
    parts: dict[str, list[log_pb2.Message]] = {}
    for message in whole.messages:
        # A change of model from the past must not come back into force.
        if not message.new_model:
            parts.setdefault(
                Shard.of(lane, message.stay_id).key("events") if message.stay_id else letter.stream, []
            ).append(message)
    for stream, messages in parts.items():
        part = log_pb2.Entry()
        part.CopyFrom(whole)
        part.ClearField("messages")
        part.messages.extend(messages)
        together.xadd(stream, {codec.FIELD: part.SerializeToString()})
    if not whole.messages:
        together.xadd(letter.stream, {codec.FIELD: letter.entry})
    together.xdel(DEAD_LETTERS, letter.id)
    together.execute()
