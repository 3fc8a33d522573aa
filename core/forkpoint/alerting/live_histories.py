"""A stay's rows of the sepsis table, made from its live events whenever it reaches one of a regime's decisions.

A state is an ordinary feature state, carried forward only to a time before any row that is still wanted. So rows are
always made afresh, as training makes them, and a late result or a new version changes nothing else.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from forkpoint.alerting.counsel import GUARDED, Due, Summarised
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import HOUR, Floats, Ints, offsets_of
from forkpoint.features.actions import actions_taken
from forkpoint.features.engine import Engine
from forkpoint.features.events import EARLIEST, EVENT, Arrivals, Events, unpack_states
from forkpoint.features.feature_sets import ACTIONS, SINCE_ONSET, spec_of
from forkpoint.features.spec import FeatureSpec
from forkpoint.relive.histories import Histories
from forkpoint.relive.setting import DECIMALS, Setting

Summarise: TypeAlias = Callable[[Histories, int, Ints], Floats]
LATEST = HOUR
"""After a decision time. Advice is never given for the past."""


class LiveHistories:
    def __init__(self, setting: Setting) -> None:
        if setting.spec is None or not setting.can_alert:
            raise ForkpointError(
                "the regime was not trained on a sepsis cohort's features, so send it a history of rows"
            )
        self._setting, self._spec = setting, setting.spec
        spec, guarded = setting.spec, [spec_of().feature(name) for name in GUARDED]
        features = (*spec.features, *(feature for feature in guarded if feature.name not in spec.names))
        widened = FeatureSpec(concepts=spec.concepts, features=features, scope=spec.scope, study=spec.study)
        self._clock = Engine(widened, list(dict.fromkeys([SINCE_ONSET.name, *GUARDED, *spec.scope_names])))
        self._engine = Engine(setting.spec, list(dict.fromkeys([*setting.inputs, *setting.spec.scope_names])))
        self._step = round(setting.spec.study.step_hours * HOUR)
        self._times = np.rint(np.array(setting.decision_times) * HOUR).astype(np.int64)
        self._codes = np.array([(*setting.actions, label).index(label) for label in ACTIONS])

    def advance(self, states: Sequence[bytes], arrivals: Arrivals, after: Ints, summarise: Summarise) -> Summarised:
        """A decision is due at the first of a stay's times that reaches it in scope, if it is later than `after`."""
        ticked, counts = self._clock.advance(states, arrivals), np.diff(arrivals.time_offsets)
        if len(after) != len(states) or not counts.all():
            raise ForkpointError("each stay needs at least one time, and the time of its last decision")
        stay, elapsed = (
            np.repeat(np.arange(len(states)), counts),
            np.rint(np.nan_to_num(ticked.features[:, 0], nan=-1e6) * HOUR),
        )
        stage = np.searchsorted(self._times, elapsed, "right") - 1
        zero = arrivals.times - elapsed.astype(np.int64)
        moment, after, reached, events = zero + self._times[stage], after.copy(), list[int](), list[Events]()
        in_scope = self._spec.in_scope(dict(zip(self._clock.names, ticked.features.T, strict=True)))
        is_due = in_scope & (stage >= 0) & (arrivals.times - moment <= LATEST) & (moment > after[stay])
        for row in np.flatnonzero(is_due).tolist():
            if moment[row] > after[stay[row]]:
                after[stay[row]] = moment[row]
                new = arrivals.events[slice(*arrivals.event_offsets[stay[row] : stay[row] + 2])]
                seen = None if arrivals.seen is None else arrivals.seen[row]
                reached.append(row)
                events.append(np.concatenate([unpack_states([states[stay[row]]])[0], new[:seen]]))

        due = []
        for number in np.unique(stage[reached]).tolist():
            rows = np.array(reached)[at_stage := np.flatnonzero(stage[reached] == number)]
            histories = self._histories([events[n] for n in at_stage], zero[rows], number)
            summaries = summarise(histories, number, np.arange(len(rows)))
            # The safeguards go by the patient as they are now, which can be up to an hour after the decision time.
            summaries[:, -len(GUARDED) :] = ticked.features[rows, 1 : 1 + len(GUARDED)]
            for row, features in zip(rows, summaries, strict=True):
                due.append(Due(int(stay[row]), number, int(moment[row]), int(zero[row]), features))
        memory = int(self._times[-1]) + LATEST
        oldest = np.maximum(arrivals.times[arrivals.time_offsets[1:] - 1] - memory, EARLIEST)
        kept = self._clock.advance(
            states, Arrivals(arrivals.events, arrivals.event_offsets, oldest, np.arange(len(states) + 1))
        )
        return Summarised(kept.states, ticked.discharged, sorted(due, key=lambda it: (it.stay, it.time)))

    def warm_up(self, summarise: Summarise) -> None:
        self._clock.warm_up()
        self._engine.warm_up()
        last = len(self._times) - 1
        summarise(self._histories([np.zeros(0, EVENT)], np.zeros(1, np.int64), last), last, np.zeros(1, np.int64))

    def _histories(self, events: list[Events], zeros: Ints, stage: int) -> Histories:
        """Up to this decision."""
        setting, grid = self._setting, np.arange(0, self._times[stage] + 1, self._step)
        whole = np.concatenate(events), offsets_of([len(it) for it in events])
        times, offsets = (zeros[:, None] + grid).ravel(), np.arange(len(zeros) + 1) * len(grid)
        values = self._engine.matrix(self._engine.history(*whole, times, offsets))
        decided = self._spec.in_scope(dict(zip(self._engine.names, values.T, strict=True)))
        taken = np.where(decided, self._codes[actions_taken(self._engine, *whole, times, offsets)], setting.undecided)
        hours = (grid / HOUR).round(DECIMALS)
        actions = taken.reshape(len(zeros), -1)[:, setting.stages_at(hours) >= 0]
        covariates = np.ascontiguousarray(values[:, : len(setting.inputs)])
        return Histories(offsets, np.tile(hours, len(zeros)), covariates, actions, np.arange(len(times)))
