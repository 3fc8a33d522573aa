"""The client's side of Redis: messages in, and alerts out."""

import time
from collections.abc import Iterable, Iterator

import redis

from forkpoint.alerting.messages import Answer, Entry, Feed, Message, StayMessage
from forkpoint.base.errors import LimitError
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.alert_stream import AlertJson, AlertReader
from forkpoint.services.alerts.keys import LIVE, Shard

LONGEST_WAIT_SECONDS = 5
PATIENCE_SECONDS = 30
"""How long a subscriber waits for a Redis that has gone away."""


def send(client: redis.Redis, feed: Feed, messages: Iterable[StayMessage | Answer]) -> None:
    """Store all of these, or none."""
    by_shard: dict[Shard, list[Message]] = {}
    for message in messages:
        by_shard.setdefault(Shard.of(LIVE, codec.checked_name("a stay_id", message.stay_id)), []).append(message)
    entries = {shard.key("events"): codec.encode_entry(Entry(feed, "", part)) for shard, part in by_shard.items()}
    if any(len(entry) > codec.LARGEST_ENTRY for entry in entries.values()):
        raise LimitError("that is too much to store at once; send it in parts")
    together = client.pipeline() if len(entries) > 1 else client
    for stream, entry in entries.items():
        together.xadd(stream, {codec.FIELD: entry})
    if isinstance(together, redis.client.Pipeline):
        together.execute()


def followed(reader: AlertReader) -> Iterator[tuple[str, AlertJson]]:
    heard = time.monotonic()
    while True:
        try:
            for alert in reader.read(LONGEST_WAIT_SECONDS):
                yield reader.cursor, alert
                heard = time.monotonic()
            heard = time.monotonic()
        except (redis.ConnectionError, redis.TimeoutError):
            if time.monotonic() - heard > PATIENCE_SECONDS:
                raise
            time.sleep(0.2)
