"""The alert worker: reads events, asks the three services, and commits what follows.

Its memory is only a copy of Redis. Whenever anything about a shard goes wrong, it forgets that shard and reads it
again, so a failure delays events and never loses or repeats one.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

import redis

from forkpoint.alerting.decider import Decider
from forkpoint.alerting.messages import Entry, Feed, ModelChange, StayMessage, Tick
from forkpoint.alerting.monitor import process
from forkpoint.alerting.served import CANNOT_ALERT
from forkpoint.alerting.stay import Outcome
from forkpoint.base.errors import NotFoundError
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.alert_stream import StreamEntry, read_streams
from forkpoint.services.alerts.counting import begin_counts, count_batch
from forkpoint.services.alerts.keys import DEAD_LETTERS, LIVE, REPLAY, Shard
from forkpoint.services.alerts.shard_store import DeadLetter, Held, ShardStore
from forkpoint.services.errors import RefusedRequestError
from forkpoint.services.logs import Complaints, cause_of, log

ENTRIES_PER_BATCH = 256
WAIT_SECONDS = 0.25
SHORTEST_ROUND = 0.006
CHORES_SECONDS = 0.5
TICK_SECONDS = 15.0
REUSED = "it begins a stay that has ended, and was ignored; give a new stay a new id"


class Services(Decider, Protocol):
    def begin(self) -> str: ...

    def forget(self) -> None: ...


class Worker:
    def __init__(
        self, client: redis.Redis, decider: Services, wanted: Callable[[], ModelChange], log_minutes: float = 0
    ) -> None:
        """`wanted` says at once what should decide live events. While it names no model, only replays are taken."""
        self._client, self._decider, self._wanted = client, decider, wanted
        self._store, self._serving = ShardStore(client, log_minutes), wanted()
        self._held: dict[Shard, Held] = {}
        self._suspects: dict[Shard, int] = {}
        """Those whose last batch failed, and so go alone, each with the number of entries that it may then take."""
        self._next_chores = self._next_tick = 0.0
        self._complain = Complaints()

    def run(self, stop: threading.Event) -> None:
        log.info("the alert worker is running")
        begin_counts()
        while not stop.is_set():
            try:
                self.step()
            except redis.RedisError as error:
                self._held.clear()
                self._complain(f"trying again after a failure of {cause_of(error)}")
                stop.wait(WAIT_SECONDS)
        with suppress(redis.RedisError):
            for lane in (LIVE, REPLAY):
                self._store.lease(lane, 0)

    def step(self) -> None:
        """Wait briefly for entries, and process those that there are. The shards of a lane share their calls."""
        if time.monotonic() >= self._next_chores:
            self._do_chores()
        if not self._held:
            time.sleep(WAIT_SECONDS)
            return
        shards = {shard.key("events"): shard for shard in self._held}
        cursors = {key: self._held[shard].cursor for key, shard in shards.items()}
        began, groups = time.monotonic(), dict[tuple[str, int], dict[Shard, list[StreamEntry]]]()
        found = read_streams(self._client, cursors, ENTRIES_PER_BATCH, WAIT_SECONDS)
        for key, entries in found.items():
            most = self._suspects.get(shard := shards[key])
            groups.setdefault((shard.lane, shard.number if most else -1), {})[shard] = entries[:most]
        for (lane, _), raw in sorted(groups.items()):
            self._attempt(lane, raw)
        # A round costs much the same for one entry as for ten, so a steady trickle is taken in fewer, fuller ones.
        if sum(map(len, found.values())) > 1:
            time.sleep(max(0, began + SHORTEST_ROUND - time.monotonic()))

    def _attempt(self, lane: str, raw: dict[Shard, list[StreamEntry]]) -> None:
        held, request_id = {shard: self._held.pop(shard) for shard in raw}, self._decider.begin()
        try:
            if self._process(lane, held, raw):
                self._held |= held
                for shard in raw:
                    self._suspects.pop(shard, None)
        except redis.RedisError:
            raise
        except Exception as error:
            self._decider.forget()
            self._complain(
                f"{lane} events are waiting, and will be tried again: {cause_of(error)}", request_id=request_id
            )
            is_refusal = isinstance(error, RefusedRequestError)
            for shard, entries in raw.items():
                if is_refusal and self._suspects.get(shard) == 1 == len(entries):
                    self._set_aside(shard, held[shard].cursor, entries[0], str(error))
                self._suspects[shard] = max(1, len(entries) // 2) if is_refusal else ENTRIES_PER_BATCH
            if is_refusal:
                self._held |= {shard: self._load(shard) for shard in raw}

    def _set_aside(self, shard: Shard, cursor: bytes, refused: StreamEntry, reason: str) -> None:
        """An entry that the services refuse even alone would otherwise block its shard for ever."""
        if (held := self._load(shard)).cursor == cursor:
            letter = DeadLetter(shard, refused[0], reason, refused[1].get(codec.FIELD, b""))
            self._store.commit({shard: held}, {shard: refused[0]}, Outcome(), [letter])

    def _process(self, lane: str, held: dict[Shard, Held], raw: dict[Shard, list[StreamEntry]]) -> bool:
        logs, dead, strangers = [], [], set()
        for shard, stream_entries in raw.items():
            ward, entries = held[shard].ward, []
            if ward.serving != self._serving and (lost := self._lost(ward.serving.model, ward.serving.regime)):
                self._complain(f"the services no longer have {lost}, so waiting events go to {self._serving}")
                ward.serving = self._serving
            for entry_id, fields in stream_entries:
                entry, faults = codec.decode_entry(shard, entry_id, data := fields.get(codec.FIELD))
                stays, is_sound = ward.stays.get(entry.feed, ()), True
                for message in (entry.pinned, *entry.messages) if lane == REPLAY else entry.messages:
                    if isinstance(message, StayMessage):
                        if message.stay_id not in stays:
                            strangers.add((entry.feed, message.stay_id))
                    elif isinstance(message, ModelChange) and (fault := self._model_fault(message, entry)):
                        faults, is_sound = [*faults, fault], False
                if is_sound:
                    entries.append(entry)
                if faults:
                    dead.append(DeadLetter(shard, entry_id, "; ".join(faults), data or b""))
            logs.append((ward, entries))
        closed = self._store.closed_among(lane, list(strangers)) if strangers else {}
        outcome = process(self._decider, logs, closed, partial(self._store.history, lane))
        for entry in outcome.unwatched if lane == LIVE else ():
            shard = Shard.of(lane, getattr(entry.messages[0], "stay_id", ""))
            dead.append(DeadLetter(shard, raw[shard][-1][0], REUSED, codec.encode_entry(entry)))
        if not self._store.commit(held, {shard: entries[-1][0] for shard, entries in raw.items()}, outcome, dead):
            return False
        count_batch(lane, logs, outcome, len(dead))
        for complaint in (*outcome.complaints, *[f"entries with faults were copied to {DEAD_LETTERS}"] * bool(dead)):
            self._complain(complaint)
        return True

    def _model_fault(self, change: ModelChange, entry: Entry) -> str | None:
        if lost := self._lost(change.model, change.regime):
            return f"the services have no model {lost}"
        for version, is_regime, expected in (
            (change.model, False, entry.bundle_hash),
            (change.regime, True, entry.regime_hash),
        ):
            if not version:
                continue
            if (described := self._decider.describe(version)).is_regime != is_regime:
                return f"{version} is {'no' if is_regime else 'a'} regime"
            if not described.can_alert:
                return f"{version} {CANNOT_ALERT}"
            if expected and expected != described.bundle_hash:
                return f"the services' {version} comes from another registry"
        return None

    def _lost(self, *versions: str) -> str | None:
        """One that it would block a shard for ever to wait for. The champion is worth waiting for."""
        for version in versions:
            try:
                if version and version not in self._serving.versions:
                    self._decider.describe(version)
            except NotFoundError:
                return version
        return None

    def _do_chores(self) -> None:
        """Renew leases, follow the champion, and keep the live clock ticking."""
        now, self._serving = time.monotonic(), self._wanted()
        self._next_chores = now + CHORES_SECONDS
        leased = [shard for lane in [LIVE] * bool(self._serving.model) + [REPLAY] for shard in self._store.lease(lane)]
        self._held = {shard: self._held.get(shard) or self._load(shard) for shard in leased}
        if ticking := now >= self._next_tick:
            self._next_tick = now + TICK_SECONDS
        for shard, held in self._held.items():
            change = [Entry(Feed(LIVE, False), "", [self._serving])] if held.ward.serving != self._serving else []
            # A change and its tick go in together, so that the new version first sees each stay as the old one left it.
            if shard.lane == LIVE and (change or (ticking and held.ward.stays)):
                self._store.append(shard, change + [Entry(feed, "", [Tick(0)]) for feed in held.ward.stays])

    def _load(self, shard: Shard) -> Held:
        held = self._store.load(shard)
        if shard.lane == LIVE and not held.ward.serving.model:
            held.ward.serving = self._serving
        return held
