"""The notices that the monitor gives, their ids, and their words."""

import hashlib
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from forkpoint.alerting.decider import Input
from forkpoint.alerting.entry_rule import ENTERED, Told
from forkpoint.alerting.guidance import Guidance
from forkpoint.alerting.messages import Feed
from forkpoint.alerting.reviews import APPROVED
from forkpoint.base.interval import Interval
from forkpoint.features.conditions import with_unit
from forkpoint.regions.model import Practice

ADVICE, NO_ADVICE, REVISED = "advice", "no_advice", "revised"


class Whom(NamedTuple):
    feed: Feed
    stay_id: str
    location: str = ""
    patient_id: str = ""


@dataclass(frozen=True)
class Notice:
    kind: str
    whom: Whom
    time: int
    episode: int
    model: str
    bundle_hash: str
    refers_to: str = field(default="", kw_only=True)
    """The id of the alert that this ends, changes or answers."""
    silent: bool = field(default=False, kw_only=True)

    @property
    def stay_id(self) -> str:
        return self.whom.stay_id

    @property
    def id(self) -> str:
        """The same however often the log is processed."""
        return _id(self.whom, self.model, self.episode, self.time, self.kind + self.refers_to)

    @property
    def text(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Update(Notice):
    """The end of an alert, an answer to one, or the record of one that was suppressed."""

    region: int
    reason: str
    by: str = ""
    minutes: float = 0

    @property
    def text(self) -> str:
        what = self.kind.capitalize() + f" for {self.minutes:g} minutes" * bool(self.minutes)
        return what + f" by {self.by}" * bool(self.by) + f": {self.reason}" * bool(self.reason)


@dataclass(frozen=True)
class Advice(Notice):
    """A regime's, at a decision time. `episode` is the decision's number."""

    hours: float
    q_values: dict[str, float]
    advice: str
    why_no_advice: str
    review: str
    review_revision: int

    @property
    def text(self) -> str:
        when = f"Decision {self.episode}, {self.hours:g} h after sepsis was known"
        if not self.advice:
            return f"{when}\n{advice_in_words('', None, self.why_no_advice)}"
        values = ", ".join(f"{action} {value:.1f}" for action, value in self.q_values.items())
        return f"{when}\nAdvice: {self.advice} (expected value, in hours: {values})\n{review_in_words(self.review)}"


@dataclass(frozen=True)
class Alert(Notice):
    """On entering a region, or when the advice that was given there no longer stands."""

    rule: str
    values: tuple[tuple[Input, float], ...]
    """What the rule tested. NaN was not measured."""
    guidance: Guidance

    @property
    def text(self) -> str:
        guidance = self.guidance
        return "\n".join(
            [
                f"Region {guidance.region}: {self.rule}",
                f"Now: {', '.join(reading_in_words(*value) for value in self.values)}",
                practice_in_words(guidance.patients, guidance.choices, guidance.simulated_patients),
                advice_in_words(guidance.advice, guidance.advantage, guidance.why_no_advice),
                *[review_in_words(guidance.review)] * bool(guidance.advice),
            ]
        )


def id_of(whom: Whom, alert: Told, kind: str = ENTERED) -> str:
    return _id(whom, alert.model, alert.episode, alert.time, kind)


def review_in_words(review: str) -> str:
    return "A clinician has approved this advice" if review == APPROVED else "No clinician has reviewed this advice"


def practice_in_words(patients: int, choices: Iterable[Practice], simulated: bool = False) -> str:
    taken = sorted((choice for choice in choices if choice.decisions), key=lambda choice: -choice.share)
    shares = ", ".join(f"{choice.action} {_percent(choice.share)}" for choice in taken)
    return f"What colleagues gave next, in {patients:,} such{' simulated' * simulated} patients: {shares}"


def advice_in_words(advice: str, advantage: Interval | None, why_no_advice: str) -> str:
    if not advice:
        return f"No advice: {why_no_advice.removeprefix('withheld: ')}"
    return f"Advice: {advice} " + (
        f"(survival {advantage.in_points()})" if advantage else "(its effect here is not estimated)"
    )


def _id(whom: Whom, model: str, episode: int, time: int, kind: str) -> str:
    parts = [*whom.feed, whom.stay_id, model.partition("/")[0], episode, time, kind]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _percent(share: float) -> str:
    return "under 1%" if share < 0.005 else f"{share:.0%}"


def reading_in_words(feature: Input, value: float) -> str:
    if math.isnan(value):
        return f"{feature.label} not measured"
    if feature.is_flag:
        return feature.label if value else f"no {feature.label}"
    return with_unit(f"{feature.label} {value:.{4 if abs(value) < 10_000 else 7}g}", feature.unit)
