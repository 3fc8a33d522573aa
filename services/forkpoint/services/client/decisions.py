"""What the three services say of patients at one moment."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from forkpoint.alerting.decider import Description
from forkpoint.alerting.guidance import Guidance
from forkpoint.base.records import Floats, Ints
from forkpoint.features.events import Arrivals
from forkpoint.regions.assignment import Assignment
from forkpoint.services.client.events import Stays
from forkpoint.services.rpc.remote import RemoteDecider


class Decision(NamedTuple):
    stay_id: str
    model: str
    region: int | None
    rule: str | None
    not_assessable: str | None
    """Why, if the patient is not."""
    guidance: Guidance
    features: dict[str, float]
    """The model's inputs that were measured."""
    request_id: str


@dataclass(frozen=True)
class Decisions:
    """By column, for speed. Indexing gives one stay's `Decision`."""

    stay_ids: list[str]
    model: str
    description: Description
    features: Floats
    assignment: Assignment
    guidance: list[Guidance]
    answers: Ints
    """For each stay, a position in `guidance`."""
    request_id: str

    def __len__(self) -> int:
        return len(self.stay_ids)

    def __iter__(self) -> Iterator[Decision]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, position: int) -> Decision:
        region, described = int(self.assignment.region[position]), self.description
        values = zip(described.inputs, self.features[position].tolist(), strict=True)
        return Decision(
            self.stay_ids[position],
            self.model,
            region or None,
            described.rules[region - 1].words if region else None,
            described.obstacles[self.assignment.obstacle[position]] or None,
            self.guidance[self.answers[position]],
            {feature.name: value for feature, value in values if not math.isnan(value)},
            self.request_id,
        )


def decide(decider: RemoteDecider, version: str, stays: Stays, now: int, *, simulated: bool) -> Decisions:
    count, request_id = len(stays.stay_ids), decider.begin()
    arrivals = Arrivals(stays.events, stays.offsets, np.full(count, now), np.arange(count + 1))
    features = decider.features(version, arrivals)
    found = decider.assign(version, features)
    guidance = decider.look_up_distinct(version, found.region, found.unfamiliar, simulated)
    return Decisions(stays.stay_ids, version, decider.describe(version), features, found, *guidance, request_id)
