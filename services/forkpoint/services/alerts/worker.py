"""The alert worker: reads events, asks the three services, and commits what follows.

Its memory is only a copy of Redis. Whenever anything about a shard goes wrong, it forgets that shard and reads it
again, so a failure delays events and never loses or repeats one.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import redis

from forkpoint.alerting.decider import Decider
from forkpoint.alerting.messages import Entry, Feed, Message, ModelChange, StayMessage, Tick
from forkpoint.alerting.monitor import Monitor, StayKey
from forkpoint.alerting.served import CANNOT_ALERT
from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.cohort.concepts import ADMISSION
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.alert_stream import StreamEntry, read_streams
from forkpoint.services.alerts.keys import DEAD_LETTERS, LIVE, REPLAY, Shard
from forkpoint.services.alerts.shard_store import DeadLetter, ShardStore
from forkpoint.services.lifetime import without_values

ENTRIES_PER_BATCH = 256
WAIT_SECONDS = 0.25
CHORES_SECONDS = 1.0
TICK_SECONDS = 15.0

log = logging.getLogger(__name__)


@dataclass
class _Held:
    cursor: bytes
    monitor: Monitor


class Worker:
    def __init__(
        self, client: redis.Redis, decider: Decider, serving: ModelChange, champion: Callable[[], ModelChange]
    ) -> None:
        """`serving` decides live events until `champion` names others. With no model, it takes only replays."""
        self._client, self._decider, self._champion = client, decider, champion
        self._store = ShardStore(client)
        self._lanes = [LIVE, REPLAY] if serving.model else [REPLAY]
        self._serving = serving
        self._held: dict[Shard, _Held] = {}
        self._next_chores = self._next_tick = 0.0
        self._complaints: dict[str, float] = {}

    def run(self, stop: threading.Event) -> None:
        log.info("the alert worker is running%s", f" with {self._serving}" if self._serving.model else " for replays")
        while not stop.is_set():
            try:
                self.step()
            except redis.RedisError as error:
                self._held.clear()
                # Redis quotes the arguments of a command that it does not know.
                self._complain(f"Redis failed; trying again: {str(error).partition(', with args')[0]}")
                stop.wait(WAIT_SECONDS)
        with suppress(redis.RedisError):
            for lane in self._lanes:
                self._store.lease(lane, 0)

    def step(self) -> None:
        """Wait briefly for entries, and process those that there are."""
        if time.monotonic() >= self._next_chores:
            self._do_chores()
        if not self._held:
            time.sleep(WAIT_SECONDS)
            return
        shards = {shard.key("events"): shard for shard in sorted(self._held)}
        cursors = {key: self._held[shard].cursor for key, shard in shards.items()}
        for key, entries in read_streams(self._client, cursors, ENTRIES_PER_BATCH, WAIT_SECONDS).items():
            held = self._held.pop(shards[key])
            try:
                if self._process(shards[key], held, entries):
                    self._held[shards[key]] = held
            except redis.RedisError:
                raise
            except Exception as error:
                cause = error if isinstance(error, ForkpointError) else without_values(error)
                self._complain(f"{shards[key].lane} events are waiting, and will be tried again: {cause}")

    def _process(self, shard: Shard, held: _Held, raw: list[StreamEntry]) -> bool:
        monitor = held.monitor
        if lost := next(filter(self._is_lost, monitor.serving), None):
            self._complain(f"the services no longer have {lost}, so waiting events go to {self._serving}")
            monitor.serving = self._serving
        decoded = [codec.decode_entry(shard, entry_id, fields.get(codec.FIELD)) for entry_id, fields in raw]
        strangers = {
            (entry.feed, message.stay_id)
            for entry, _ in decoded
            for message in entry.messages
            if isinstance(message, StayMessage) and message.stay_id not in monitor.stays.get(entry.feed, ())
        }
        closed = self._store.closed_among(shard, list(strangers))
        entries, dead = [], []
        for (entry, faults), (entry_id, fields) in zip(decoded, raw, strict=True):
            if fault := self._model_fault(entry):
                faults.append(fault)
            else:
                entries.append(entry)
            if closed and shard.lane == LIVE and _readmits(entry, closed):
                faults.append("an admission reuses the id of a discharged stay, and was ignored")
            if faults:
                dead.append(DeadLetter(entry_id, "; ".join(faults), fields.get(codec.FIELD, b"")))
        outcome = monitor.process(entries, closed)
        if not self._store.commit(shard, held.cursor, raw[-1][0], monitor.serving, outcome, dead):
            return False
        held.cursor = raw[-1][0]
        if dead:
            self._complain(f"entries with faults were copied to {DEAD_LETTERS}")
        return True

    def _model_fault(self, entry: Entry) -> str | None:
        changes = [message for message in entry.messages if isinstance(message, ModelChange)]
        for change in (ModelChange(entry.model, entry.regime), *changes):
            if lost := next(filter(self._is_lost, change), None):
                return f"the services have no model {lost}"
            for version, is_regime in ((change.model, False), (change.regime, True)):
                if not version or change == self._serving:
                    continue
                if (described := self._decider.describe(version)).is_regime != is_regime:
                    return f"{version} is {'no' if is_regime else 'a'} regime"
                if not described.can_alert:
                    return f"{version} {CANNOT_ALERT}"
        for version, expected in ((entry.model, entry.bundle_hash), (entry.regime, entry.regime_hash)):
            if expected and expected != self._decider.describe(version).bundle_hash:
                return f"the services' {version} comes from another registry"
        return None

    def _is_lost(self, model: str) -> bool:
        """Whether waiting for this version would block a shard for ever. The champion is worth waiting for."""
        if not model or model in self._serving:
            return False
        try:
            self._decider.describe(model)
        except NotFoundError:
            return True
        return False

    def _do_chores(self) -> None:
        """Renew leases, follow the champion, and keep the live clock ticking."""
        now = time.monotonic()
        self._next_chores = now + CHORES_SECONDS
        leased = [shard for lane in self._lanes for shard in self._store.lease(lane)]
        self._held = {shard: self._held.get(shard) or self._load(shard) for shard in leased}
        self._follow_champion()
        ticking = now >= self._next_tick
        if ticking:
            self._next_tick = now + TICK_SECONDS
        for shard, held in self._held.items():
            if shard.lane != LIVE:
                continue
            if changed := held.monitor.serving != self._serving:
                self._append(shard, Feed(LIVE, False), self._serving)
            if ticking or changed:
                for feed in held.monitor.stays:
                    self._append(shard, feed, Tick(0))

    def _follow_champion(self) -> None:
        try:
            if (serving := self._champion()) != self._serving:
                for version in filter(None, serving):
                    self._decider.describe(version)
                log.info("switching from %s to %s", self._serving, serving)
                self._serving = serving
        except ForkpointError as error:
            self._complain(f"staying with {self._serving}: {error}")

    def _load(self, shard: Shard) -> _Held:
        stored = self._store.load(shard)
        model, regime = stored.serving if stored.serving.model or shard.lane != LIVE else self._serving
        return _Held(stored.cursor, Monitor(self._decider, model, stored.stays, regime))

    def _append(self, shard: Shard, feed: Feed, message: Message) -> None:
        self._client.xadd(shard.key("events"), {codec.FIELD: codec.encode_entry(Entry(feed, "", [message]))})

    def _complain(self, complaint: str) -> None:
        """At most once a minute for each."""
        now = time.monotonic()
        self._complaints = {text: until for text, until in self._complaints.items() if until > now}
        if complaint not in self._complaints:
            self._complaints[complaint] = now + 60
            log.warning("%s", complaint)


def _readmits(entry: Entry, closed: set[StayKey]) -> bool:
    """Results often trail a discharge, and do no harm. An admission means a patient whom nobody is watching."""
    return any(
        isinstance(message, StayMessage) and (entry.feed, message.stay_id) in closed and message.has(ADMISSION)
        for message in entry.messages
    )
