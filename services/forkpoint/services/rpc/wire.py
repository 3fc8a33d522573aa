"""Core's values as protocol buffers, and back."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forkpoint.alerting.counsel import Counsel, Due, Summarised
from forkpoint.alerting.decider import Description, Input, Rule
from forkpoint.alerting.guidance import Guidance
from forkpoint.base.errors import ForkpointError
from forkpoint.base.interval import Interval
from forkpoint.base.records import Floats
from forkpoint.features.events import Arrivals, make_events
from forkpoint.regions.assignment import Assignment
from forkpoint.regions.model import Practice
from forkpoint.v1 import features_pb2, policy_pb2, regions_pb2


def column(data: bytes, dtype: str, name: str) -> NDArray[Any]:
    if len(data) % np.dtype(dtype).itemsize:
        raise ForkpointError(
            f"{name} has {len(data)} bytes, which is not a whole number of {np.dtype(dtype).name} values"
        )
    return np.frombuffer(bytearray(data), dtype)


def matrix_from(data: bytes, width: int) -> Floats:
    if len(data) % (8 * width):
        raise ForkpointError(
            f"the matrix has {len(data)} bytes, which is not a whole number of rows of {width} float64"
        )
    return np.frombuffer(data, "<f8").reshape(-1, width)


def fill_batch(batch: features_pb2.StayBatch, states: Sequence[bytes], arrivals: Arrivals) -> None:
    events = arrivals.events
    batch.states.extend(states)
    batch.event_offsets, batch.time_offsets = arrivals.event_offsets.tobytes(), arrivals.time_offsets.tobytes()
    batch.concepts, batch.values = events["concept"].copy().tobytes(), events["value"].copy().tobytes()
    batch.event_times, batch.available = events["time"].copy().tobytes(), events["known"].copy().tobytes()
    batch.secondary, batch.times = events["secondary"].copy().tobytes(), arrivals.times.tobytes()
    batch.seen = b"" if arrivals.seen is None else arrivals.seen.tobytes()


def arrivals_from(batch: features_pb2.StayBatch) -> Arrivals:
    types = {"concepts": "<u4", "values": "<f8", "event_times": "<i8", "available": "<i8", "secondary": "<u4"}
    events = [column(getattr(batch, name), dtype, name) for name, dtype in types.items()]
    if len(set(map(len, events))) > 1:
        raise ForkpointError(f"{', '.join(types)} must each have one value for each event")
    event_offsets, times, time_offsets, seen = (
        column(getattr(batch, name), "<i8", name) for name in ("event_offsets", "times", "time_offsets", "seen")
    )
    return Arrivals(make_events(*events), event_offsets, times, time_offsets, seen if len(seen) else None)


def description_to(model: str, description: Description) -> regions_pb2.DescribeResponse:
    return regions_pb2.DescribeResponse(
        model=model,
        bundle_hash=description.bundle_hash,
        inputs=[regions_pb2.Input(**feature._asdict()) for feature in description.inputs],
        rules=[regions_pb2.Rule(**rule._asdict()) for rule in description.rules],
        can_alert=description.can_alert,
        state_kind=description.state_kind,
        obstacles=description.obstacles,
        step=description.step,
    )


def description_from(reply: regions_pb2.DescribeResponse) -> Description:
    inputs = tuple(Input(feature.name, feature.label, feature.unit, feature.is_flag) for feature in reply.inputs)
    rules = tuple(Rule(rule.words, tuple(rule.inputs), rule.death_rate) for rule in reply.rules)
    return Description(
        reply.bundle_hash, inputs, rules, reply.can_alert, reply.state_kind, tuple(reply.obstacles), reply.step
    )


def assignment_to(found: Assignment) -> bytes:
    return np.array(found, "<i2").tobytes("F")


def assignment_from(data: bytes) -> Assignment:
    values = np.frombuffer(data, "<i2").astype(np.int64)
    return Assignment(values[::3], values[1::3], values[2::3].astype(bool))


@lru_cache(maxsize=4096)
def guidance_to(guidance: Guidance) -> policy_pb2.Guidance:
    """It is shared, and must not be changed."""
    return policy_pb2.Guidance(
        region=guidance.region,
        patients=guidance.patients,
        choices=[policy_pb2.Choice(**choice._asdict()) for choice in guidance.choices],
        advice=guidance.advice,
        advantage=policy_pb2.Interval(**guidance.advantage.model_dump()) if guidance.advantage else None,
        why_no_advice=guidance.why_no_advice,
        review=guidance.review,
        review_revision=guidance.review_revision,
        simulated_patients=guidance.simulated_patients,
    )


@lru_cache(maxsize=4096)
def guidance_from(data: bytes) -> Guidance:
    message = policy_pb2.Guidance.FromString(data)
    gain = message.advantage
    return Guidance(
        message.region,
        message.patients,
        tuple(Practice(choice.action, choice.share, choice.decisions, choice.patients) for choice in message.choices),
        message.advice,
        Interval(value=gain.value, low=gain.low, high=gain.high) if message.HasField("advantage") else None,
        message.why_no_advice,
        message.review,
        message.review_revision,
        message.simulated_patients,
    )


def summarised_to(model: str, found: Summarised) -> features_pb2.SummariseResponse:
    summaries = [features_pb2.Summary(**due._asdict() | {"features": due.features.tolist()}) for due in found.due]
    return features_pb2.SummariseResponse(
        model=model, summaries=summaries, states=found.states, discharged=found.discharged.tolist()
    )


def summarised_from(reply: features_pb2.SummariseResponse) -> Summarised:
    due = [Due(it.stay, it.stage, it.time, it.zero, np.array(it.features)) for it in reply.summaries]
    return Summarised(list(reply.states), np.array(reply.discharged, bool), due)


def counsel_to(model: str, counsel: Counsel) -> policy_pb2.AdviseResponse:
    fields: dict[str, Any] = counsel._asdict() | {"q_values": counsel.q_values.ravel().tolist()}
    return policy_pb2.AdviseResponse(model=model, **fields)


def counsel_from(reply: policy_pb2.AdviseResponse) -> Counsel:
    q_values = np.array(reply.q_values).reshape(-1, len(reply.actions))
    return Counsel(
        reply.actions[:], q_values, reply.advice[:], reply.why_no_advice[:], reply.review, reply.review_revision
    )
