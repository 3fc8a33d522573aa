"""A worker's view of Redis: leases, stored stays, and the one atomic commit."""

import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, TypeAlias, cast

import redis

from forkpoint.alerting.messages import Entry, ModelChange
from forkpoint.alerting.stay import Outcome, Stay, StayKey, Ward
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import NO_TIME
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.alert_stream import alert_json
from forkpoint.services.alerts.decision_log import encode_evaluations
from forkpoint.services.alerts.keys import (
    ALERTS,
    DEAD_LETTERS,
    DECISIONS,
    LIVE,
    SHADOW,
    SUPPRESSED,
    Shard,
    position,
    script,
    shards_of,
    workers_key,
)
from forkpoint.services.alerts.stay_codec import decode_key, decode_stay, encode_key, encode_stay

LEASE_MS = 5000
CLOSED_KEPT_MS = 30 * 24 * 3_600_000
"""How long messages about an ended stay are ignored, or passed on to the one that it was merged into."""
REOPENABLE_MS = 6 * 3_600_000
MOST_DEAD_LETTERS = 100_000
TYPES = {"XADD": "stream", "HSET": "hash", "HDEL": "hash", "ZADD": "zset", "ZREM": "zset", "APPEND": "string"}

Command: TypeAlias = tuple[str | bytes | int, ...]


class DeadLetter(NamedTuple):
    shard: Shard
    entry_id: bytes
    reason: str
    entry: bytes


@dataclass
class Held:
    """A copy of what Redis has for one shard."""

    cursor: bytes
    ward: Ward


class ShardStore:
    def __init__(self, client: redis.Redis, log_minutes: float = 0) -> None:
        """`log_minutes` is how long a processed entry stays in its stream."""
        self._client, self._log_ms = client, round(60_000 * log_minutes)
        self._worker = secrets.token_hex(8)
        self._lease, self._commit = script(client, "lease"), script(client, "commit")
        self._stored_serving: dict[Shard, ModelChange] = {}

    def lease(self, lane: str, milliseconds: int = LEASE_MS) -> list[Shard]:
        """This worker's share of a lane. 0 milliseconds gives it back."""
        keys = [workers_key(lane), *(shard.key("lease") for shard in shards_of(lane))]
        return [Shard(lane, number) for number in self._lease(keys, [self._worker, milliseconds])]

    def load(self, shard: Shard) -> Held:
        # A full Redis 7.0 refuses even to read in a transaction. A commit's check of the cursor catches a torn read.
        together = self._client.pipeline(transaction=False)
        together.hgetall(shard.key("progress"))
        together.hgetall(shard.key("stays"))
        progress, states = together.execute()
        ward = Ward(serving_in(progress))
        self._stored_serving.pop(shard, None)
        for field, state in states.items():
            feed, stay_id = key = decode_key(field)
            try:
                stay = decode_stay(state)
            except ForkpointError:
                # All but which alerts it has had can be made again from its history.
                now, kept = position(progress.get(b"cursor", b"0-0"))[0] * 1000, len(self.history(shard.lane, key))
                stay = Stay(clock=now, heard=now, history_events=kept // 32, amended_until=-NO_TIME - 1)
            ward.stays.setdefault(feed, {})[stay_id] = stay
        return Held(progress.get(b"cursor", b"0-0"), ward)

    def history(self, lane: str, key: StayKey) -> bytes:
        data = cast(bytes, self._client.get(Shard.of(lane, key[1]).stay_key("history", encode_key(key))) or b"")
        return data[: len(data) // 32 * 32]

    def closed_among(self, lane: str, keys: Sequence[StayKey]) -> dict[StayKey, Stay | None]:
        together, closed = self._client.pipeline(transaction=False), dict[StayKey, Stay | None]()
        for key in keys:
            shard = Shard.of(lane, key[1])
            together.zscore(shard.key("closed"), encode_key(key))
            together.get(shard.stay_key("former", encode_key(key)))
        found = together.execute()
        for key, score, state in zip(keys, found[::2], found[1::2], strict=True):
            if score is not None:
                closed[key] = None
                with suppress(ForkpointError):
                    closed[key] = decode_stay(state) if state else None
        return closed

    def append(self, shard: Shard, entries: Iterable[Entry]) -> None:
        """All together, and even to a full Redis."""
        self._run([], [("XADD", shard.key("events"), "*", codec.FIELD, codec.encode_entry(it)) for it in entries])

    def commit(
        self, held: Mapping[Shard, Held], ends: Mapping[Shard, bytes], outcome: Outcome, dead: Sequence[DeadLetter]
    ) -> bool:
        """Write what these shards' entries up to `ends` led to. False if that is no longer ours to write."""
        lane, now = next(iter(held)).lane, int(1000 * time.time())
        commands = [*_stay_writes(lane, outcome, now), *_stream_writes(lane, outcome, dead)]
        for shard, end in ends.items():
            serving = held[shard].ward.serving
            changed = () if self._stored_serving.get(shard) == serving else ("serving", codec.encode_serving(serving))
            commands.append(("HSET", shard.key("progress"), "cursor", end, *changed))
            # Only entries that have been processed are ever dropped.
            milliseconds, sequence = position(end)
            kept_from = f"{max(milliseconds - self._log_ms, 0)}-0" if self._log_ms else f"{milliseconds}-{sequence + 1}"
            commands.append(("XTRIM", shard.key("events"), "MINID", kept_from))
        if not self._run([(it.key("lease"), it.key("progress"), held[it].cursor) for it in ends], commands):
            return False
        for shard, end in ends.items():
            held[shard].cursor, self._stored_serving[shard] = end, held[shard].ward.serving
        return True

    def _run(self, guards: Sequence[Command], commands: Sequence[Command]) -> bool:
        types = {command[1]: TYPES[name] for command in commands if (name := cast(str, command[0])) in TYPES}
        arguments: list[str | bytes | int] = [self._worker, LEASE_MS, len(guards), *chain.from_iterable(guards)]
        arguments += [len(types), *chain.from_iterable(types.items())]
        for command in commands:
            arguments += [len(command), *command]
        return bool(self._commit([], arguments))


def serving_in(progress: Mapping[bytes, bytes]) -> ModelChange:
    """Format 1 had only the model's name."""
    if b"serving" in progress:
        return codec.decode_serving(progress[b"serving"])
    return ModelChange(progress.get(b"model", b"").decode())


def _stay_writes(lane: str, outcome: Outcome, now: int) -> Iterator[Command]:
    for key in outcome.forgotten:
        shard, name = Shard.of(lane, key[1]), encode_key(key)
        yield "DEL", shard.stay_key("history", name), shard.stay_key("former", name)
        yield "HDEL", shard.key("stays"), name
        yield "ZREM", shard.key("closed"), name
    for key, stay in outcome.changed.items():
        shard, name = Shard.of(lane, key[1]), encode_key(key)
        yield "HSET", shard.key("stays"), name, encode_stay(stay)
        if events := outcome.appended.get(key):
            yield "APPEND", shard.stay_key("history", name), events
    for key, stay in outcome.closed.items():
        shard, name = Shard.of(lane, key[1]), encode_key(key)
        yield "ZADD", shard.key("closed"), now, name
        yield "ZREMRANGEBYSCORE", shard.key("closed"), "-inf", now - CLOSED_KEPT_MS
        if stay.merged_into or lane == LIVE:
            kept = CLOSED_KEPT_MS if stay.merged_into else REOPENABLE_MS
            yield "SET", shard.stay_key("former", name), encode_stay(stay), "PX", kept


def _stream_writes(lane: str, outcome: Outcome, dead: Sequence[DeadLetter]) -> Iterator[Command]:
    for stream, notices in ((ALERTS, outcome.alerts), (SUPPRESSED, outcome.suppressed), (SHADOW, outcome.shadow)):
        for it in notices:
            yield "XADD", stream, "*", "id", it.id, "stay_id", it.stay_id, "kind", it.kind, "json", alert_json(it)
    for evaluations in outcome.evaluations:
        yield "XADD", DECISIONS, "*", "rows", encode_evaluations(evaluations)
    for entry in outcome.forwards:
        stay_id = getattr(entry.messages[0], "stay_id", "")
        yield "XADD", Shard.of(lane, stay_id).key("events"), "*", codec.FIELD, codec.encode_entry(entry)
    for shard, entry_id, reason, data in dead:
        fields = "stream", shard.key("events"), "entry_id", entry_id, "reason", reason, "entry", data
        yield "XADD", DEAD_LETTERS, "MAXLEN", "~", MOST_DEAD_LETTERS, "*", *fields
