"""One stay's rows of a decision table, as a request gives them."""

import math

import numpy as np

from forkpoint.base.errors import ForkpointError
from forkpoint.features.decisions import plain_label
from forkpoint.relive.histories import Histories
from forkpoint.relive.setting import DECIMALS, Setting
from forkpoint.v1.features_pb2 import History

MOST_ROWS = 10_000


def history_from(history: History, setting: Setting) -> tuple[Histories, int]:
    """And the stage of its last row."""
    if not 0 < len(history.rows) <= MOST_ROWS:
        raise ForkpointError(f"the request needs a batch, or a history of 1 to {MOST_ROWS:,} rows")
    times, names = np.array([row.time for row in history.rows]).round(DECIMALS), setting.covariates
    stages, arms = setting.stages_at(times), [*map(plain_label, setting.actions), ""]
    if stages[-1] < 0 or not (np.diff(times) > 0).all():
        raise ForkpointError(
            f"times must rise, and end at one of {', '.join(f'{it:g}' for it in setting.decision_times)}"
        )
    actions = np.full((1, len(setting.decision_times)), setting.undecided)
    for position, (row, stage) in enumerate(zip(history.rows, stages, strict=True), 1):
        # A misspelt name must not pass for a value that was not measured.
        if set(row.values).difference(names, setting.spec.names if setting.spec else ()):
            raise ForkpointError(f"row {position} has an unknown feature; the regime uses {', '.join(names)}")
        if plain_label(row.action) not in arms:
            raise ForkpointError(f"row {position} has an unknown action; use one of {', '.join(setting.actions)}")
        if stage >= 0:
            actions[0, stage] = arms.index(plain_label(row.action))
    values = np.array([[row.values.get(name, math.nan) for name in names] for row in history.rows])
    if np.isinf(values).any():
        raise ForkpointError("a value is infinite")
    return Histories(np.array([0, len(times)]), times, values, actions, np.arange(len(times))), int(stages[-1])
