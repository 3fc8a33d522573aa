"""A decision problem: its arms, times, goal and features."""

import numpy as np

from forkpoint.base.records import Floats, Ints, Record
from forkpoint.features.spec import FeatureSpec, Source
from forkpoint.relive.config import Goal, Summary

DECIMALS = 9
"""Times that agree to this many are one."""


class Setting(Record):
    actions: tuple[str, ...]
    """Standard care comes first. A patient who faced no decision has the code `undecided`."""
    decision_times: tuple[float, ...]
    horizon: float
    goal: Goal
    summary: Summary
    published: bool
    inputs: tuple[str, ...]
    """The numeric features."""
    levels: tuple[tuple[str, str], ...] = ()
    """A text column and one of its values, which together make a yes-or-no feature."""
    complete: tuple[str, ...] = ()
    """The text columns that had no other value in training."""
    baseline: tuple[str, ...] = ()
    spec: FeatureSpec | None = None
    source: Source = Source()

    @property
    def undecided(self) -> int:
        return len(self.actions)

    @property
    def columns(self) -> list[str]:
        """The table's column behind each covariate."""
        return [*self.inputs, *(column for column, _ in self.levels)]

    @property
    def covariates(self) -> list[str]:
        return [*self.inputs, *(f"{column}={value}" for column, value in self.levels)]

    @property
    def longitudinal(self) -> Ints:
        """Positions among the covariates."""
        return np.flatnonzero([column not in self.baseline for column in self.columns])

    @property
    def can_alert(self) -> bool:
        """Whether the feature engine can make its histories from live events."""
        return bool(self.spec and self.spec.study.name == "sepsis" and self.spec.can_compute_live(self.columns))

    def most_to_gain(self, stage: int) -> float:
        """From this decision on, by a patient who lives to the horizon."""
        return float(np.diff(self.worth(np.array([self.decision_times[stage], self.horizon])))[0])

    def worth(self, lifetimes: Floats) -> Floats:
        """What each counts for, by the goal."""
        knots = [*self.decision_times, self.horizon]
        totals = np.cumsum(np.diff(knots) * [self.weight(stage) for stage in range(len(self.decision_times))])
        return np.asarray(np.interp(lifetimes, knots, np.append(0, totals)))

    def weight(self, stage: int) -> int:
        """Time after a decision is residual life for it and for each one before it."""
        return stage + 1 if self.goal == "residual_life" else 1

    def stages_at(self, times: Floats) -> Ints:
        """The decision that is due at each time, or -1."""
        place = np.searchsorted(self.decision_times, rounded := times.round(DECIMALS))
        return np.where(np.append(self.decision_times, np.nan)[place] == rounded, place, -1)
