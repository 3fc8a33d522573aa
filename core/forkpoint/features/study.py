"""From a cohort to the hypotension study's decision table."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import HOUR, Floats, Ints, offsets_of
from forkpoint.cohort.cohort import Cohort, microseconds
from forkpoint.features import hypotension
from forkpoint.features.engine import Engine
from forkpoint.features.events import Events, concept_id
from forkpoint.features.hypotension import hypotension_spec
from forkpoint.features.table import DecisionTable
from forkpoint.features.timeline import timeline

STAYS_AT_ONCE = 500
"""Few enough that copies of their events and features stay small."""


def hypotension_table(cohort: Cohort) -> DecisionTable:
    """One row for each of a stay's first 72 hours, with an action wherever that hour was a decision."""
    flow = {"ICU stays": len(cohort.stays)}
    stays = cohort.stays.drop_duplicates("subject_id")
    flow["a patient's first stay"] = len(stays)
    stays = stays[~(stays["age"] < hypotension.ADULT_YEARS)]
    flow["adults"] = len(stays)
    if stays.empty:
        raise ForkpointError("the cohort has no adult's first stay")
    cohort = cohort.select(stays)

    spec = hypotension_spec()
    parts = [slice(first, first + STAYS_AT_ONCE) for first in range(0, len(stays), STAYS_AT_ONCE)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        stay, hour, actions, features = map(np.concatenate, zip(*pool.map(partial(_rows, cohort), parts), strict=True))
    flow["with a hypotensive hour after three low MAPs"] = int(np.count_nonzero(hour == 1))
    frame = pd.DataFrame(features, columns=spec.names, copy=False)
    leading = {
        "subject_id": cohort.stays["subject_id"].array.take(stay),
        "time": hour.astype(np.float64),
        "action": pd.Categorical.from_codes(actions, pd.Index(hypotension.ACTIONS)),
        **{name: column.to_numpy()[stay] for name, column in _outcomes(cohort.stays).items()},
        "stay_id": cohort.stays["stay_id"].array.take(stay),
    }
    frame = pd.concat([pd.DataFrame(leading), frame], axis=1)
    return DecisionTable(frame, spec, "simulated" if cohort.simulated else "records", flow)


def _rows(cohort: Cohort, part: slice) -> tuple[Ints, Ints, Ints, Floats]:
    """The stay, hour, action and features of each row of those of these stays that ever face a decision."""
    spec = hypotension_spec()
    events, event_offsets = timeline(cohort, part)
    admitted = microseconds(cohort.stays["admitted"][part])
    hours = ((cohort.left[part] - admitted - 1) // HOUR).clip(0, hypotension.LAST_HOUR)
    stay, time_offsets = np.repeat(np.arange(len(hours)), hours), offsets_of(hours)
    hour = np.arange(len(stay)) - time_offsets[stay] + 1
    times = admitted[stay] + hour * HOUR
    features = Engine(spec, spec.names).features(events, event_offsets, times, time_offsets)
    decided = spec.in_scope(dict(zip(spec.names, features.T, strict=True)))
    actions = np.where(decided, _actions(events, event_offsets, times + HOUR, time_offsets), -1)
    rows = (np.bincount(stay[decided], minlength=len(hours)) > 0)[stay]
    return stay[rows] + part.start, hour[rows], actions[rows], features[rows]


def _actions(events: Events, offsets: Ints, ends: Ints, time_offsets: Ints) -> Ints:
    """What was given in the hour up to each of `ends`. It is hindsight, so late charting counts."""
    spec = hypotension_spec()
    treatments = [name for name, concept in spec.concepts.items() if concept.kind == "infusion"] + ["fluid_bolus"]
    chosen = np.flatnonzero(np.isin(events["concept"], [concept_id(name) for name in treatments]))
    given = events[chosen]
    given["known"] = given["time"]
    engine = Engine(spec, ["fluid_last_hour", "hours_off_vasopressor"])
    fluid, hours_off = engine.features(given, np.searchsorted(chosen, offsets), ends, time_offsets).T
    return np.asarray((fluid >= hypotension.LEAST_BOLUS_ML) + 2 * (hours_off < 1), np.int64)


def _outcomes(stays: pd.DataFrame) -> pd.DataFrame:
    """Death in hospital within 30 days of admission, and the hours of follow-up."""
    ended = stays["died_at"].fillna(stays["last_seen"]).fillna(stays["discharged"])
    hours = pd.Series((microseconds(ended) - microseconds(stays["admitted"])) / HOUR)
    died = stays["died_at"].notna() & (hours <= hypotension.OUTCOME_HOURS)
    return pd.DataFrame({"died": died.astype(np.float64), "followup": hours.clip(upper=hypotension.OUTCOME_HOURS)})
