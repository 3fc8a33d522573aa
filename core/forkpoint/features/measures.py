"""How each kind of feature is worked out from a history. `spec.Measure` says what each means."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from forkpoint.base.records import HOUR, NO_TIME, Flags, Floats, Ints
from forkpoint.cohort.concepts import ADMISSION, DISCHARGE
from forkpoint.features import windows
from forkpoint.features.history import History
from forkpoint.features.sofa import sofa
from forkpoint.features.spec import Feature, Measure

Values: TypeAlias = Floats | Flags


def measure(history: History, feature: Feature) -> Values:
    """Of any kind but `LATEST` and `MEASURED`, which the engine copies in bulk."""
    if feature.measure in _OF_CONCEPT:
        return _OF_CONCEPT[feature.measure](history, feature.concept or "", feature)
    return _OF_STAY[feature.measure](history, feature.hours)


def _hours_above(history: History, concept: str, feature: Feature) -> Floats:
    series = history.series(concept)
    first, end = series.starts[0], series.starts[-1]
    above = np.empty_like(series.value)
    above[first:end] = series.value[first:end] > feature.above
    return windows.integral(series._replace(value=above), history.ago(feature.hours), history.now) / HOUR


def _hours_since_first(history: History, concept: str, feature: Feature) -> Floats:
    first = windows.earliest(history.series(concept), history.ago(feature.hours))
    return history.hours_since(np.where(first == NO_TIME, NO_TIME, np.maximum(first, history.taken(ADMISSION))))


def _low_readings(history: History, concept: str, feature: Feature) -> Floats:
    return np.minimum(
        windows.moments_below(history.series(concept), feature.below, history.time_offsets), feature.up_to
    )


def _total(history: History, concept: str, feature: Feature) -> Floats:
    return history.total([concept] if concept else history.spec.fluids, history.ago(feature.hours), history.now)


def _response(history: History, concept: str, feature: Feature) -> Floats:
    since, series = history.ago(feature.hours), history.series(concept)
    rises = [windows.last_rise(history.series(drug), since) for drug in history.pressors]
    given = history.last_of([history.last_bolus, *rises])
    recent = given > since
    before, after = (windows.standing_at(series, np.where(recent, given + later, NO_TIME)) for later in (0, HOUR))
    return np.where(before == after, np.nan, series.value[after] - series.value[before])


def _hours_in_stay(history: History, hours: float) -> Floats:
    return history.hours_since(np.where(history.series(DISCHARGE).standing < 0, history.taken(ADMISSION), NO_TIME))


def _pressor_rate(history: History, hours: float) -> Floats:
    rate = np.zeros(len(history.now))
    for drug, equivalent in history.pressors.items():
        rate += history.rate(drug) * equivalent
    return rate


def _pressor_running(history: History, hours: float) -> Flags:
    running = np.zeros(len(history.now), bool)
    for drug in history.pressors:
        running |= history.rate(drug) != 0
    return running


def _last_treated(history: History, hours: float) -> Ints:
    last = np.maximum(history.last_bolus, history.pressor_last_ran)
    return np.where(last > history.ago(hours), last, NO_TIME)


def _last_treated_hour(history: History, hours: float) -> tuple[Ints, Ints]:
    """With no treatment it is the last hour, in which nothing was given."""
    last = _last_treated(history, hours)
    end = np.where(last == NO_TIME, history.now, last)
    return end - HOUR, end


def _gfr(history: History, hours: float) -> Floats:
    """The CKD-EPI creatinine equation of 2021, which has no term for race."""
    male = history.latest("male")
    relative = np.log(history.latest("creatinine") / (0.7 + 0.2 * male))
    slope = np.where(relative < 0, -0.241 - 0.061 * male, -1.2)
    return np.asarray(
        (142 * np.exp(slope * relative + np.log(0.9938) * history.latest("age")) * (1.012 - 0.012 * male)).round(1)
    )


_OF_CONCEPT: dict[Measure, Callable[[History, str, Feature], Values]] = {
    Measure.FLAG: lambda history, concept, _: history.rate(concept),
    Measure.RATE: lambda history, concept, _: history.rate(concept),
    Measure.ABOVE: lambda history, concept, feature: np.sign(np.maximum(history.latest(concept) - feature.above, 0)),
    Measure.BELOW: lambda history, concept, feature: np.sign(np.maximum(feature.below - history.latest(concept), 0)),
    Measure.HOURS_ABOVE: _hours_above,
    Measure.HOURS_SINCE: lambda history, concept, _: history.hours_since(history.taken(concept)),
    Measure.HOURS_SINCE_FIRST: _hours_since_first,
    Measure.LOW_READINGS: _low_readings,
    Measure.TOTAL: _total,
    Measure.CHARTED_TOTAL: lambda history, concept, feature: windows.total(
        history.series(concept), history.ago(feature.hours), history.now
    ),
    Measure.RESPONSE: _response,
}
_OF_STAY: dict[Measure, Callable[[History, float], Values]] = {
    Measure.HOURS_IN_STAY: _hours_in_stay,
    Measure.DAY_IN_STAY: lambda history, hours: np.floor(_hours_in_stay(history, hours) / 24) + 1,
    Measure.PRESSOR_RATE: _pressor_rate,
    Measure.PRESSOR_RUNNING: _pressor_running,
    Measure.PRESSOR_DOSE: lambda history, hours: history.pressor_dose(history.ago(hours), history.now),
    Measure.HOURS_OFF_PRESSOR: lambda history, hours: history.hours_since(
        np.maximum(history.pressor_last_ran, history.ago(hours))
    ),
    Measure.HOURS_SINCE_TREATMENT: lambda history, hours: history.hours_since(_last_treated(history, hours)),
    Measure.LAST_FLUID: lambda history, hours: history.total(history.spec.fluids, *_last_treated_hour(history, hours)),
    Measure.LAST_PRESSOR_DOSE: lambda history, hours: history.pressor_dose(*_last_treated_hour(history, hours)),
    Measure.GFR: _gfr,
    Measure.SOFA: sofa,
}
