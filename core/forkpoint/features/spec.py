"""What the engine computes, as data. A bundle carries its spec, so serving computes what training did."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal, TypeAlias

import numpy as np

from forkpoint.base.records import Flags, Floats, Record
from forkpoint.cohort.concepts import Concept
from forkpoint.features.conditions import Condition

Origin: TypeAlias = Literal["records", "simulated", "unknown"]
"""Where the rows of a table came from. A CSV file cannot say."""


class Measure(StrEnum):
    LATEST = "latest"
    """The concept's last reading; missing before the first."""
    FLAG = "flag"
    """The same, but 0 before the first."""
    HOURS_SINCE = "hours_since"
    """The age of that reading."""
    HOURS_IN_STAY = "hours_in_stay"
    """Missing before admission and after discharge."""
    LOW_READINGS = "low_readings"
    """At how many moments the concept read under `below`, counted up to `up_to`. A spec has at most one."""
    TOTAL = "total"
    """The sum of an amount over the last `hours`."""
    CHARTED_TOTAL = "charted_total"
    """The same, but missing if none was charted: no record of urine is not a record of none."""
    PRESSOR_RATE = "pressor_rate"
    """All infusions in norepinephrine equivalents; missing while one runs at an unknown dose."""
    PRESSOR_RUNNING = "pressor_running"
    PRESSOR_DOSE = "pressor_dose"
    """That rate, integrated over the last `hours`."""
    HOURS_OFF_PRESSOR = "hours_off_pressor"
    """0 while one runs, and at most `hours`."""


class Feature(Record):
    name: str
    label: str
    unit: str = ""
    measure: Measure
    concept: str | None = None
    hours: int = 0
    below: float = 0.0
    up_to: int = 0
    for_scope: bool = False
    """It only says whether a model applies, and is never learned from."""

    @property
    def is_flag(self) -> bool:
        return self.measure in (Measure.FLAG, Measure.PRESSOR_RUNNING)


class Requirement(Record):
    """Something that must hold for a moment to be a decision."""

    condition: Condition
    otherwise: str | None = None
    """Why a patient who fails it cannot be assessed. None if they can be, and simply face no decision."""


class FeatureSpec(Record):
    concepts: dict[str, Concept]
    features: tuple[Feature, ...]
    scope: tuple[Requirement, ...]

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    def feature(self, name: str) -> Feature:
        return self.features[self.names.index(name)]

    def in_scope(self, columns: Mapping[str, Floats]) -> Flags:
        """Which rows are decisions."""
        tests = [requirement.condition for requirement in self.scope]
        return np.asarray(np.logical_and.reduce([test.holds(columns[test.feature]) for test in tests]))
