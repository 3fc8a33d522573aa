"""A lead's rule ends where clinicians' experience of its action does. Outcomes play no part here."""

import numpy as np

from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.features.conditions import ANY, Condition
from forkpoint.features.decisions import Decisions
from forkpoint.regions.advantage import LEAST_PROPENSITY
from forkpoint.regions.assignment import rule_met
from forkpoint.regions.leads import Lead
from forkpoint.regions.splits import Part, readable_decimals

LEAST_EXPECTED = 20
"""How often the action would have been taken among some rows, had they been like the rest, for its absence to tell."""
MOST_BOUNDS = 3
RECENT_FLUIDS, WITH_FLUIDS, USUAL_FLUIDS = "fluid_last_8h", ("fluids", "both"), 0.995


def within_experience(leads: list[Lead], decisions: Decisions) -> list[tuple[Condition, ...]]:
    """Each one's rule. A contraindication is looked for in all of an action's leads together, where it shows best."""
    region = rule_met([lead.part.rule for lead in leads], decisions.names, decisions.features)
    parts = [Part(lead.part.rule, np.flatnonzero(region == number)) for number, lead in enumerate(leads)]
    for action in sorted({lead.action for lead in leads if lead.action is not None}):
        numbers = [number for number, lead in enumerate(leads) if lead.action == action]
        for _ in range(MOST_BOUNDS):
            rows = np.concatenate([parts[number].rows for number in numbers])
            taken = decisions.action[rows] == action
            bounds = [bound for name in decisions.names for bound in _bounds(name, decisions.column(name)[rows], taken)]
            if not bounds:
                break
            for number in numbers:
                narrower = parts[number].where(max(bounds, key=lambda bound: bound[0])[1], decisions)
                parts[number] = min(parts[number], narrower, key=lambda part: len(part.rows))
        if decisions.labels[action] in WITH_FLUIDS and RECENT_FLUIDS in decisions.names:
            for number in numbers:
                parts[number] = _up_to_usual_fluids(parts[number], decisions)
    return [part.rule if len(part.rows) else lead.part.rule for part, lead in zip(parts, leads, strict=True)]


def shunning_columns(decisions: Decisions, region: Ints, advised: list[int]) -> dict[int, str]:
    """The regions that hold patients with a value of some category for which their advice is all but never followed.

    `advised` has each region's action, or -1. No rule can leave those patients out, since rules test only numbers.
    """
    action, found = np.array([*advised, -1])[region], dict[int, str]()
    taken = decisions.action == action
    usual = (np.bincount(region + 1, taken) / np.maximum(np.bincount(region + 1), 1))[region + 1]
    for chosen in set(advised) - {-1}:
        levels = decisions.levels[rows := np.flatnonzero(action == chosen)]
        is_shunned = _is_shunned(levels.sum(axis=0), levels[taken[rows]].sum(axis=0), usual[rows] @ levels)
        for level in np.flatnonzero(is_shunned).tolist():
            found |= dict.fromkeys(np.unique(region[rows[levels[:, level]]]).tolist(), decisions.level_columns[level])
    return found


def _is_shunned(rows: Ints | int, takers: Ints | int, expected: Floats | float) -> Flags:
    return np.asarray((takers < LEAST_PROPENSITY / 2 * rows) & (expected >= LEAST_EXPECTED))


def _up_to_usual_fluids(part: Part, decisions: Decisions) -> Part:
    """One more bolus can help where one every hour would drown."""
    recent = decisions.column(RECENT_FLUIDS)[part.rows]
    most = float(f"{np.quantile(np.append(np.nan_to_num(recent), 0), USUAL_FLUIDS):.2g}")
    return part.where(
        Condition(feature=RECENT_FLUIDS, high=max(most, ANY), missing=bool(np.isnan(recent).any())), decisions
    )


def _bounds(name: str, values: Floats, taken: Flags) -> list[tuple[int, Condition]]:
    """Conditions that leave out rows where the action is all but never taken, each with the number of those rows."""

    def is_shunned(rows: Ints | int, takers: Ints | int) -> Flags:
        return _is_shunned(rows, takers, rows * taken.mean())

    absent = np.isnan(values)
    found, missing = [], bool(absent.any())
    if is_shunned(int(absent.sum()), int(taken[absent].sum())):
        found.append((int(absent.sum()), Condition(feature=name)))
    if not values[~absent].any():
        return found
    values, takers = np.sort(values[~absent]), np.sort(values[taken & ~absent])
    cuts = np.unique(values.round(readable_decimals(values) + 1)) + 0.0
    rows_below, takers_below = (np.searchsorted(ordered, cuts) for ordered in (values, takers))
    if len(low := np.flatnonzero(is_shunned(rows_below, takers_below))):
        found.append((int(rows_below[low[-1]]), Condition(feature=name, low=cuts[low[-1]], missing=missing)))
    if len(high := np.flatnonzero(is_shunned(len(values) - rows_below, len(takers) - takers_below))):
        found.append(
            (int(len(values) - rows_below[high[0]]), Condition(feature=name, high=cuts[high[0]], missing=missing))
        )
    return found
