"""A worker's view of Redis: leases, stored stays, and the one atomic commit."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import chain
from typing import NamedTuple

import redis

from forkpoint.alerting.messages import Feed, ModelChange
from forkpoint.alerting.monitor import Outcome, Stay, StayKey
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.alert_stream import alert_json
from forkpoint.services.alerts.keys import ALERTS, DEAD_LETTERS, Shard, shards_of, workers_key

LEASE_MS = 5000
LOG_KEPT_MS = 3_600_000
"""How long a processed entry stays in its stream."""
CLOSED_KEPT_MS = 30 * 24 * 3_600_000
"""How long messages about a discharged stay are ignored."""


class DeadLetter(NamedTuple):
    entry_id: bytes
    reason: str
    entry: bytes


@dataclass(frozen=True)
class Stored:
    cursor: bytes
    serving: ModelChange
    stays: dict[Feed, dict[str, Stay]]


class ShardStore:
    def __init__(self, client: redis.Redis) -> None:
        self._client = client
        self._worker = secrets.token_hex(8)
        self._lease, self._commit = (
            client.register_script((files(__package__) / f"{name}.lua").read_text()) for name in ("lease", "commit")
        )

    def lease(self, lane: str, milliseconds: int = LEASE_MS) -> list[Shard]:
        """This worker's share of a lane. 0 milliseconds gives it back."""
        keys = [workers_key(lane), *(shard.key("lease") for shard in shards_of(lane))]
        return [Shard(lane, number) for number in self._lease(keys, [self._worker, milliseconds])]

    def load(self, shard: Shard) -> Stored:
        together = self._client.pipeline()
        together.hgetall(shard.key("progress"))
        together.hgetall(shard.key("stays"))
        progress, states = together.execute()
        stays: dict[Feed, dict[str, Stay]] = {}
        for key, state in states.items():
            feed, stay_id = codec.decode_key(key)
            stays.setdefault(feed, {})[stay_id] = codec.decode_stay(state)
        serving = ModelChange(*(progress.get(field, b"").decode() for field in (b"model", b"regime")))
        return Stored(progress.get(b"cursor", b"0-0"), serving, stays)

    def closed_among(self, shard: Shard, stays: Sequence[StayKey]) -> set[StayKey]:
        scores = self._client.zmscore(shard.key("closed"), [codec.encode_key(stay) for stay in stays]) if stays else []
        return {stay for stay, score in zip(stays, scores, strict=True) if score is not None}

    def commit(
        self, shard: Shard, start: bytes, end: bytes, serving: ModelChange, outcome: Outcome, dead: Sequence[DeadLetter]
    ) -> bool:
        """Write what the entries after `start`, up to `end`, led to. False if that is no longer ours to write."""
        sections: list[Sequence[Sequence[str | bytes]]] = [
            [(codec.encode_key(key), codec.encode_stay(stay)) for key, stay in outcome.changed.items()],
            [(codec.encode_key(key),) for key in outcome.closed],
            [(alert.id, alert.stay_id, alert.kind, alert_json(alert)) for alert in outcome.alerts],
            dead,
        ]
        arguments: list[str | bytes | int] = [self._worker, start, end, *serving, LEASE_MS, LOG_KEPT_MS, CLOSED_KEPT_MS]
        for rows in sections:
            arguments += [len(rows), *chain.from_iterable(rows)]
        keys = [*map(shard.key, ("lease", "progress", "events", "stays", "closed")), ALERTS, DEAD_LETTERS]
        return bool(self._commit(keys, arguments))
