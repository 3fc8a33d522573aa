"""A learned model: rules, what clinicians did under each, and any advice. It holds no patient rows."""

from typing import Literal, NamedTuple

from forkpoint.base.records import Record
from forkpoint.cohort.concepts import catalogue
from forkpoint.features.conditions import Condition
from forkpoint.features.spec import FeatureSpec

LEAST_TELLING_ESS = 30
"""Under this effective sample size, resamples do not show how far off an estimate may be."""


class Interval(Record):
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float

    def in_points(self) -> str:
        return f"{100 * self.value:+.1f} points, 95% interval {100 * self.low:+.1f} to {100 * self.high:+.1f}"


class Practice(NamedTuple):
    """How often colleagues took one action."""

    action: str
    share: float
    decisions: int
    patients: int


class Choice(Record):
    """One action in one region, among the training patients."""

    action: str
    decisions: int
    patients: int
    share: float
    """Of the region's decisions."""
    advantage: Interval | None
    """The change in survival from taking it once in place of current practice, where that can be estimated."""


class Region(Record):
    number: int
    """From 1. Numbers do not carry over between versions."""
    rule: tuple[Condition, ...]
    words: str
    decisions: int
    patients: int
    death_rate: float
    choices: tuple[Choice, ...]
    advice: str | None
    why_no_advice: str | None
    plans: dict[str, str]
    """The action that value iteration picks under each reward. It is for inspection, and is never served."""

    @property
    def practice(self) -> tuple[Practice, ...]:
        return tuple(
            Practice(choice.action, choice.share, choice.decisions, choice.patients) for choice in self.choices
        )

    @property
    def advantage(self) -> Interval | None:
        """Of the advice."""
        return next((choice.advantage for choice in self.choices if choice.action == self.advice), None)


class PolicyValue(Record):
    survival: Interval | None
    """None if no held-out patient was treated this way."""
    ess: float


class Evaluation(Record):
    estimator: Literal["weighted importance sampling"] = "weighted importance sampling"
    patients: int
    draws: int
    policies: dict[str, PolicyValue]
    """`learned`, `clinicians`, and `always:LABEL` for each action."""
    gain: Interval | None
    """Learned minus clinicians."""
    advised_patients: int
    advised_ess: float
    """The effective sample size among those whom the advice would have touched."""


class RegionModel(Record):
    actions: tuple[str, ...]
    inputs: tuple[str, ...]
    """The features that assignment needs, in order."""
    spec: FeatureSpec | None
    regions: tuple[Region, ...]
    """Their rules never overlap."""
    familiar: tuple[Condition, ...]
    """The range of each input in training, widened a little. Outside it there is no advice."""
    evaluation: Evaluation | None
    """None if there were too few patients to hold any out."""

    @property
    def can_alert(self) -> bool:
        """Whether the feature engine can make every input from live events, which have no site's own concepts."""
        if self.spec is None or not set(self.spec.names).issuperset(self.inputs):
            return False
        return self.spec.concepts_of(self.inputs).issubset(catalogue().concepts)


def naming(spec: FeatureSpec | None, name: str) -> tuple[str, str, bool]:
    """A feature's label and unit, and whether it is a yes or no."""
    if spec is None or name not in spec.names:
        return name, "", False
    feature = spec.feature(name)
    return feature.label, feature.unit, feature.is_flag


def rule_in_words(rule: tuple[Condition, ...], spec: FeatureSpec | None) -> str:
    phrases = []
    for condition in rule:
        label, unit, flag = naming(spec, condition.feature)
        phrases.append(condition.in_words(label, unit, flag=flag))
    return ", ".join(phrases) or "any patient"
