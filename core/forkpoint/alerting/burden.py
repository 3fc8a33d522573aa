"""How often a model would alert, from a decision table alone."""

from collections import Counter
from itertools import pairwise

import numpy as np

from forkpoint.alerting.entry_rule import ENTERED, AlertRules, Presence, step
from forkpoint.base.records import HOUR, offsets_of
from forkpoint.features.decisions import in_stay_order
from forkpoint.features.table import DecisionTable
from forkpoint.regions.assignment import Assigner
from forkpoint.regions.model import Burden, RegionModel

MOST_STAYS = 2000


def burden_on_grid(model: RegionModel, table: DecisionTable) -> Burden | None:
    """By the entry rule with its default settings, on evenly spaced stays. None if the model raises no alerts."""
    if not (model.can_alert and model.spec):
        return None
    stay, order = in_stay_order(table.frame)
    rows = order[stay[order] % (stay.max() // MOST_STAYS + 1) == 0]
    regions = Assigner(model).assign(table.matrix(model.inputs, rows)).region.tolist()
    times = np.rint(table.matrix(["time"], rows)[:, 0] * HOUR).astype(np.int64).tolist()
    risks, rules, alerts = [0, *(region.death_rate for region in model.regions)], AlertRules(), Counter[int]()
    for first, end in pairwise(offsets_of(np.unique(stay[rows], return_counts=True)[1]).tolist()):
        now = Presence()
        for row in range(first, end):
            if now.held or regions[row] != now.region:
                now, moves = step(now, times[row], regions[row], "", risks, rules)
                alerts.update(move.region for move in moves if move.kind == ENTERED)
    days = len(rows) * model.spec.study.step_hours / 24
    return Burden(patient_days=days, alerts=tuple(alerts[region.number] for region in model.regions))
