"""A visit is a run of steps in one region, and its action is all that was given during it."""

from dataclasses import replace

import numpy as np

from forkpoint.base.records import Ints
from forkpoint.features.decisions import Decisions
from forkpoint.features.feature_sets import ACTIONS


def compress(decisions: Decisions, region: Ints) -> tuple[Decisions, Ints]:
    """The visits, each with its mean MAP, and their regions. Rows whose `region` is -1 are dropped."""
    rows, region = decisions.take(region >= 0), region[region >= 0]
    if not len(rows):
        return rows, region
    same = (np.diff(rows.stay) == 0) & (np.diff(rows.step) == 1) & (np.diff(region) == 0)
    starts = np.flatnonzero(np.append(True, ~same))
    visits = replace(rows.take(starts), action=_union(rows, starts, decisions))
    if "map" in rows.names:
        measured = ~np.isnan(pressure := rows.column("map"))
        totals, counts = np.add.reduceat(np.nan_to_num(pressure), starts), np.add.reduceat(measured, starts)
        visits.column("map")[:] = totals / np.where(counts, counts, np.nan)
    return visits, region[starts]


def _union(rows: Decisions, starts: Ints, decisions: Decisions) -> Ints:
    """Where no label means two others together, it is the visit's action that is rarest overall."""
    if set(rows.labels).issubset(ACTIONS):
        bits = np.array([ACTIONS.index(label) for label in rows.labels])
        if set((united := np.bitwise_or.reduceat(bits[rows.action], starts)).tolist()).issubset(bits.tolist()):
            return np.searchsorted(bits, united)
    commonest_first = np.argsort(-np.bincount(decisions.action, minlength=len(rows.labels)), kind="stable")
    return commonest_first[np.maximum.reduceat(np.argsort(commonest_first)[rows.action], starts)]
