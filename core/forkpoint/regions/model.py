"""A learned model: rules, what clinicians did under each, and any advice. By default it holds no patient rows."""

from typing import Literal, NamedTuple

from forkpoint.base.interval import Interval
from forkpoint.base.records import Record
from forkpoint.features.conditions import Condition
from forkpoint.features.spec import FeatureSpec, Source
from forkpoint.regions.paper.atlas import Atlas
from forkpoint.regions.results import Evaluation, Published

BASES = {
    "outcomes": "It rests on outcomes",
    "course": "It rests on patients' course over the next steps, with outcomes pointing the same way",
    "whole policy": "It rests on a test of the whole policy, not of this region",
    "value iteration": "It rests on raw frequencies",
}
LEAST_SHOWN = 10
"""Patients. What is said of fewer could point to one of them."""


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
    course: Interval | None = None
    """The same for the survival that the patient's state predicts some steps later."""
    deaths: int | None = None
    """Among its `patients`."""


class Stability(Record):
    """Of a region's advice."""

    resamples: float | None
    """The share of resamples of the patients in which it has the highest advantage, and a positive one."""
    rewards: float
    """The share of the region's `plans` that agree with it."""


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
    """The action that value iteration picks under each reward, and as `REWARD@DISCOUNT` under other discounts."""
    basis: Literal["outcomes", "course", "whole policy", "value iteration"] | None = None
    """What the advice rests on."""
    stability: Stability | None = None

    @property
    def practice(self) -> tuple[Practice, ...]:
        return tuple(
            Practice(choice.action, choice.share, choice.decisions, choice.patients) for choice in self.choices
        )

    @property
    def advantage(self) -> Interval | None:
        """Of the advice."""
        return next((choice.advantage for choice in self.choices if choice.action == self.advice), None)


class Burden(Record):
    """What the entry rule would raise on the training grid."""

    patient_days: float
    """Within the model's hours."""
    alerts: tuple[int, ...]
    """For each region."""

    def rate(self, region: int | None = None) -> float:
        """In 100 patient-days."""
        return 100 * (sum(self.alerts) if region is None else self.alerts[region - 1]) / self.patient_days


class RegionModel(Record):
    actions: tuple[str, ...]
    inputs: tuple[str, ...]
    """The features that assignment needs, in order."""
    spec: FeatureSpec | None
    regions: tuple[Region, ...]
    """Their rules never overlap, unless there is an `atlas`."""
    familiar: tuple[Condition, ...]
    """The range of each input in training, widened a little. Outside it there is no advice."""
    evaluation: Evaluation | None
    """None if there were too few patients to hold any out."""
    atlas: Atlas | None = None
    """In the paper's method, the patient rows that take the place of rules."""
    published: Published | None = None
    source: Source = Source()
    burden: Burden | None = None

    @property
    def can_alert(self) -> bool:
        """Whether the feature engine can make every input from live events."""
        return bool(self.spec and self.spec.can_compute_live(self.inputs))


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
