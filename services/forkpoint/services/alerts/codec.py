"""Entries of the event streams, as bytes."""

import math
import re
from collections.abc import Iterable
from functools import cache
from itertools import repeat

from google.protobuf.message import DecodeError

from forkpoint.alerting.amendments import RETRACTED, SECONDARY
from forkpoint.alerting.entry_rule import AlertRules
from forkpoint.alerting.messages import (
    ANSWERS,
    OVERRIDDEN,
    SNOOZED,
    Answer,
    Entry,
    EventRow,
    Feed,
    Message,
    ModelChange,
    StayMessage,
    Tick,
)
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import HOUR
from forkpoint.base.toml_files import validated
from forkpoint.cohort.concepts import catalogue
from forkpoint.features.events import EARLIEST, LATEST, concept_id, concept_names
from forkpoint.registry.references import parse_version
from forkpoint.services.alerts.keys import LIVE, Shard, position
from forkpoint.v1 import log_pb2

FIELD = b"entry"
LARGEST_ENTRY = 4 << 20
FURTHEST_AHEAD = 24 * HOUR
LONGEST_SNOOZE, LONGEST_REASON, MOST_MERGES = 12 * 60, 1000, 16
NAME = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,128}")
"""Of a stay, a feed, a patient, a place or a person."""
ONLY_REAL_PATIENTS = f"the feed named {LIVE} is only for real patients, as they are now"
USUAL_RULES = AlertRules()


def encode_entry(entry: Entry) -> bytes:
    encoded = log_pb2.Entry(feed=entry.feed.name, simulated=entry.feed.simulated)
    if entry.pinned:
        encoded.model, encoded.bundle_hash = entry.model, entry.bundle_hash
        encoded.regime, encoded.regime_hash = entry.regime, entry.regime_hash
        encoded.rules.CopyFrom(log_pb2.Rules(**entry.rules.model_dump()))
    for message in entry.messages:
        if isinstance(message, StayMessage):
            _add_events(encoded, message)
        elif isinstance(message, Tick):
            encoded.messages.add(clock=message.clock, tick=True)
        elif isinstance(message, Answer):
            encoded.messages.add(
                clock=message.clock, stay_id=message.stay_id, answer=dict(list(message._asdict().items())[2:])
            )
        else:
            encoded.messages.append(_change(message))
    return encoded.SerializeToString()


def decode_entry(shard: Shard, entry_id: bytes, data: bytes | None) -> tuple[Entry, list[str]]:
    """Whatever is sound in an entry, and the reasons why the rest is not. One bad event never costs a good one."""
    try:
        encoded = _parsed(shard, data)
        rules = _rules(encoded.rules) if encoded.HasField("rules") else USUAL_RULES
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
    pinned = encoded.model and encoded.bundle_hash, encoded.regime, encoded.regime and encoded.regime_hash, rules
    return Entry(Feed(encoded.feed, encoded.simulated), encoded.model, messages, *pinned), list(dict.fromkeys(faults))


def encode_serving(serving: ModelChange) -> bytes:
    return _change(serving).SerializeToString()


def decode_serving(data: bytes) -> ModelChange:
    return _serving(log_pb2.Message.FromString(data))


def checked_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise ForkpointError(f"{what} must be text of 1 to 128 printable characters")
    return name


def checked_answer(answer: Answer) -> Answer:
    if answer.kind not in ANSWERS or not re.fullmatch("[0-9a-f]{32}", answer.alert_id):
        raise ForkpointError(f"an answer needs an alert's id, and one of the kinds {', '.join(ANSWERS)}")
    checked_name("the name of whoever answers", answer.by.strip())
    if answer.kind == OVERRIDDEN and not answer.reason.strip():
        raise ForkpointError("an override needs a reason")
    if len(answer.reason) > LONGEST_REASON or not answer.reason.replace("\n", "").isprintable():
        raise ForkpointError(f"a reason must be printable text of at most {LONGEST_REASON:,} characters")
    if not (0 < answer.minutes <= LONGEST_SNOOZE if answer.kind == SNOOZED else answer.minutes == 0):
        raise ForkpointError(f"a snooze, and no other answer, lasts for over 0 and up to {LONGEST_SNOOZE} minutes")
    return answer


def _add_events(encoded: log_pb2.Entry, message: StayMessage) -> None:
    times, known, values, concepts, flags = zip(*message.events, strict=True) if message.events else [()] * 5
    names = concept_names()
    added = encoded.messages.add(
        clock=message.clock,
        stay_id=message.stay_id,
        concepts=[names.get(concept, "") for concept in concepts],
        values=values,
        times=times,
        available=known if known != times else None,
    )
    if any(flags):
        added.secondary.extend(bool(flag & SECONDARY) for flag in flags)
        added.statuses.extend(flag >> 1 for flag in flags)
    if message.location or message.patient_id or message.merge_into or message.merged_from:
        added.location, added.patient_id, added.merge_into = message.location, message.patient_id, message.merge_into
        added.merged_from.extend(message.merged_from)


def _change(serving: ModelChange) -> log_pb2.Message:
    return log_pb2.Message(
        new_model=serving.model,
        new_regime=serving.regime,
        new_challenger=serving.challenger,
        new_revision=serving.revision,
        new_rules=log_pb2.Rules(**serving.rules.model_dump()),
    )


def _serving(message: log_pb2.Message) -> ModelChange:
    rules = _rules(message.new_rules) if message.HasField("new_rules") else USUAL_RULES
    return ModelChange(message.new_model, message.new_regime, message.new_challenger, message.new_revision, rules)


def _rules(message: log_pb2.Rules) -> AlertRules:
    return validated(AlertRules, {name: getattr(message, name) for name in AlertRules.model_fields}, "its rules")


def _parsed(shard: Shard, data: bytes | None) -> log_pb2.Entry:
    if data is None or len(data) > LARGEST_ENTRY:
        raise ForkpointError(f"it needs a field named {FIELD.decode()} of at most {LARGEST_ENTRY >> 20} MiB")
    try:
        encoded = log_pb2.Entry.FromString(data)
    except DecodeError:
        raise ForkpointError("it is not a forkpoint.v1.Entry") from None
    checked_name("its feed", encoded.feed)
    if encoded.feed == LIVE and (encoded.simulated or shard.lane != LIVE):
        raise ForkpointError(ONLY_REAL_PATIENTS)
    if shard.lane != LIVE:
        _check_versions(filter(None, (encoded.model, encoded.regime)) if encoded.regime else [encoded.model])
    elif encoded.model or encoded.regime:
        raise ForkpointError("a live entry cannot choose its model")
    return encoded


def _check_versions(versions: Iterable[str]) -> None:
    try:
        for version in versions:
            parse_version(version)
    except ForkpointError:
        raise ForkpointError("it must name its model as NAME/NUMBER") from None


def _message(shard: Shard, message: log_pb2.Message, clock: int, faults: list[str]) -> Message:
    kind = message.WhichOneof("kind")
    if kind == "new_model" and shard.lane == LIVE:
        _check_versions([message.new_model, *(serving := _serving(message)).versions])
        return serving
    if not EARLIEST <= clock <= LATEST - FURTHEST_AHEAD:
        raise ForkpointError("a message's clock is not between the years 1900 and 3000")
    if kind == "tick":
        return Tick(clock)
    stay_id = checked_name("a stay_id", message.stay_id)
    if Shard.of(shard.lane, stay_id) != shard:
        raise ForkpointError("a message is in the wrong shard for its stay")
    if message.HasField("answer"):
        return checked_answer(Answer(clock, stay_id, *(getattr(message.answer, name) for name in Answer._fields[2:])))
    events = _events(message, clock, shard.lane == LIVE, faults)
    if not (message.location or message.patient_id or message.merge_into or message.merged_from):
        return StayMessage(clock, stay_id, events)
    names = message.location, message.patient_id, "" if message.merge_into == stay_id else message.merge_into
    if len(message.merged_from) > MOST_MERGES or not all(
        map(NAME.fullmatch, filter(None, (*names, *message.merged_from)))
    ):
        faults.append("a location, patient_id or merge is not 1 to 128 printable characters, or merges form a circle")
        return StayMessage(clock, stay_id, events)
    return StayMessage(clock, stay_id, events, *names, tuple(message.merged_from))


def _events(message: log_pb2.Message, clock: int, is_live: bool, faults: list[str]) -> list[EventRow]:
    concepts, values, times = message.concepts[:], message.values[:], message.times[:]
    available = message.available[:] or times
    flags: Iterable[int] = repeat(0)
    if message.secondary or message.statuses:
        secondary, statuses = (
            message.secondary[:] or [False] * len(times),
            message.statuses[:] or [log_pb2.STATUS_UNSPECIFIED] * len(times),
        )
        if not len(secondary) == len(statuses) == len(times) or not set(statuses) <= set(log_pb2.Status.values()):
            raise ForkpointError("a message's columns differ in length, or a status is unknown")
        flags = [lesser + 2 * status for lesser, status in zip(secondary, statuses, strict=True)]
    if not len(concepts) == len(values) == len(times) == len(available):
        raise ForkpointError("a message's columns differ in length")
    checks, events = _checks(), list[EventRow]()
    for concept, value, time, known, flag in zip(concepts, values, times, available, flags, strict=False):
        known = known if known > time else time
        if concept not in checks:
            faults.append("an event has an unknown concept")
            continue
        number, low, high, is_infusion = checks[concept]
        # The engine would ignore it anyway, but a live feed's owner needs to hear of it. An infusion is still running.
        if not low <= value <= high and is_live and not (flag & RETRACTED or (is_infusion and math.isnan(value))):
            faults.append(f"a value of {concept} is outside {low:g} to {high:g}")
        if time < EARLIEST or known > clock + FURTHEST_AHEAD:
            faults.append("an event is dated before 1900, or more than a day ahead")
        else:
            events.append((time, known, value, number, flag))
    return events


@cache
def _checks() -> dict[str, tuple[int, float, float, bool]]:
    return {name: (concept_id(name), *it.range, it.kind == "infusion") for name, it in catalogue().concepts.items()}
