"""An alert, its id, and its words."""

import hashlib
import json
import math
from dataclasses import dataclass

from forkpoint.alerting.decider import Input
from forkpoint.alerting.guidance import Guidance
from forkpoint.alerting.messages import Feed
from forkpoint.base.interval import Interval
from forkpoint.features.conditions import with_unit
from forkpoint.regions.model import Practice

ENTERED, ADVICE, NO_ADVICE = "entered", "advice", "no_advice"


@dataclass(frozen=True)
class Notice:
    kind: str
    feed: Feed
    stay_id: str
    time: int
    episode: int
    model: str
    bundle_hash: str

    @property
    def id(self) -> str:
        """The same however often the log is processed."""
        model_name = self.model.partition("/")[0]
        parts = [*self.feed, self.stay_id, model_name, self.episode, self.time, self.kind]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Advice(Notice):
    """A regime's, at a decision time. `episode` is the decision's number."""

    hours: float
    q_values: dict[str, float]
    advice: str
    why_no_advice: str

    @property
    def text(self) -> str:
        when = f"Decision {self.episode}, {self.hours:g} h after sepsis was known"
        if not self.advice:
            return f"{when}\nNo advice: {self.why_no_advice}"
        values = ", ".join(f"{action} {value:.1f}" for action, value in self.q_values.items())
        return f"{when}\nAdvice: {self.advice} (expected value, in hours: {values})"


@dataclass(frozen=True)
class Alert(Notice):
    """On entering a region."""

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
                f"Now: {', '.join(_reading(*value) for value in self.values)}",
                practice_in_words(guidance.patients, guidance.choices),
                advice_in_words(guidance.advice, guidance.advantage, guidance.why_no_advice),
            ]
        )


def practice_in_words(patients: int, choices: tuple[Practice, ...]) -> str:
    taken = sorted((choice for choice in choices if choice.decisions), key=lambda choice: -choice.share)
    shares = ", ".join(f"{choice.action} {_percent(choice.share)}" for choice in taken)
    return f"What colleagues gave next, in {patients:,} such patients: {shares}"


def advice_in_words(advice: str, advantage: Interval | None, why_no_advice: str) -> str:
    if not advice:
        return f"No advice: {why_no_advice}"
    return f"Advice: {advice} " + (
        f"(survival {advantage.in_points()})" if advantage else "(its effect here is not estimated)"
    )


def _percent(share: float) -> str:
    return "under 1%" if share < 0.005 else f"{share:.0%}"


def _reading(feature: Input, value: float) -> str:
    if math.isnan(value):
        return f"{feature.label} not measured"
    if feature.is_flag:
        return feature.label if value else f"no {feature.label}"
    return with_unit(f"{feature.label} {value:.{4 if abs(value) < 10_000 else 7}g}", feature.unit)
