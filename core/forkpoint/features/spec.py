"""What the engine computes, as data. A bundle carries its spec, so serving computes what training did."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from forkpoint.base.records import Flags, Floats, Record
from forkpoint.cohort.concepts import ADMISSION, DISCHARGE, Concept, catalogue
from forkpoint.features.conditions import Condition
from forkpoint.features.studies import Hypotension, Study

Origin: TypeAlias = Literal["records", "simulated", "unknown"]
"""Where the rows of a table came from. A CSV file cannot say."""
SOFA_READINGS = ("map", "po2", "fio2", "ventilation", "platelets", "bilirubin", "gcs", "creatinine", "urine")
SOFA_DRUGS = ("dopamine", "dobutamine", "epinephrine", "norepinephrine")


class Measure(StrEnum):
    LATEST = "latest"
    """The concept's last value; missing before the first."""
    FLAG = "flag"
    """The same, but 0 before the first."""
    RATE = "rate"
    """An infusion's rate: 0 before its first, and missing while it runs at an unknown dose."""
    MEASURED = "measured"
    """Whether that value was taken in the last `hours`, or with no `hours` whether there is one."""
    ABOVE = "above"
    BELOW = "below"
    """Whether it is beyond `above` or `below`; missing before the first."""
    HOURS_ABOVE = "hours_above"
    """For how many of the last `hours` it stood over `above`."""
    HOURS_SINCE = "hours_since"
    """Its age."""
    HOURS_SINCE_FIRST = "hours_since_first"
    """Since its earliest event of the last `hours`, or since admission if that was later."""
    HOURS_IN_STAY = "hours_in_stay"
    DAY_IN_STAY = "day_in_stay"
    """Both are missing before admission and after discharge."""
    LOW_READINGS = "low_readings"
    """At how many moments the concept read under `below`, counted up to `up_to`. A spec has at most one."""
    TOTAL = "total"
    """The sum over the last `hours` of an amount, or with no concept of the study's fluids."""
    CHARTED_TOTAL = "charted_total"
    """The same, but missing if none was charted: no record of urine is not a record of none."""
    PRESSOR_RATE = "pressor_rate"
    """All vasopressors in norepinephrine equivalents; missing while one runs at an unknown dose."""
    PRESSOR_RUNNING = "pressor_running"
    PRESSOR_DOSE = "pressor_dose"
    """That rate, integrated over the last `hours`."""
    HOURS_OFF_PRESSOR = "hours_off_pressor"
    """0 while one runs, and at most `hours`."""
    HOURS_SINCE_TREATMENT = "hours_since_treatment"
    """Since a bolus was given or a vasopressor ran; missing if neither did in the last `hours`."""
    LAST_FLUID = "last_fluid"
    LAST_PRESSOR_DOSE = "last_pressor_dose"
    """Both cover the hour up to that moment."""
    RESPONSE = "response"
    """The concept's change in the hour after the last bolus or rise in a vasopressor, if that was within `hours`."""
    GFR = "gfr"
    SOFA = "sofa"
    """From the worst values of the last `hours`."""


YES_OR_NO = (Measure.FLAG, Measure.MEASURED, Measure.ABOVE, Measure.BELOW, Measure.PRESSOR_RUNNING)
OF_PRESSORS = (Measure.PRESSOR_RATE, Measure.PRESSOR_RUNNING, Measure.PRESSOR_DOSE, Measure.HOURS_OFF_PRESSOR)
OF_TREATMENTS = (Measure.HOURS_SINCE_TREATMENT, Measure.LAST_FLUID, Measure.LAST_PRESSOR_DOSE, Measure.RESPONSE)


class Feature(Record):
    name: str
    label: str
    unit: str = ""
    measure: Measure
    concept: str | None = None
    hours: float = 0
    above: float = 0.0
    below: float = 0.0
    up_to: int = 0
    yes_or_no: bool = False
    for_scope: bool = False
    """It only says whether a model applies, and is never learned from."""

    @property
    def is_flag(self) -> bool:
        return self.yes_or_no or self.measure in YES_OR_NO

    @property
    def always_known(self) -> bool:
        """Whether it is a flag that is never missing, and so fits in a byte."""
        return self.measure in (Measure.MEASURED, Measure.PRESSOR_RUNNING)


class Requirement(Record):
    """Something that must hold for a moment to be a decision."""

    condition: Condition
    otherwise: str | None = None
    """Why a patient who fails it cannot be assessed. None if they can be, and simply face no decision."""


class Source(Record):
    """What a model keeps of its training table, to tell whether another is fit to evaluate it on."""

    fingerprint: str = ""
    sketch: tuple[int, ...] = ()
    """A few hashes of its rows, by which a table that holds most of them is known."""
    columns: tuple[str, ...] = ()
    """Those that were adjusted for, and not rarely measured."""


class FeatureSpec(Record):
    concepts: dict[str, Concept]
    features: tuple[Feature, ...]
    scope: tuple[Requirement, ...]
    study: Study = Hypotension()

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def scope_names(self) -> list[str]:
        return list(dict.fromkeys(requirement.condition.feature for requirement in self.scope))

    @cached_property
    def _by_name(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    @cached_property
    def fluids(self) -> list[str]:
        return [name for name in dict.fromkeys(self.study.fluids) if name in self.concepts]

    @cached_property
    def vasopressors(self) -> dict[str, float]:
        """Each with its norepinephrine equivalent."""
        own = {name: concept.norepinephrine_equivalent for name, concept in sorted(self.concepts.items())}
        return {name: factor for name, factor in (own | self.study.vasopressors).items() if factor}

    def feature(self, name: str) -> Feature:
        return self._by_name[name]

    def reads(self, feature: Feature) -> dict[str, float]:
        """The concepts that a feature is made from, and how many hours of each one's past it needs."""
        measure, hours = feature.measure, feature.hours
        own = [feature.concept] if feature.concept else []
        if measure in (Measure.HOURS_IN_STAY, Measure.DAY_IN_STAY):
            return dict.fromkeys([ADMISSION, DISCHARGE], 0)
        if measure is Measure.HOURS_SINCE_FIRST:
            return dict.fromkeys(own, hours) | {ADMISSION: 0}
        if measure is Measure.GFR:
            return dict.fromkeys(["creatinine", "age", "male"], 0)
        if measure is Measure.SOFA:
            return dict.fromkeys([*SOFA_READINGS, *SOFA_DRUGS], hours) | {ADMISSION: 0}
        if measure in OF_TREATMENTS:
            return dict.fromkeys([*self.fluids, *self.vasopressors], hours + 1) | dict.fromkeys(own, hours)
        if measure in OF_PRESSORS:
            return dict.fromkeys(self.vasopressors, hours)
        return dict.fromkeys(own or self.fluids, 0 if measure is Measure.MEASURED else hours)

    def concepts_of(self, names: Iterable[str]) -> set[str]:
        wanted = set(names)
        return {concept for feature in self.features if feature.name in wanted for concept in self.reads(feature)}

    def can_compute_live(self, names: Sequence[str]) -> bool:
        """Live events have none of a site's own concepts."""
        return set(self.names).issuperset(names) and self.concepts_of(names).issubset(catalogue().concepts)

    def in_scope(self, columns: Mapping[str, Floats]) -> Flags:
        """Which rows are decisions."""
        tests = [requirement.condition for requirement in self.scope]
        return np.asarray(np.logical_and.reduce([test.holds(columns[test.feature]) for test in tests]))
