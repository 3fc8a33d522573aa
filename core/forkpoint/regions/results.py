"""What an evaluation found."""

from typing import Literal

from forkpoint.base.interval import Interval
from forkpoint.base.records import Record


class PolicyValue(Record):
    survival: Interval | None
    """By the evaluation's `estimator`."""
    ess: float
    wis: Interval | None = None
    per_decision_wis: Interval | None = None
    """Both are None if nobody was treated this way throughout."""


class Overlap(Record):
    """How likely clinicians were to do what the policy advises, over the decisions that it advises on."""

    decisions: int
    followed: float
    """The share in which they did."""
    median_propensity: float
    under_1_percent: float
    under_5_percent: float
    largest_weight_share: float
    """The part of all the importance weight that one patient holds."""


class Subgroup(Record):
    patients: int
    advised_patients: int
    clinicians: float
    gain: Interval


class Evaluation(Record):
    estimator: Literal["doubly robust estimation", "weighted importance sampling"] = "weighted importance sampling"
    patients: int
    draws: int
    policies: dict[str, PolicyValue]
    """`learned`, `clinicians`, and `always:LABEL` for each action."""
    gain: Interval | None
    """Learned minus clinicians."""
    gain_over_rival: Interval | None = None
    advised_patients: int
    advised_ess: float
    """The effective sample size among those whom the advice would have touched."""
    overlap: Overlap | None = None
    subgroups: dict[str, Subgroup] = {}  # noqa: RUF012

    @property
    def verdict(self) -> str:
        if not self.advised_patients:
            return "no advice, so no difference"
        if self.gain is None or self.gain.low <= 0 <= self.gain.high:
            return "no evidence of a difference"
        return "better" if self.gain.low > 0 else "worse"


class PublishedValue(Record):
    """One policy, by the paper's own estimator."""

    value: Interval | None
    """The discounted MAP reward, with -1 for death."""
    ess: float
    lactate_fall: float | None


class Published(Record):
    """What the paper's method reports. It is not adjusted for confounding."""

    similarity: float
    least_patients: int
    auc: float | None
    """Of the grid search's choice."""
    policies: dict[str, PublishedValue]
    """`clinicians`, and the plan under each reward."""
