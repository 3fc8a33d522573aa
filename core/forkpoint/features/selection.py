"""The cohort rules: which stays a study takes, and at which times it has rows for them."""

from dataclasses import dataclass

import numpy as np

from forkpoint.base.records import HOUR, NO_TIME, Flags, Ints, offsets_of
from forkpoint.cohort.cohort import Cohort
from forkpoint.cohort.stays import microseconds
from forkpoint.features.engine import Engine
from forkpoint.features.onset import sepsis_onsets
from forkpoint.features.parts import in_parts
from forkpoint.features.spec import FeatureSpec
from forkpoint.features.studies import Hypotension, Sepsis
from forkpoint.features.timeline import Timeline


@dataclass(frozen=True)
class Grid:
    """Each array has a cell for every stay of the cohort."""

    zero: Ints
    """The moment that a stay's `time` counts from."""
    rows: Ints
    first_step: int
    step: int

    def times(self, stays: Ints) -> tuple[Ints, Ints]:
        """The moments of these stays' rows, and where each stay's begin."""
        offsets = offsets_of(self.rows[stays])
        origin = self.zero[stays] + (self.first_step - offsets[:-1]) * self.step
        return np.repeat(origin, self.rows[stays]) + np.arange(offsets[-1]) * self.step, offsets


class Selection:
    """`flow` has the number of stays that were left after each rule."""

    def __init__(self, cohort: Cohort, spec: FeatureSpec) -> None:
        self._cohort, self._spec = cohort, spec
        table, study = cohort.stays, spec.study
        self.stays: Ints = np.arange(len(table))
        self.flow = {"ICU stays": len(table)}
        if study.first_stay_only:
            later = table["subject_id"].duplicated() | (table["readmission"] == 1)
            self._keep("a patient's first stay", ~later.to_numpy())
        self._keep(f"aged {study.least_age:g} or over", ~(table["age"] < study.least_age).to_numpy())
        self._keep_recorded("outcome_recorded", "with a known outcome")
        self._keep_recorded("infusions_recorded", "from a hospital that records infusions")
        self.timeline, self.grid = self._hypotension(study) if isinstance(study, Hypotension) else self._sepsis(study)
        self._scope = Engine(spec, spec.scope_names)
        self._narrow(_last_rule(study), np.concatenate(in_parts(self._face_a_decision, self.stays)))

    def _hypotension(self, study: Hypotension) -> tuple[Timeline, Grid]:
        cohort, timeline = self._cohort, Timeline(self._cohort)
        if study.require_recorded_boluses:
            self._keep_recorded("boluses_recorded", "from a system that marks boluses (not CareVue, nor some of eICU)")
        if study.least_stay_hours:
            long_enough = cohort.left - cohort.admitted >= study.least_stay_hours * HOUR
            self._keep(f"at least {study.least_stay_hours:g} hours in the ICU", long_enough)
        if study.low_readings_at_any_time:
            engine = Engine(self._spec, ["low_map_readings"])

            def enough_lows(stays: Ints) -> Flags:
                events = timeline.events(stays, engine.concepts)
                history = engine.history(*events, cohort.left[stays], np.arange(len(stays) + 1), hindsight=True)
                return np.asarray(engine.matrix(history)[:, 0] >= study.low_readings)

            rule = f"{study.low_readings} MAPs under {study.low_map:g} at any time"
            self._narrow(rule, np.concatenate(in_parts(enough_lows, self.stays)))
        return timeline, self._grid(cohort.admitted, cohort.left, first_step=1)

    def _sepsis(self, study: Sepsis) -> tuple[Timeline, Grid]:
        """A patient who has left the ICU alive still has rows, with no action, for as long as they were followed."""
        onsets, suspected = sepsis_onsets(self._cohort, self._spec)
        self._keep("with a suspected infection", suspected)
        self._keep(f"with a SOFA of {study.least_sofa} or more near it, known while in the ICU", onsets != NO_TIME)
        zero = np.where(onsets == NO_TIME, self._cohort.admitted, onsets)
        return Timeline(self._cohort, onsets), self._grid(zero, followed_until(self._cohort), first_step=0)

    def _grid(self, zero: Ints, end: Ints, first_step: int) -> Grid:
        study = self._spec.study
        step = round(study.step_hours * HOUR)
        last_step = (
            np.minimum(end - zero - 1, round(min(study.last_hour * HOUR, study.outcome_hours * HOUR - 1))) // step
        )
        return Grid(zero, (last_step + 1 - first_step).clip(0), first_step, step)

    def _face_a_decision(self, stays: Ints) -> Flags:
        times, offsets = self.grid.times(stays)
        history = self._scope.history(*self.timeline.events(stays, self._scope.concepts), times, offsets)
        decided = self._spec.in_scope(dict(zip(self._scope.names, self._scope.matrix(history).T, strict=True)))
        return np.diff(np.searchsorted(np.flatnonzero(decided), offsets)) > 0

    def _keep_recorded(self, column: str, rule: str) -> None:
        if not (recorded := self._cohort.stays[column].to_numpy()).all():
            self._keep(rule, recorded)

    def _keep(self, rule: str, of_cohort: Flags) -> None:
        self._narrow(rule, of_cohort[self.stays])

    def _narrow(self, rule: str, of_remaining: Flags) -> None:
        self.stays = self.stays[of_remaining]
        self.flow[rule] = len(self.stays)


def followed_until(cohort: Cohort) -> Ints:
    """Death, or the last time that each patient was known to be alive."""
    stays = cohort.stays
    alive = np.maximum(microseconds(stays["last_seen"]), microseconds(stays["discharged"]))
    return np.where(stays["died_at"].notna(), microseconds(stays["died_at"]), alive)


def _last_rule(study: Hypotension | Sepsis) -> str:
    if isinstance(study, Sepsis):
        return "with a decision, not on comfort care"
    after = "" if study.low_readings_at_any_time else f", after {study.low_readings} such readings"
    return f"with a decision at a MAP under {study.low_map:g}{after}"
