"""A simulated ward that runs by the wall clock, for the demo."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import redis
from google.protobuf.message import DecodeError

from forkpoint.alerting.messages import EventRow, Feed, StayMessage
from forkpoint.base.records import HOUR, MINUTE
from forkpoint.cohort.cohort import Cohort
from forkpoint.cohort.concepts import DISCHARGE, catalogue
from forkpoint.features.events import Events, concept_id
from forkpoint.features.timeline import Timeline
from forkpoint.services.alerts.alert_stream import StreamEntry
from forkpoint.services.alerts.keys import LIVE, shards_of
from forkpoint.services.alerts.stay_codec import decode_key
from forkpoint.services.client.streams import send
from forkpoint.v1 import log_pb2

FEED = Feed("simulated", simulated=True)
MONITOR_SECONDS = 15
_MAP, _DISCHARGE = concept_id("map"), concept_id(DISCHARGE)


@dataclass
class _Bed:
    stay_id: str
    patient_id: str
    events: Events
    """In order of becoming known, and moved to the present."""
    sent: int = 0


class SimulatedWard:
    """Each patient is joined in mid-stay. Between charted MAPs, a monitor shows the line from one to the next."""

    def __init__(self, client: redis.Redis, cohort: Cohort, beds: int) -> None:
        self._client, self._patients = client, self._arrivals(cohort)
        self._beds, self._next = [next(self._patients) for _ in range(beds)], 0.0

    def advance(self) -> None:
        """Call it often. It sends what has become known since."""
        if time.monotonic() < self._next:
            return
        self._next, now = time.monotonic() + MONITOR_SECONDS, int(1e6 * time.time())
        for number, bed in enumerate(self._beds):
            known, maps = (
                int(np.searchsorted(bed.events["known"], now, "right")),
                bed.events[bed.events["concept"] == _MAP],
            )
            maps = maps[np.argsort(maps["time"])]
            monitor: EventRow = now, now, float(np.interp(now, maps["time"], maps["value"]).round()), _MAP, 0
            events = [*bed.events[bed.sent : known].tolist(), monitor]
            try:
                send(self._client, FEED, [StayMessage(0, bed.stay_id, events, f"Bed {number + 1}", bed.patient_id)])
            except redis.RedisError:
                return  # It is being restarted, and will be sent these next time.
            bed.sent = known
            if known == len(bed.events):
                self._beds[number] = next(self._patients)

    def _arrivals(self, cohort: Cohort) -> Iterator[_Bed]:
        everything, offsets = Timeline(cohort).events(np.arange(len(cohort.stays)), catalogue().concepts)
        for count, stay in enumerate(itertools.cycle(range(len(cohort.stays))), 1):
            events = everything[offsets[stay] : offsets[stay + 1]]
            maps = events[(events["concept"] == _MAP) & (events["time"] > cohort.admitted[stay] + 3 * HOUR)][:-3]
            # Every other patient is joined at a low MAP, so that there is something to see.
            moments = maps["time"][maps["value"] < (62 if count % 2 else np.inf)]
            if len(moments):
                events, shift = (
                    events[np.argsort(events["known"], kind="stable")],
                    int(1e6 * time.time()) - moments[len(moments) // 2] + MINUTE,
                )
                events["time"] += shift
                events["known"] += shift
                yield _Bed(f"sim-{time.time_ns()}", f"patient {count}", events)


def clear_ward(client: redis.Redis) -> None:
    """Discharge whoever a demo has left."""
    now = int(1e6 * time.time())
    stays = [stay_id for feed, stay_id in _open_stays(client) if feed == FEED and stay_id.startswith("sim-")]
    send(client, FEED, [StayMessage(0, stay_id, [(now, now, 1, _DISCHARGE, 0)]) for stay_id in stays])


def holds_real_patients(client: redis.Redis) -> bool:
    """Whether a worker with the demo's model could come to decide for any."""
    waiting = (
        fields for shard in shards_of(LIVE) for _, fields in cast(list[StreamEntry], client.xrange(shard.key("events")))
    )
    entries = (log_pb2.Entry.FromString(fields.get(b"entry", b"")) for fields in waiting)
    try:
        return any(not feed.simulated for feed, _ in _open_stays(client)) or any(
            not entry.simulated and any(it.stay_id for it in entry.messages) for entry in entries
        )
    except DecodeError:
        return True


def _open_stays(client: redis.Redis) -> list[tuple[Feed, str]]:
    return [decode_key(key) for shard in shards_of(LIVE) for key in cast(list[bytes], client.hkeys(shard.key("stays")))]
