"""A stay's key and state, as bytes."""

import json
from functools import lru_cache
from typing import Any

from google.protobuf.message import DecodeError

from forkpoint.alerting.entry_rule import Presence, Told
from forkpoint.alerting.messages import Feed
from forkpoint.alerting.stay import Stay, StayKey, Track
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import NO_TIME
from forkpoint.cohort.concepts import ADMISSION
from forkpoint.features.events import concept_id, unpack_states
from forkpoint.v1 import log_pb2

PLAIN = ("clock", "heard", "admitted", "decided_at", "history_events", "complete_from", "amended_until")
TEXT = ("location", "patient_id", "merged_into")


@lru_cache(maxsize=1 << 14)
def encode_key(key: StayKey) -> str:
    return json.dumps([*key[0], key[1]], separators=(",", ":"))


def decode_key(data: bytes) -> StayKey:
    name, simulated, stay_id = json.loads(data)
    return Feed(name, simulated), stay_id


def encode_stay(stay: Stay) -> bytes:
    state = log_pb2.StayState(
        clock=stay.clock,
        heard=stay.heard,
        admitted=stay.admitted,
        decided_at=stay.decided_at,
        history_events=stay.history_events,
        complete_from=stay.complete_from,
        amended_until=stay.amended_until,
        backfill_began=stay.backfill[0],
        backfill_until=stay.backfill[1],
        location=stay.location,
        patient_id=stay.patient_id,
        merged_into=stay.merged_into,
    )
    state.champion.SetInParent()
    for track, message in zip(stay.tracks, (state.champion, state.challenger, state.regime), strict=True):
        if track.features or track.presence != Presence():
            message.MergeFromString(_encoded(track.presence, track.made_for, track.obstacle, track.unfamiliar))
            message.features = track.features
    return state.SerializeToString()


def decode_stay(data: bytes) -> Stay:
    """Features that are damaged are made again from the stay's history."""
    try:
        state = log_pb2.StayState.FromString(data)
        if not state.HasField("champion"):
            return _from_format_1(data, state.clock)
    except DecodeError:
        raise ForkpointError("a stay's state is damaged") from None
    tracks = map(_track, (state.champion, state.challenger, state.regime))
    plain = {name: getattr(state, name) for name in PLAIN + TEXT}
    return Stay(*tracks, backfill=(state.backfill_began, state.backfill_until), **plain)  # type: ignore[misc, arg-type]


@lru_cache(maxsize=1 << 14)
def _encoded(presence: Presence, made_for: str, obstacle: str, unfamiliar: bool) -> bytes:
    """These seldom change from one commit to the next."""
    fields: dict[str, Any] = presence._asdict() | {"told": [log_pb2.Told(**alert._asdict()) for alert in presence.told]}
    return log_pb2.Track(made_for=made_for, obstacle=obstacle, unfamiliar=unfamiliar, **fields).SerializeToString()


def _track(message: log_pb2.Track) -> Track:
    if not message.ByteSize():
        return Track()
    told = tuple(Told(*(getattr(alert, name) for name in Told._fields)) for alert in message.told)
    presence = Presence(*(getattr(message, name) for name in Presence._fields))._replace(told=told)
    try:
        unpack_states([message.features])
    except ForkpointError:
        return Track(presence=presence)
    return Track(message.features, message.made_for, presence, message.obstacle, message.unfamiliar)


def _from_format_1(data: bytes, clock: int) -> Stay:
    """It has no history, so one is begun from its features."""
    old = log_pb2.Track.FromString(data)
    events = unpack_states([old.features])[0]
    admitted = int(events["time"][events["concept"] == concept_id(ADMISSION)].max(initial=NO_TIME))
    track = Track(old.features, presence=Presence(old.model, old.region, old.episodes, old.region))
    return Stay(track, clock=clock, heard=clock, admitted=admitted)
