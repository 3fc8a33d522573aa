"""A patient's course: the survival that their state predicts some steps after a decision.

It is far less noisy than the outcome, but shows only what the features show. So it finds where to look, and supports
advice only where outcomes point the same way.
"""

from itertools import compress

import numpy as np
from threadpoolctl import threadpool_limits

from forkpoint.base.records import Floats, Ints
from forkpoint.features.decisions import Decisions
from forkpoint.regions.nuisance import MOST_VALUED_ROWS, Nuisance, survival_model

ROWS_AT_ONCE = 50_000
ECHO_CORRELATION = 0.25


class Course:
    """It is blind to the record of treatment, which marks sick patients and would pass for an effect."""

    def __init__(self, decisions: Decisions, nuisance: Nuisance, steps: int) -> None:
        self.decisions, self.names = decisions, _state_features(decisions, nuisance)
        sample = np.arange(0, len(decisions), 2 * len(decisions) // MOST_VALUED_ROWS + 1)
        later = sample[decisions.steps_left[sample] >= steps]
        states, source = np.vstack([self._states(sample, 0), self._states(later, steps)]), np.append(sample, later)
        with threadpool_limits(1):
            self._model = survival_model(states, decisions.survived[source], decisions.patient[source], trees=False)
            self.now = self.after(0)

    def after(self, steps: int) -> Floats:
        """For each decision. Where the stay ends sooner, it is the outcome."""
        survival, rows = self.decisions.survived.copy(), np.flatnonzero(self.decisions.steps_left >= steps)
        with threadpool_limits(1):
            for part in np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE)):
                survival[part] = self._model(self._states(part, steps))[:, 1]
        return survival

    def _states(self, rows: Ints, steps: int) -> Floats:
        decisions = self.decisions
        states = decisions.table.matrix(self.names, decisions.in_order(decisions.step[rows] + steps))
        return np.column_stack([states, decisions.levels[rows]]) if decisions.level_columns else states


def _state_features(decisions: Decisions, nuisance: Nuisance) -> list[str]:
    """Those that are not made from treatments, and whose next change does not merely echo the action."""
    names, spec = list(decisions.names), decisions.table.spec
    if spec:
        treatments = {*spec.fluids, *spec.vasopressors}
        names = [name for name in names if name not in spec.names or not treatments & spec.concepts_of([name])]
    rows = np.flatnonzero(decisions.steps_left > 0)
    if not len(rows := rows[:: len(rows) // ROWS_AT_ONCE + 1]):
        return names
    now, then = (decisions.table.matrix(names, decisions.in_order(decisions.step[rows] + steps)) for steps in (0, 1))
    change, surprise = np.nan_to_num(then) - np.nan_to_num(now), nuisance.surprise(decisions)[rows]
    change -= change.mean(axis=0)
    sizes = np.outer(np.linalg.norm(change, axis=0), np.linalg.norm(surprise, axis=0))
    return list(compress(names, (np.abs(change.T @ surprise) <= ECHO_CORRELATION * sizes).all(axis=1)))
