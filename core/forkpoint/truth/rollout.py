"""A policy put in charge of simulated patients. It sees what the feature engine makes of their charts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import HOUR, MINUTE, Floats, Ints, offsets_of
from forkpoint.cohort.concepts import SEPSIS_ONSET
from forkpoint.cohort.simulator.clinicians import DEFER, LOW_MAP
from forkpoint.cohort.simulator.ward import PATIENTS_PER_WARD, Ward, ward_sizes
from forkpoint.features.engine import Engine
from forkpoint.features.events import EVENT, Events, concept_id, make_events
from forkpoint.features.feature_sets import ACTIONS, spec_of
from forkpoint.features.studies import StudyName, study_of
from forkpoint.features.timeline import facts_on_admission

Policy: TypeAlias = Callable[[pd.DataFrame], ArrayLike | None]
"""Takes rows of a decision table, and gives one action for all or one for each. None leaves it to the clinicians."""
COHORT_SEEDS = 2**32
"""`true_value` counts its seeds from here, so that its patients are in no simulated cohort."""


class TrueValue(NamedTuple):
    """Among the patients who face a decision, as in the study's table."""

    survival: float
    clinicians: float
    """Survival without the policy."""
    gain: float
    error: float
    """The gain's Monte-Carlo standard error."""


def true_value(
    policy: Policy,
    patients: int = 20_000,
    seed: int = 0,
    *,
    study: StudyName = "hypotension",
    effects: bool = True,
    inputs: Sequence[str] | None = None,
) -> TrueValue:
    """Treat the same fresh patients by the policy and by the clinicians. Naming the policy's `inputs` saves time."""
    seed += COHORT_SEEDS
    reached, survived = roll_out(policy, patients, seed, study=study, effects=effects, inputs=inputs)
    _, usual = roll_out(lambda rows: None, patients, seed, study=study, effects=effects, inputs=())
    return paired_value(reached, survived, usual)


def paired_value(reached: Floats, survived: Floats, usual: Floats) -> TrueValue:
    """From each patient's chances: of facing a decision, and of also surviving with and without the policy."""
    if not (total := reached.sum()):
        raise ForkpointError(f"none of {len(reached):,} simulated patients faced a decision; simulate more")
    gain = (survived - usual).sum() / total
    error = np.sqrt(((survived - usual - gain * reached) ** 2).sum()) / total
    return TrueValue(float(survived.sum() / total), float(usual.sum() / total), float(gain), float(error))


def roll_out(
    policy: Policy,
    patients: int,
    seed: int,
    *,
    study: StudyName = "hypotension",
    effects: bool = True,
    inputs: Sequence[str] | None = None,
) -> tuple[Floats, Floats]:
    """Each patient's chance of living to face a decision, and of doing so and surviving.

    A seed gives the patients of `simulate_icu`, with the same luck under every policy.
    `subject_id` is a patient's position.
    """
    spec = spec_of(study_of(study))
    if unknown := [name for name in inputs or () if name not in spec.names]:
        raise ForkpointError(f"the {study} study has no feature {unknown[0]}")
    engine = Engine(spec, spec.names if inputs is None else list(dict.fromkeys([*inputs, *spec.scope_names])))
    wards = [
        _run(policy, engine, size, (seed, number), effects) for number, size in enumerate(ward_sizes(patients, study))
    ]
    reached, survived = map(np.concatenate, zip(*wards, strict=True))
    return reached, survived


def _run(policy: Policy, engine: Engine, count: int, seed: tuple[int, int], effects: bool) -> tuple[Floats, Floats]:
    study, log = engine.spec.study, _Log(count, engine.concepts)
    ward, everyone = Ward(count, seed, study.name, log.add, effects=effects), np.arange(count)
    for concept, values in facts_on_admission(ward.facts.assign(ethnicity=pd.Series(dtype="str"))).items():
        log.add(concept, everyone, 0 * everyone, 0 * everyone, values)
    first_decision = np.full(count, -1)
    for hour in ward.hours():
        if study.name == "sepsis":
            zero, new = ward.sepsis_known_at, np.flatnonzero(ward.sepsis_known_at == hour)
            log.add(SEPSIS_ONSET, new, 60 * zero[new], 60 * zero[new], np.ones(len(new)))
            due = (zero >= 0) & ((hour - zero) % study.step_hours == 0)
        else:
            zero, due = 0 * everyone, ward.chart.seen("map", 60 * hour, np.inf) < LOW_MAP
        asked = np.flatnonzero(due & ward.present)
        history = engine.history(*log.of(asked), np.full(len(asked), hour * HOUR), np.arange(len(asked) + 1))
        features = engine.matrix(history)
        decided = engine.spec.in_scope(dict(zip(engine.names, features.T, strict=True)))
        if not len(asked := asked[decided]):
            continue
        keys = pd.DataFrame({"subject_id": asked + seed[1] * PATIENTS_PER_WARD, "time": hour - zero[asked] + 0.0})
        rows = pd.concat([keys, pd.DataFrame(features[decided], columns=engine.names)], axis=1)
        action = coded_actions(
            policy(rows), len(asked), ACTIONS, ACTIONS if study.name == "hypotension" else ACTIONS[::2]
        )
        ward.vasopressor[asked] = np.where(action < 0, DEFER, action // 2)
        if study.name == "hypotension":
            ward.fluids[asked] = np.where(action < 0, DEFER, action % 2)
        first_decision[asked] = np.where(first_decision[asked] < 0, hour, first_decision[asked])

    if study.name == "sepsis":
        whole = ward.hazard[ward.sepsis_known_at + round(study.outcome_hours), everyone]
    else:
        whole = ward.hazard[-1] + ward.patients.later_hazard
    faced = first_decision >= 0
    return faced * np.exp(-ward.hazard[first_decision, everyone]), faced * np.exp(-whole)


def coded_actions(answer: ArrayLike | None, rows: int, actions: Sequence[str], allowed: Sequence[str]) -> Ints:
    """Positions in `actions`, and -1 for no answer."""
    labels = np.asarray(answer, object)
    if labels.shape not in ((), (rows,)):
        raise ForkpointError(f"the policy gave {labels.size:,} actions for {rows:,} rows")
    positions, found = pd.factorize(np.broadcast_to(labels, rows))
    if unknown := [label for label in found if label and label not in allowed]:
        raise ForkpointError(f"the policy chose {unknown[0]!r}; the actions are {', '.join(allowed)}")
    return np.asarray(np.array([actions.index(label) if label else -1 for label in found] + [-1])[positions])


class _Log:
    """Each patient's events so far, in a row of their own."""

    def __init__(self, count: int, concepts: set[str]) -> None:
        self._concepts, self._counts = concepts, np.zeros(count, np.int64)
        self._events = np.empty((count, 256), (np.void, EVENT.itemsize))

    def add(self, concept: str, patients: Ints, taken: Ints, known: Ints, values: Floats) -> None:
        if concept in self._concepts and len(patients):
            places = self._counts[patients]
            if places.max() == self._events.shape[1]:
                self._events = np.hstack([self._events, np.empty_like(self._events)])
            events = make_events(concept_id(concept), values, taken * MINUTE, known * MINUTE, False)
            self._events[patients, places] = events.view(self._events.dtype)
            self._counts[patients] += 1

    def of(self, patients: Ints) -> tuple[Events, Ints]:
        counts = self._counts[patients]
        offsets = offsets_of(counts)
        places = np.arange(offsets[-1]) + np.repeat(patients * self._events.shape[1] - offsets[:-1], counts)
        return self._events.take(places).view(EVENT), offsets
