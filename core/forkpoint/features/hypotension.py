"""The hypotension study's features, scope and actions."""

from functools import cache

from forkpoint.cohort.concepts import ADMISSION, DISCHARGE, catalogue
from forkpoint.features.conditions import Condition
from forkpoint.features.spec import Feature, FeatureSpec, Measure, Requirement

ACTIONS = ("none", "fluids", "vasopressors", "both")
"""In this order, so that an action's position is fluids + 2 * vasopressors."""
LOW_MAP = 65
LOW_READINGS = 3
ADULT_YEARS = 18
LAST_HOUR = 72
STALE_HOURS = 2
LEAST_BOLUS_ML = 200
OUTCOME_HOURS = 30 * 24
WINDOWS = {"last_hour": 1, "last_8h": 8, "last_72h": LAST_HOUR}

SCOPE = (
    Requirement(condition=Condition(feature="hours_in_icu", low=0), otherwise="not in the ICU"),
    Requirement(
        condition=Condition(feature="hours_in_icu", low=1, high=LAST_HOUR + 1), otherwise="outside the model's hours"
    ),
    Requirement(condition=Condition(feature="age", low=ADULT_YEARS, missing=True), otherwise="not an adult"),
    Requirement(condition=Condition(feature="comfort_care", high=0.5), otherwise="on comfort care"),
    Requirement(condition=Condition(feature="hours_since_map"), otherwise="no MAP yet"),
    Requirement(condition=Condition(feature="hours_since_map", high=STALE_HOURS), otherwise="stale MAP"),
    Requirement(condition=Condition(feature="map", high=LOW_MAP)),
    Requirement(condition=Condition(feature="low_map_readings", low=LOW_READINGS)),
)


@cache
def hypotension_spec() -> FeatureSpec:
    concepts = catalogue().concepts
    readings = [
        Feature(name=name, label=concept.label, unit=concept.unit, measure=Measure.LATEST, concept=name)
        for name, concept in concepts.items()
        if concept.kind == "reading" and name not in (ADMISSION, DISCHARGE, "comfort_care")
    ]
    features = (
        Feature(name="hours_in_icu", label="time in the ICU", unit="h", measure=Measure.HOURS_IN_STAY),
        *readings,
        *_windowed("urine", "mL", Measure.CHARTED_TOTAL, "urine", longest=8),
        *_windowed("fluid", "mL", Measure.TOTAL, "fluid_bolus"),
        Feature(name="vasopressor_running", label="vasopressor running", measure=Measure.PRESSOR_RUNNING),
        Feature(name="vasopressor_rate", label="vasopressor rate", unit="mcg/kg/min", measure=Measure.PRESSOR_RATE),
        *_windowed("vasopressor", "mcg/kg", Measure.PRESSOR_DOSE, None),
        Feature(
            name="hours_off_vasopressor",
            label="time without a vasopressor",
            unit="h",
            measure=Measure.HOURS_OFF_PRESSOR,
            hours=LAST_HOUR,
        ),
        Feature(
            name="hours_since_map",
            label="age of the MAP",
            unit="h",
            measure=Measure.HOURS_SINCE,
            concept="map",
            for_scope=True,
        ),
        Feature(
            name="low_map_readings",
            label="low MAP readings",
            measure=Measure.LOW_READINGS,
            concept="map",
            below=LOW_MAP,
            up_to=LOW_READINGS,
            for_scope=True,
        ),
        Feature(
            name="comfort_care", label="comfort care", measure=Measure.FLAG, concept="comfort_care", for_scope=True
        ),
    )
    return FeatureSpec(concepts=concepts, features=features, scope=SCOPE)


def _windowed(stem: str, unit: str, measure: Measure, concept: str | None, longest: int = LAST_HOUR) -> list[Feature]:
    return [
        Feature(
            name=f"{stem}_{suffix}",
            label=f"{stem} in the last {'hour' if hours == 1 else f'{hours} hours'}",
            unit=unit,
            measure=measure,
            concept=concept,
            hours=hours,
        )
        for suffix, hours in WINDOWS.items()
        if hours <= longest
    ]
