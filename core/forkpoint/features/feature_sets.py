"""Each study's features, and the moments that are its decisions."""

from collections.abc import Mapping

from forkpoint.base.errors import ForkpointError
from forkpoint.cohort.concepts import SEPSIS_ONSET, Concept, catalogue
from forkpoint.features.conditions import Condition
from forkpoint.features.spec import Feature, FeatureSpec, Measure, Requirement
from forkpoint.features.studies import Hypotension, Sepsis, Study

ACTIONS = ("none", "fluids", "vasopressors", "both")
"""In this order, so that an action's position is fluids + 2 * vasopressors."""
STATIC = ("age", "male", "surgical_icu", "emergency", "urgent", "hours_before_icu")
BEDSIDE = ("map", "systolic", "diastolic", "heart_rate", "respiratory_rate", "spo2", "temperature", "gcs", "urine")
OCCASIONAL = (
    *("fio2", "weight", "lactate", "bicarbonate", "total_co2", "pco2", "po2", "creatinine", "bun", "sodium"),
    *("potassium", "magnesium", "glucose", "haematocrit", "haemoglobin", "platelets", "wbc", "alt", "ast", "bilirubin"),
)
SEPSIS_READINGS = (
    *("albumin", "calcium", "magnesium", "haemoglobin", "lactate", "ph", "fio2", "spo2"),
    *("respiratory_rate", "heart_rate", "systolic"),
)
OTHER_COLUMNS = ("subject_id", "stay_id", "time", "action", "died", "followup", "ethnicity", "forkpoint_study")
ROOM_AIR = 21
NOT_IN_ICU = "not in the ICU"
LIMITS = (("total_co2", "above", 30), ("total_co2", "below", 20), ("map", "above", 65), ("fio2", "above", ROOM_AIR))
RESPONSE_HOURS = 8
SOFA_HOURS = 24
HOURS_BEFORE_ADMISSION = 24

HOURS_IN_ICU = Feature(name="hours_in_icu", label="time in the ICU", unit="h", measure=Measure.HOURS_IN_STAY)
COMFORT_CARE = Feature(
    name="comfort_care", label="comfort care", measure=Measure.FLAG, concept="comfort_care", for_scope=True
)
SINCE_ONSET = Feature(
    name="hours_since_onset",
    label="time since sepsis was known",
    unit="h",
    measure=Measure.HOURS_SINCE_FIRST,
    concept=SEPSIS_ONSET,
    hours=24 * 366,
    for_scope=True,
)
SOFA = Feature(name="sofa", label="SOFA", measure=Measure.SOFA, hours=SOFA_HOURS)
PRESSOR_NOW = (
    Feature(name="vasopressor_running", label="vasopressor running", measure=Measure.PRESSOR_RUNNING),
    Feature(name="vasopressor_rate", label="vasopressor rate", unit="mcg/kg/min", measure=Measure.PRESSOR_RATE),
)


def spec_of(study: Study | None = None, own_concepts: Mapping[str, Concept] | None = None) -> FeatureSpec:
    """By default, of the hypotension study. A site's `own_concepts` become features too."""
    study, concepts = study or Hypotension(), catalogue().concepts | dict(own_concepts or {})
    for setting, names, kind in (("fluids", study.fluids, "amount"), ("vasopressors", study.vasopressors, "infusion")):
        known = [name for name, concept in concepts.items() if concept.kind == kind]
        if unknown := [name for name in names if name not in known]:
            raise ForkpointError(f"the study's {setting} name {unknown[0]!r}; use any of {', '.join(known)}")
    features, scope = _hypotension(study, concepts) if isinstance(study, Hypotension) else _sepsis(study, concepts)
    for name in (name for name in concepts if name not in catalogue().concepts):
        taken, own = {*OTHER_COLUMNS, *(feature.name for feature in features)}, _of_site(name, concepts[name])
        if clashing := [feature.name for feature in own if feature.name in taken]:
            raise ForkpointError(f"the site's concept {name} would replace the column {clashing[0]}; rename it")
        features += own
    return FeatureSpec(concepts=concepts, features=tuple(features), scope=tuple(scope), study=study)


def _hypotension(study: Hypotension, concepts: dict[str, Concept]) -> tuple[list[Feature], list[Requirement]]:
    whole = study.last_hour + 1 + HOURS_BEFORE_ADMISSION
    static = STATIC + ("not_white",) * study.ethnicity_is_feature
    treated = (
        ("hours_since_treatment", "time since a bolus or vasopressor", "h", Measure.HOURS_SINCE_TREATMENT),
        ("fluid_when_last_treated", "fluid in the last treated hour", "mL", Measure.LAST_FLUID),
        ("vasopressor_when_last_treated", "vasopressor in the last treated hour", "mcg/kg", Measure.LAST_PRESSOR_DOSE),
        ("hours_off_vasopressor", "time without a vasopressor", "h", Measure.HOURS_OFF_PRESSOR),
    )
    features = [
        HOURS_IN_ICU,
        Feature(name="icu_day", label="ICU day", measure=Measure.DAY_IN_STAY),
        *(_latest(name, concepts[name]) for name in static + BEDSIDE + OCCASIONAL),
        Feature(name="gfr", label="estimated GFR", unit="mL/min/1.73 m²", measure=Measure.GFR),
        *(_measured(name, concepts[name], 1) for name in BEDSIDE + OCCASIONAL),
        *(_measured(name, concepts[name], hours) for hours in (8, 0) for name in OCCASIONAL),
        *(_beyond(name, concepts[name], side, limit) for name, side, limit in LIMITS),
        Feature(
            name="hours_on_oxygen",
            label=f"time on FiO2 over {ROOM_AIR}%",
            unit="h",
            measure=Measure.HOURS_ABOVE,
            concept="fio2",
            above=ROOM_AIR,
            hours=whole,
        ),
        *_windowed("urine", "mL", Measure.CHARTED_TOTAL, "urine"),
        *_windowed("fluid", "mL", Measure.TOTAL, whole=whole),
        *PRESSOR_NOW,
        *_windowed("vasopressor", "mcg/kg", Measure.PRESSOR_DOSE, whole=whole),
        *(Feature(name=name, label=label, unit=unit, measure=how, hours=whole) for name, label, unit, how in treated),
        Feature(
            name="map_response",
            label="MAP's response to the last treatment",
            unit="mmHg",
            measure=Measure.RESPONSE,
            concept="map",
            hours=RESPONSE_HOURS,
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
            below=study.low_map,
            up_to=study.low_readings,
            for_scope=True,
        ),
        COMFORT_CARE,
    ]
    scope = [
        *_shared_scope(study, "hours_in_icu", study.step_hours),
        Requirement(condition=Condition(feature="hours_since_map"), otherwise="no MAP yet"),
        Requirement(condition=Condition(feature="hours_since_map", high=study.stale_hours), otherwise="stale MAP"),
        Requirement(condition=Condition(feature="map", high=study.low_map)),
    ]
    if not study.low_readings_at_any_time:
        scope.append(Requirement(condition=Condition(feature="low_map_readings", low=study.low_readings)))
    return features, scope


def _sepsis(study: Sepsis, concepts: dict[str, Concept]) -> tuple[list[Feature], list[Requirement]]:
    """The paper leaves out the MAP and the running dose, which are what clinicians mostly go by."""
    only_scope = {"for_scope": study.paper_covariates_only}
    features = [
        _latest("readmission", concepts["readmission"]),
        Feature(name="ventilation", label=concepts["ventilation"].label, measure=Measure.FLAG, concept="ventilation"),
        *(_latest(name, concepts[name]) for name in SEPSIS_READINGS),
        SOFA,
        *(feature.model_copy(update=only_scope) for feature in (_latest("age", concepts["age"]), HOURS_IN_ICU)),
    ]
    if not study.paper_covariates_only:
        features += [_latest("map", concepts["map"]), *PRESSOR_NOW, *_windowed("fluid", "mL", Measure.TOTAL)]
    features += [SINCE_ONSET, COMFORT_CARE]
    return features, [
        Requirement(condition=Condition(feature="hours_since_onset")),
        *_shared_scope(study, "hours_since_onset", 0),
    ]


def _shared_scope(study: Study, clock: str, first_hour: float) -> list[Requirement]:
    hours = Condition(feature=clock, low=first_hour, high=study.last_hour + study.step_hours)
    return [
        Requirement(condition=Condition(feature="hours_in_icu", low=0), otherwise=NOT_IN_ICU),
        Requirement(condition=hours, otherwise="outside the model's hours"),
        Requirement(condition=Condition(feature="age", low=study.least_age, missing=True), otherwise="too young"),
        Requirement(condition=Condition(feature="comfort_care", high=0.5), otherwise="on comfort care"),
    ]


def _of_site(name: str, concept: Concept) -> list[Feature]:
    if concept.kind == "amount":
        return _windowed(name, concept.unit, Measure.CHARTED_TOTAL, name)
    if concept.kind == "infusion":
        return [Feature(name=name, label=concept.label, unit=concept.unit, measure=Measure.RATE, concept=name)]
    return [_latest(name, concept), *(_measured(name, concept, hours) for hours in (1, 8, 0))]


def _latest(name: str, concept: Concept) -> Feature:
    label = f"last charted {concept.label}" if concept.kind == "amount" else concept.label
    return Feature(
        name=name, label=label, unit=concept.unit, measure=Measure.LATEST, concept=name, yes_or_no=concept.is_state
    )


def _measured(name: str, concept: Concept, hours: int) -> Feature:
    suffix, words = _window(hours) if hours else ("ever", "so far")
    return Feature(
        name=f"{name}_measured_{suffix}",
        label=f"{concept.label} measured {words}",
        measure=Measure.MEASURED,
        concept=name,
        hours=hours,
    )


def _beyond(name: str, concept: Concept, side: str, limit: float) -> Feature:
    described = {"name": f"{name}_{side}_{limit}", "label": f"{concept.label} {side} {limit}"}
    return Feature.model_validate({**described, "measure": side, "concept": name, side: limit})


def _windowed(stem: str, unit: str, measure: Measure, concept: str | None = None, whole: float = 0) -> list[Feature]:
    windows = [(1.0, *_window(1)), (8.0, *_window(8))] + [(whole, "total", "so far")] * bool(whole)
    return [
        Feature(
            name=f"{stem}_{suffix}", label=f"{stem} {words}", unit=unit, measure=measure, concept=concept, hours=hours
        )
        for hours, suffix, words in windows
    ]


def _window(hours: int) -> tuple[str, str]:
    return ("last_hour", "in the last hour") if hours == 1 else (f"last_{hours}h", f"in the last {hours} hours")
