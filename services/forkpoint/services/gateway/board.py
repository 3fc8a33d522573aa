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

from forkpoint.alerting.alert import id_of
from forkpoint.alerting.amendments import standing
from forkpoint.alerting.batch import one_stay, whom
from forkpoint.alerting.messages import Feed, ModelChange
from forkpoint.alerting.stay import Stay
from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.base.records import HOUR, MINUTE, NO_TIME, Ints
from forkpoint.features.events import EVENT, Events, concept_id, unpack_states
from forkpoint.features.feature_sets import NOT_IN_ICU, spec_of
from forkpoint.services.alerts.alert_stream import StreamEntry
from forkpoint.services.alerts.keys import DEAD_LETTERS, LIVE, SOURCES, Shard, position, shards_of, workers_key
from forkpoint.services.alerts.shard_store import ShardStore, serving_in
from forkpoint.services.alerts.stay_codec import decode_key, decode_stay, encode_key
from forkpoint.services.gateway import views
from forkpoint.services.rpc.remote import RemoteDecider

FRESH_SECONDS = 0.5
BEHIND = MINUTE
"""A stay is evaluated every 15 seconds. After this long, its last state is no longer shown as the present."""
NOT_CURRENT, SILENT, NO_SERVICES = (
    "alerts are running late or have stopped",
    "in silent mode",
    "the services do not answer",
)
SHOWN, STEP, MOST_POINTS = 72 * HOUR, 5 * MINUTE, 1500
_MAP, _SPEC = concept_id("map"), spec_of()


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
                    health=self._health(list(stays.values())),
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

    def course(self, stay_id: str) -> views.Course:
        patient, events, now = self.patient(stay_id), self.history(stay_id), int(1e6 * time.time())
        start = max(now - SHOWN, int(1e6 * patient.admitted.timestamp()))
        known = events[events["known"] <= now]
        known = known[np.lexsort((known["value"], known["time"]))]

        def points(*concepts: str, with_earlier: bool = False) -> list[views.Point]:
            own = known[np.isin(known["concept"], [concept_id(name) for name in concepts])]
            own = own[max(0, int(np.searchsorted(own["time"], start)) - with_earlier) :]
            rows = dict.fromkeys(own[::-1][:: len(own) // MOST_POINTS + 1][::-1][["time", "value"]].tolist())
            return [
                views.Point(time=_when(max(when, start)), value=None if np.isnan(value) else value)
                for when, value in rows
            ]

        drugs = {name: rates for name in _SPEC.vasopressors if (rates := points(name, with_earlier=True))}
        regions = (
            []
            if patient.why == SILENT
            else self._regions(patient.model, events, np.append(np.arange(start, now, STEP), now))
        )
        return views.Course(
            patient=patient,
            map=points("map"),
            fluids=points(*_SPEC.fluids),
            vasopressors=drugs,
            regions=regions,
            alerts=[],
        )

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
            admitted=_when(stay.admitted),
            state="not assessable" if why else "in a region" if region else "in no region",
            why=why,
            model=presence.model,
            evaluated=_when(stay.clock),
            map=None if last is None else last["value"],
            map_time=None if last is None else _when(last["time"]),
            guidance=guidance,
            alert=alert
            and views.OpenAlert(
                id=id_of(whom(self.feed, stay_id, stay), alert),
                time=_when(alert.time),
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

    def _regions(self, model: str, events: Events, times: Ints) -> list[views.Span]:
        with self._lock, suppress(ForkpointError):
            regions = self._decider.assign(model, self._decider.features(model, one_stay(events, times))).region
            edges = [*np.flatnonzero(np.diff(regions, prepend=-1)).tolist(), len(times) - 1]
            return [
                views.Span(start=_when(times[a]), end=_when(times[b]), region=regions[a])
                for a, b in pairwise(edges)
                if regions[a]
            ]
        return []

    def _health(self, stays: list[Stay]) -> views.Health:
        now, backlog, oldest = time.time(), 0, 0.0
        for shard in shards_of(LIVE):
            cursor = cast(bytes, self._client.hget(shard.key("progress"), "cursor")) or b"0-0"
            if first := cast(list[StreamEntry], self._client.xrange(shard.key("events"), b"(" + cursor, count=1)):
                oldest = max(oldest, now - position(first[0][0])[0] / 1000)
                backlog += self._client.xlen(shard.key("events"))
        heard = max((it.heard for it in stays if it.admitted != NO_TIME), default=None)
        waiting = (it for it in stays if it.admitted == NO_TIME and it.heard > 1e6 * now - HOUR)
        sources = cast(dict[bytes, bytes], self._client.hgetall(SOURCES))
        return views.Health(
            workers=self._client.zcount(workers_key(LIVE), 1000 * now, "+inf"),
            not_admitted=sum(_MAP in unpack_states([it.champion.features])[0]["concept"] for it in waiting),
            backlog=backlog,
            backlog_seconds=oldest,
            dead_letters=self._client.xlen(DEAD_LETTERS),
            last_event=None if heard is None else _when(heard),
            sources={name.decode(): _when(10**6 * int(when)) for name, when in sources.items()},
        )


def _when(microseconds: int) -> datetime:
    return datetime.fromtimestamp(int(microseconds) / 1e6, UTC)
