"""The ward as the workers last left it. Nothing here writes."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from typing import cast

import numpy as np
import redis

from forkpoint.alerting.alert import id_of, reading_in_words
from forkpoint.alerting.amendments import standing
from forkpoint.alerting.batch import one_stay, whom
from forkpoint.alerting.messages import Feed, ModelChange
from forkpoint.alerting.stay import Stay
from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.base.moments import as_datetime
from forkpoint.base.records import MINUTE, NO_TIME, Ints
from forkpoint.features.events import EVENT, Events, concept_id, unpack_states
from forkpoint.features.feature_sets import NOT_IN_ICU
from forkpoint.services.alerts.keys import LIVE, Shard, shards_of
from forkpoint.services.alerts.shard_store import ShardStore, serving_in
from forkpoint.services.alerts.stay_codec import decode_key, decode_stay, encode_key
from forkpoint.services.gateway import views
from forkpoint.services.gateway.health import health_of
from forkpoint.services.rpc.remote import RemoteDecider

FRESH_SECONDS = 0.5
BEHIND = MINUTE
"""A stay is evaluated every 15 seconds. After this long, its last state is no longer shown as the present."""
NOT_CURRENT, SILENT, NO_SERVICES = (
    "alerts are running late or have stopped",
    "in silent mode",
    "the services do not answer",
)
_MAP = concept_id("map")


class Board:
    def __init__(self, client: redis.Redis, decider: RemoteDecider, feed: Feed) -> None:
        self._client, self._decider, self.feed, self._store = client, decider, feed, ShardStore(client)
        self._lock, self._ward_lock = threading.Lock(), threading.Lock()
        self._guidance: dict[tuple[str, int, bool], tuple[float, views.Guidance | None]] = {}
        self._ward: tuple[float, views.Ward] | None = None

    def ward(self) -> views.Ward:
        """However many screens ask, it is made at most twice a second."""
        with self._ward_lock:
            if self._ward is None or self._ward[0] < time.monotonic():
                serving, stays = self.serving(), dict(self.stays())
                silent = any(it.rules.silent for it in serving)
                patients = [it for stay_id, stay in stays.items() if (it := self._patient(stay_id, stay, silent))]
                ward = views.Ward(
                    now=datetime.now(UTC),
                    feed=self.feed.name,
                    simulated=self.feed.simulated,
                    models=sorted({it.model for it in serving}),
                    silent=silent,
                    health=health_of(self._client, list(stays.values())),
                    patients=patients,
                )
                self._ward = time.monotonic() + FRESH_SECONDS, ward
            return self._ward[1]

    def patient(self, stay_id: str) -> views.Patient:
        shard, together = Shard.of(LIVE, stay_id), self._client.pipeline(transaction=False)
        together.hget(shard.key("stays"), encode_key((self.feed, stay_id)))
        together.hgetall(shard.key("progress"))
        state, progress = together.execute()
        if not (state and (found := self._patient(stay_id, decode_stay(state), serving_in(progress).rules.silent))):
            raise NotFoundError("there is no such stay in the ICU")
        return found

    def regions(self, model: str, events: Events, times: Ints) -> list[views.Span]:
        with self._lock, suppress(ForkpointError):
            regions = self._decider.assign(model, self._decider.features(model, one_stay(events, times))).region
            edges = [*np.flatnonzero(np.diff(regions, prepend=-1)).tolist(), len(times) - 1]
            return [
                views.Span(start=as_datetime(times[a]), end=as_datetime(times[b]), region=regions[a])
                for a, b in pairwise(edges)
                if regions[a]
            ]
        return []

    def readings(self, model: str, events: Events, now: int) -> list[str]:
        with self._lock, suppress(ForkpointError):
            described, [values] = self._decider.describe(model), self._decider.features(model, one_stay(events, [now]))
            tested = dict.fromkeys(place for rule in described.rules for place in rule.inputs)
            return [reading_in_words(described.inputs[place], values[place]) for place in tested]
        return []

    def history(self, stay_id: str) -> Events:
        return standing(np.frombuffer(bytearray(self._store.history(LIVE, (self.feed, stay_id))), EVENT))

    def stays(self) -> Iterator[tuple[str, Stay]]:
        for shard in shards_of(LIVE):
            for field, state in cast(dict[bytes, bytes], self._client.hgetall(shard.key("stays"))).items():
                with suppress(ForkpointError):
                    if (key := decode_key(field))[0] == self.feed:
                        yield key[1], decode_stay(state)

    def serving(self) -> set[ModelChange]:
        found = (
            serving_in(cast(dict[bytes, bytes], self._client.hgetall(it.key("progress")))) for it in shards_of(LIVE)
        )
        return {it for it in found if it.model}

    def _patient(self, stay_id: str, stay: Stay, silent: bool) -> views.Patient | None:
        track, presence = stay.champion, stay.champion.presence
        if stay.admitted == NO_TIME or track.obstacle == NOT_IN_ICU:
            return None
        why = SILENT if silent else NOT_CURRENT if 1e6 * time.time() - stay.clock > BEHIND else track.obstacle
        # While a change of region waits out the dwell time, the old region's advice no longer fits.
        region = presence.region if presence.region == presence.seen and not why else 0
        guidance = self._guidance_in(presence.model, region, track.unfamiliar) if region else None
        why = why or NO_SERVICES * bool(region and not guidance)
        events = unpack_states([track.features])[0]
        maps = events[(events["concept"] == _MAP) & (events["known"] <= stay.clock)]
        last = maps[np.lexsort((1 - maps["secondary"], maps["time"]))[-1]] if len(maps) else None
        alert = None if silent else presence.open
        return views.Patient(
            stay_id=stay_id,
            patient_id=stay.patient_id,
            location=stay.location,
            admitted=as_datetime(stay.admitted),
            state="not assessable" if why else "in a region" if region else "in no region",
            why=why,
            model=presence.model,
            evaluated=as_datetime(stay.clock),
            map=None if last is None else last["value"],
            map_time=None if last is None else as_datetime(last["time"]),
            guidance=guidance,
            alert=alert
            and views.OpenAlert(
                id=id_of(whom(self.feed, stay_id, stay), alert),
                time=as_datetime(alert.time),
                answer=alert.answer.partition(" ")[0],
            ),
        )

    def _guidance_in(self, model: str, region: int, unfamiliar: bool) -> views.Guidance | None:
        with self._lock:
            if (kept := self._guidance.get(case := (model, region, unfamiliar))) is None or kept[0] < time.monotonic():
                made = None
                with suppress(ForkpointError):
                    rule = self._decider.describe(model).rules[region - 1]
                    [found] = self._decider.look_up(model, [region], [unfamiliar], self.feed.simulated)
                    choices = [it._asdict() for it in sorted(found.choices, key=lambda it: -it.share) if it.decisions]
                    made = views.Guidance.model_validate(
                        found._asdict() | {"rule": rule.words, "death_rate": rule.death_rate, "choices": choices}
                    )
                kept = self._guidance[case] = time.monotonic() + FRESH_SECONDS, made
            return kept[1]
