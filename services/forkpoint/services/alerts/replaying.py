"""Feeds a replay to the live workers."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import cast

import redis

from forkpoint.alerting.messages import Entry, Feed, Message, StayMessage
from forkpoint.base.errors import ForkpointError
from forkpoint.cohort.concepts import DISCHARGE
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.alert_stream import AlertJson, AlertReader, StreamEntry, end_of
from forkpoint.services.alerts.keys import (
    ALERTS,
    DEAD_LETTERS,
    REPLAY,
    REPLAY_START,
    Shard,
    position,
    shards_of,
    workers_key,
)

PATIENCE_SECONDS = 60.0
POLL_SECONDS = 0.003


def replay_live(
    client: redis.Redis,
    feed: Feed,
    entries: Iterable[Entry],
    pause_seconds: float = 0,
    watch: Callable[[], None] = lambda: None,
) -> Iterator[AlertJson]:
    """Yield the replay's alerts as they fire, and end when all of it is processed. `watch` is called now and then.

    It runs only one entry ahead of the workers, so a replay of any size makes no backlog.
    """
    if not client.exists(workers_key(REPLAY)):
        raise ForkpointError("no alert worker is running; start one with `forkpoint up`, or add --offline")
    reader, router = AlertReader(client, _start_of(client, feed)), _Router()
    began = f"({end_of(client, DEAD_LETTERS)}"
    sent: dict[Shard, bytes] = {}
    for entry in entries:
        due, earlier = time.monotonic() + pause_seconds, sent
        parts = router.split(entry)
        pipeline = client.pipeline(transaction=False)
        for shard, messages in parts.items():
            pipeline.xadd(shard.key("events"), {codec.FIELD: codec.encode_entry(entry._replace(messages=messages))})
        sent = dict(zip(parts, pipeline.execute(), strict=True))
        _wait_for(client, earlier, watch)
        yield from (alert for alert in reader.read() if alert["feed"] == feed.name)
        time.sleep(max(0, due - time.monotonic()))
    _wait_for(client, sent, watch)
    yield from (alert for alert in reader.read() if alert["feed"] == feed.name)
    for _, fields in cast(list[StreamEntry], client.xrange(DEAD_LETTERS, began)):
        if feed.name.encode() in fields[b"entry"]:
            raise ForkpointError(
                f"part of the replay was refused, and is in {DEAD_LETTERS}: {fields[b'reason'].decode()}"
            )


def _start_of(client: redis.Redis, feed: Feed) -> str:
    """A replay that is run again within a day raises nothing twice, but still reports all of its alerts."""
    if client.set(key := f"{REPLAY_START}:{feed.name}", end_of(client, ALERTS), nx=True, ex=86_400):
        for closed in (shard.key("closed") for shard in shards_of(REPLAY)):
            if stays := [stay for stay, _ in client.zscan_iter(closed, f'?"{feed.name}"*', 10_000)]:
                client.zrem(closed, *stays)
    return cast(bytes, client.get(key)).decode()


class _Router:
    """Sends a stay's messages to its shard, and a tick to each shard that has an open stay."""

    def __init__(self) -> None:
        self._open: dict[Shard, set[str]] = {}

    def split(self, entry: Entry) -> dict[Shard, list[Message]]:
        parts: dict[Shard, list[Message]] = {}
        for message in entry.messages:
            if isinstance(message, StayMessage):
                shards = [Shard.of(REPLAY, message.stay_id)]
                stays = self._open.setdefault(shards[0], set())
                stays.add(message.stay_id)
                if message.has(DISCHARGE):
                    stays.remove(message.stay_id)
            else:
                shards = [shard for shard, stays in self._open.items() if stays]
            for shard in shards:
                parts.setdefault(shard, []).append(message)
        return parts


def _wait_for(client: redis.Redis, sent: dict[Shard, bytes], watch: Callable[[], None]) -> None:
    watch()
    deadline = time.monotonic() + PATIENCE_SECONDS
    for shard, entry_id in sent.items():
        while position(cast(bytes, client.hget(shard.key("progress"), "cursor") or b"0-0")) < position(entry_id):
            if time.monotonic() > deadline:
                raise ForkpointError(f"the alert worker has not moved for {PATIENCE_SECONDS:.0f} s; see its log")
            watch()
            time.sleep(POLL_SECONDS)
