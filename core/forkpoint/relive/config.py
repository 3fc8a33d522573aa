"""The settings of a ReLiVE run."""

from itertools import pairwise
from typing import Literal, Self, TypeAlias

from pydantic import Field, model_validator

from forkpoint.base.records import Record

Summary: TypeAlias = Literal["baseline", "average", "last", "context", "history"]
Goal: TypeAlias = Literal["residual_life", "survival"]
GOALS = {"residual_life": "cumulative residual life", "survival": "restricted mean survival"}
MOST_DECISIONS = 100


class ReliveConfig(Record):
    preset: Literal["paper"] | None = None
    """The method as published, which is biased whenever later treatments matter."""
    features: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The columns to learn from. By default, all."""
    baseline: tuple[str, ...] | None = None
    """Those measured once. By default, those that never change within a stay."""
    decision_times: tuple[float, ...] | None = Field(default=None, min_length=1, max_length=MOST_DECISIONS)
    """By default, every time at which the table has an action."""
    horizon: float | None = None
    """Life after it does not count. By default, the latest time to which a twentieth of survivors are followed."""
    goal: Goal = "residual_life"
    """Cumulative residual life, or restricted mean survival."""
    summary: Summary | None = None
    """Of each longitudinal feature. By default `history`, and in the paper's method `last`."""
    standard: str | None = Field(default=None, coerce_numbers_to_str=True)
    """The action that wins a tie. By default one with a name such as `none` or `0`, or else the commonest."""
    least_patients: int = Field(default=20, ge=1)
    """How many must have had an arm at a decision for it to be advised there."""
    least_propensity: float = Field(default=0.02, ge=0, le=0.5)
    """The chance that clinicians would have given an arm to a patient, for it to be advised to them."""
    trees: int | None = Field(default=None, ge=10, le=2000)
    """In each forest. By default 100, and in the paper's method 250."""
    held_out_share: float = Field(default=0.25, gt=0, le=0.5)
    bootstrap_draws: int = Field(default=1000, ge=1000, le=100_000)

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        times = [*(self.decision_times or ()), *([] if self.horizon is None else [self.horizon])]
        if any(earlier >= later for earlier, later in pairwise(times)):
            raise ValueError("decision_times must rise, and the horizon must come after the last of them")
        return self
