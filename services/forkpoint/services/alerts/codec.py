"""Entries of the event streams, and stay state, as bytes."""

import json
import math
import re
from collections.abc import Iterable
from functools import cache
from itertools import repeat

from google.protobuf.message import DecodeError

from forkpoint.alerting.entry_rule import Presence
from forkpoint.alerting.messages import Entry, EventRow, Feed, Message, ModelChange, StayMessage, Tick
from forkpoint.alerting.monitor import Stay, StayKey
from forkpoint.alerting.regime_watch import Course
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import HOUR
from forkpoint.cohort.concepts import catalogue
from forkpoint.features.events import EARLIEST, LATEST, concept_id
from forkpoint.registry.references import parse_version
from forkpoint.services.alerts.keys import LIVE, Shard, position
from forkpoint.v1 import log_pb2

FIELD = b"entry"
LARGEST_ENTRY = 4 << 20
FURTHEST_AHEAD = 24 * HOUR
NAME = re.compile(r"[^\x00-\x1f\x7f-\x9f]{1,128}")
"""Of a stay or a feed."""
ONLY_REAL_PATIENTS = f"the feed named {LIVE} is only for real patients, as they are now"


def encode_entry(entry: Entry) -> bytes:
    names = _concept_names()
    encoded = log_pb2.Entry(
        feed=entry.feed.name,
        simulated=entry.feed.simulated,
        model=entry.model,
        bundle_hash=entry.bundle_hash,
        regime=entry.regime,
        regime_hash=entry.regime_hash,
    )
    for message in entry.messages:
        if isinstance(message, StayMessage):
            times, known, values, concepts, secondary = (
                zip(*message.events, strict=True) if message.events else [()] * 5
            )
            encoded.messages.add(
                clock=message.clock,
                stay_id=message.stay_id,
                concepts=[names[concept] for concept in concepts],
                values=values,
                times=times,
                available=known if known != times else None,
                secondary=map(bool, secondary) if any(secondary) else None,
            )
        elif isinstance(message, Tick):
            encoded.messages.add(clock=message.clock, tick=True)
        else:
            encoded.messages.add(new_model=message.model, new_regime=message.regime)
    return encoded.SerializeToString()


def decode_entry(shard: Shard, entry_id: bytes, data: bytes | None) -> tuple[Entry, list[str]]:
    """Whatever is sound in an entry, and the reasons why the rest is not. One bad event never costs a good one."""
    try:
        encoded = _parsed(shard, data)
    except ForkpointError as error:
        return Entry(Feed("", False), "", ()), [str(error)]
    # The last microsecond of the millisecond, so that an event stamped just before it was sent is not in the future.
    arrival = position(entry_id)[0] * 1000 + 999
    messages: list[Message] = []
    faults: list[str] = []
    for message in encoded.messages:
        try:
            messages.append(_message(shard, message, arrival if shard.lane == LIVE else message.clock, faults))
        except ForkpointError as error:
            faults.append(str(error))
    pinned = encoded.model and encoded.bundle_hash, encoded.regime, encoded.regime and encoded.regime_hash
    return Entry(Feed(encoded.feed, encoded.simulated), encoded.model, messages, *pinned), list(dict.fromkeys(faults))


def encode_key(key: StayKey) -> str:
    return json.dumps([*key[0], key[1]], separators=(",", ":"))


def decode_key(data: bytes) -> StayKey:
    name, simulated, stay_id = json.loads(data)
    return Feed(name, simulated), stay_id


def encode_stay(stay: Stay) -> bytes:
    course = log_pb2.CourseState(**stay.course._asdict()) if stay.course != Course() else None
    state = log_pb2.StayState(features=stay.features, clock=stay.clock, course=course, **stay.presence._asdict())
    return state.SerializeToString()


def decode_stay(data: bytes) -> Stay:
    state = log_pb2.StayState.FromString(data)
    kept = state.course
    course = Course(kept.features, kept.complete_from, kept.decided_at) if state.HasField("course") else Course()
    return Stay(state.features, state.clock, Presence(state.model, state.region, state.episodes), course)


def _parsed(shard: Shard, data: bytes | None) -> log_pb2.Entry:
    if data is None or len(data) > LARGEST_ENTRY:
        raise ForkpointError(f"it needs a field named {FIELD.decode()} of at most {LARGEST_ENTRY >> 20} MiB")
    try:
        encoded = log_pb2.Entry.FromString(data)
    except DecodeError:
        raise ForkpointError("it is not a forkpoint.v1.Entry") from None
    if not NAME.fullmatch(encoded.feed):
        raise ForkpointError("its feed needs a name of 1 to 128 printable characters")
    if encoded.feed == LIVE and (encoded.simulated or shard.lane != LIVE):
        raise ForkpointError(ONLY_REAL_PATIENTS)
    if shard.lane != LIVE:
        for version in filter(None, (encoded.model, encoded.regime)) if encoded.regime else [encoded.model]:
            parse_version(version)
    elif encoded.model or encoded.regime:
        raise ForkpointError("a live entry cannot choose its model")
    return encoded


def _message(shard: Shard, message: log_pb2.Message, clock: int, faults: list[str]) -> Message:
    kind = message.WhichOneof("kind")
    if kind == "new_model" and shard.lane == LIVE:
        return ModelChange(
            str(parse_version(message.new_model)), message.new_regime and str(parse_version(message.new_regime))
        )
    if not EARLIEST <= clock <= LATEST - FURTHEST_AHEAD:
        raise ForkpointError("a message's clock is not between the years 1900 and 3000")
    if kind == "tick":
        return Tick(clock)
    stay_id = message.stay_id
    if not NAME.fullmatch(stay_id):
        raise ForkpointError("a message needs a stay_id of 1 to 128 printable characters")
    if Shard.of(shard.lane, stay_id) != shard:
        raise ForkpointError("a message is in the wrong shard for its stay")
    concepts, values, times = message.concepts[:], message.values[:], message.times[:]
    available = message.available[:] or times
    secondary: Iterable[bool] = message.secondary[:] or repeat(False)
    if not len(concepts) == len(values) == len(times) == len(available) == (len(message.secondary) or len(times)):
        raise ForkpointError("a message's columns differ in length")
    checks, events = _checks(), list[EventRow]()
    for concept, value, time, known, lesser in zip(concepts, values, times, available, secondary, strict=False):
        known = known if known > time else time
        if concept not in checks:
            faults.append("an event has an unknown concept")
            continue
        number, low, high, is_infusion = checks[concept]
        # The engine would ignore it anyway, but a live feed's owner needs to hear of it. An infusion is still running.
        if not low <= value <= high and shard.lane == LIVE and not (is_infusion and math.isnan(value)):
            faults.append(f"a value of {concept} is outside {low:g} to {high:g}")
        if time < EARLIEST or known > clock + FURTHEST_AHEAD:
            faults.append("an event is dated before 1900, or more than a day ahead")
        else:
            events.append((time, known, value, number, lesser))
    return StayMessage(clock, stay_id, events)


@cache
def _checks() -> dict[str, tuple[int, float, float, bool]]:
    return {name: (concept_id(name), *it.range, it.kind == "infusion") for name, it in catalogue().concepts.items()}


@cache
def _concept_names() -> dict[int, str]:
    return {concept_id(name): name for name in catalogue().concepts}
