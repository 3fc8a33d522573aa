"""From a cohort to a study's decision table."""

from typing import Any

import numpy as np
import pandas as pd

from forkpoint.base.records import HOUR, Ints, offsets_of
from forkpoint.cohort.cohort import Cohort
from forkpoint.features.actions import actions_taken
from forkpoint.features.engine import Engine
from forkpoint.features.feature_sets import ACTIONS, spec_of
from forkpoint.features.parts import in_parts
from forkpoint.features.selection import Selection, followed_until
from forkpoint.features.spec import FeatureSpec
from forkpoint.features.studies import Hypotension, Study, StudyName, study_of
from forkpoint.features.table import DecisionTable, study_column


def decision_table(cohort: Cohort, study: StudyName | Study | FeatureSpec = "hypotension") -> DecisionTable:
    """A row for each time of the study's grid, with an action wherever that was a decision.

    Pass a model's spec to get the features that it was trained on.
    """
    study = study_of(study) if isinstance(study, str) else study
    spec = study if isinstance(study, FeatureSpec) else spec_of(study, cohort.about.concepts)
    selection = Selection(cohort, spec)
    stays, grid = selection.stays, selection.grid
    counts = grid.rows[stays]
    features, actions = _features_and_actions(cohort, selection, spec)

    stay = np.repeat(stays, counts)
    hours = (followed_until(cohort) - grid.zero) / HOUR
    died = cohort.stays["died_at"].notna().to_numpy() & (hours <= spec.study.outcome_hours)
    labels = ["subject_id", "stay_id"] + ["ethnicity"] * bool(cohort.stays["ethnicity"].notna().any())
    subject_id, *others = (cohort.stays[name].array.take(stay) for name in labels)
    action = pd.Categorical.from_codes(actions, pd.Index(ACTIONS))
    leading: dict[str, Any] = {
        "subject_id": subject_id,
        "time": (grid.times(stays)[0] - grid.zero[stay]) / HOUR,
        "action": action if isinstance(spec.study, Hypotension) else action.remove_categories(["fluids", "both"]),
        "died": died.astype(np.float64)[stay],
        "followup": np.minimum(hours, spec.study.outcome_hours)[stay],
        **dict(zip(labels[1:], others, strict=True)),
    }
    frame = pd.DataFrame(leading | features | study_column(spec, len(stay)), copy=False)
    return DecisionTable(frame, spec, "simulated" if cohort.about.simulated else "records", selection.flow)


def _features_and_actions(cohort: Cohort, selection: Selection, spec: FeatureSpec) -> tuple[dict[str, Any], Ints]:
    # The flags come last, so `values` needs no rows for them. Rows that are never written take no memory.
    features = sorted(spec.features, key=lambda feature: feature.always_known)
    stays, grid, engine = selection.stays, selection.grid, Engine(spec, [feature.name for feature in features])
    starts = offsets_of(grid.rows[stays])
    values = np.empty((sum(not feature.always_known for feature in features), starts[-1]))
    flags = np.empty((len(features), starts[-1]), np.int8)
    columns = {it.name: (flags if it.always_known else values)[column] for column, it in enumerate(features)}
    actions = np.empty(starts[-1], np.int8)

    def fill(positions: Ints) -> None:
        if len(positions):
            rows = slice(starts[positions[0]], starts[positions[-1] + 1])
            times, offsets = grid.times(stays[positions])
            history = engine.history(*selection.timeline.events(stays[positions], engine.concepts), times, offsets)
            engine.fill(history, values, flags, rows.start)
            decided = spec.in_scope({name: columns[name][rows] for name in spec.scope_names})
            treatments = selection.timeline.events(stays[positions], [*spec.fluids, *spec.vasopressors])
            actions[rows] = np.where(decided, actions_taken(engine, *treatments, times, offsets), -1)

    in_parts(fill, np.arange(len(stays)))
    if not (recorded := cohort.stays["boluses_recorded"].to_numpy()[stays]).all():
        unknown = np.repeat(~recorded, grid.rows[stays])
        for feature in spec.features:
            if set(spec.reads(feature)).issuperset(spec.fluids):
                columns[feature.name][unknown] = np.nan
    return {name: columns[name] for name in spec.names}, actions
