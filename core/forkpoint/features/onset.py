"""Sepsis-3 (Singer et al. and Seymour et al., 2016): the first moment at which a stay was known to have sepsis.

Infection is suspected when an antibiotic and a culture are close in time, and the suspicion dates from the earlier.
Sepsis is a high enough SOFA near that date.
"""

import numpy as np

from forkpoint.base.compiled import compiled
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import HOUR, NO_TIME, Flags, Ints, offsets_of
from forkpoint.cohort.cohort import Cohort
from forkpoint.cohort.concepts import SEPSIS_ONSET
from forkpoint.features.engine import Engine
from forkpoint.features.events import Events, concept_id
from forkpoint.features.feature_sets import SOFA, SOFA_HOURS
from forkpoint.features.parts import in_parts
from forkpoint.features.spec import FeatureSpec
from forkpoint.features.studies import Sepsis
from forkpoint.features.timeline import Timeline

NEVER = np.iinfo(np.int64).max


def sepsis_onsets(cohort: Cohort, spec: FeatureSpec) -> tuple[Ints, Flags]:
    """Each stay's time zero or `NO_TIME`, and whether infection was suspected. A recorded onset is taken as it is."""
    study = spec.study
    assert isinstance(study, Sepsis)
    _require_evidence(cohort, study)
    timeline, engine = Timeline(cohort), Engine(spec, [SOFA.name])
    found = in_parts(lambda stays: _onsets(cohort, timeline, engine, study, stays), np.arange(len(cohort.stays)))
    onset, suspected = map(np.concatenate, zip(*found, strict=True))
    zero = np.maximum(np.maximum(onset, cohort.admitted) - round(study.start_hours_early * HOUR), cohort.admitted)
    return np.where(np.maximum(onset, cohort.admitted) < cohort.left, zero, NO_TIME), suspected


def _require_evidence(cohort: Cohort, study: Sepsis) -> None:
    counts = cohort.events["concept"].value_counts()
    if counts[SEPSIS_ONSET]:
        return
    if not counts["antibiotic"]:
        raise ForkpointError("the sepsis study needs sepsis_onset events, or antibiotic and culture events")
    if study.require_culture and not counts["culture"]:
        raise ForkpointError(
            "the cohort has antibiotics but no cultures, so it cannot show a suspected infection as Sepsis-3 defines "
            "it. To let an antibiotic alone show it, put require_culture = false under [sepsis] in a config file"
        )


def _onsets(cohort: Cohort, timeline: Timeline, engine: Engine, study: Sepsis, stays: Ints) -> tuple[Ints, Flags]:
    recorded, offsets = timeline.events(stays, [SEPSIS_ONSET])
    told = np.full(len(stays), NEVER)
    np.minimum.at(told, _owners(offsets), recorded["known"])

    antibiotics = timeline.events(stays, ["antibiotic"])
    cultures = timeline.events(stays, ["culture"]) if study.require_culture else antibiotics
    gaps = (
        (study.antibiotic_after_culture_hours, study.culture_after_antibiotic_hours)
        if study.require_culture
        else (0, 0)
    )
    stay, dated, known = _suspicions(*antibiotics, *cultures, *(round(gap * HOUR) for gap in gaps))
    opens, closes = dated - round(study.sofa_hours_before * HOUR), dated + round(study.sofa_hours_after * HOUR)

    # A SOFA can rise only when an event becomes known, when some urine leaves its window, or after a day in the ICU.
    events, offsets = timeline.events(stays, engine.concepts)
    owner = _owners(offsets)
    lapsing = np.isin(events["concept"], [concept_id("urine"), concept_id("admission")])
    moments = np.concatenate([events["known"], events["time"][lapsing] + SOFA_HOURS * HOUR, opens])
    owner = np.concatenate([owner, owner[lapsing], stay])
    earliest, latest = np.full(len(stays), NEVER), np.full(len(stays), NO_TIME)
    np.minimum.at(earliest, stay, opens)
    np.maximum.at(latest, stay, closes)
    wanted = (earliest[owner] <= moments) & (moments <= np.minimum(latest, cohort.left[stays])[owner])
    moments, time_offsets = _distinct_by_stay(moments[wanted], owner[wanted], len(stays))
    ill = engine.matrix(engine.history(events, offsets, moments, time_offsets))[:, 0] >= study.least_sofa

    onset = _first_with_both(
        moments[ill], np.searchsorted(np.flatnonzero(ill), time_offsets), stay, known, opens, closes
    )
    return np.where(told < NEVER, told, onset), (told < NEVER) | (latest != NO_TIME)


def _owners(offsets: Ints) -> Ints:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def _distinct_by_stay(moments: Ints, stay: Ints, stays: int) -> tuple[Ints, Ints]:
    order = np.lexsort((moments, stay))
    moments, stay = moments[order], stay[order]
    new = (np.diff(moments, prepend=0) != 0) | (np.diff(stay, prepend=-1) != 0)
    return moments[new], offsets_of(np.bincount(stay[new], minlength=stays))


@compiled
def _suspicions(
    antibiotics: Events, antibiotic_offsets: Ints, cultures: Events, culture_offsets: Ints, before: int, after: int
) -> tuple[Ints, Ints, Ints]:
    """Each event that is the earlier of some pair: its stay, its time, and when such a pair was first known."""
    known = np.full(len(antibiotics) + len(cultures), NEVER)
    stays, times = np.empty(len(known), np.int64), np.empty(len(known), np.int64)
    for stay in range(len(antibiotic_offsets) - 1):
        for one in range(antibiotic_offsets[stay], antibiotic_offsets[stay + 1]):
            for other in range(culture_offsets[stay], culture_offsets[stay + 1]):
                drug, culture = antibiotics[one], cultures[other]
                if -before <= culture["time"] - drug["time"] <= after:
                    earlier = one if drug["time"] <= culture["time"] else len(antibiotics) + other
                    stays[earlier], times[earlier] = stay, min(drug["time"], culture["time"])
                    known[earlier] = min(known[earlier], max(drug["known"], culture["known"]))
    paired = known < NEVER
    return stays[paired], times[paired], known[paired]


@compiled
def _first_with_both(ill: Ints, ill_offsets: Ints, stay: Ints, known: Ints, opens: Ints, closes: Ints) -> Ints:
    """`ill` are the moments with a high SOFA. The last four arrays describe the suspicions."""
    onset = np.full(len(ill_offsets) - 1, NEVER)
    for suspicion, owner in enumerate(stay):
        moments = ill[ill_offsets[owner] : ill_offsets[owner + 1]]
        first = np.searchsorted(moments, opens[suspicion])
        if first < len(moments) and moments[first] <= closes[suspicion]:
            onset[owner] = min(onset[owner], max(moments[first], known[suspicion]))
    return onset
