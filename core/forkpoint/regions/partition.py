"""Regions as rules, grown top-down from features and actions. Outcomes play no part here."""

from collections.abc import Callable

import numpy as np

from forkpoint.base.records import Flags, Ints
from forkpoint.features.conditions import ANY, PRESSOR_FEATURES, Condition
from forkpoint.features.decisions import Decisions, distinct
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.decision_points import least_patients
from forkpoint.regions.splits import MOST_CONDITIONS, Part, Splitter

OUTLINE_DEPTH = 3
MOST_MEAN_DIFFERENCE = 1.0
MOST_LOOPS = 0.2
LOOP_STEPS = 3


def opening_conditions(decisions: Decisions) -> tuple[Condition, ...]:
    """Those that hold for every decision, and open every rule."""
    scope = decisions.table.scope
    return tuple(it.condition for it in scope if it.otherwise is None and it.condition.feature in decisions.names)


def by_falling_map(decisions: Decisions) -> Callable[[Ints], float]:
    """A key by which to sort regions, given their rows."""
    pressure = decisions.column("map") if "map" in decisions.names else np.zeros(len(decisions))
    return lambda rows: 0.0 if np.isnan(pressure[rows]).all() else -float(np.nanmean(pressure[rows]))


def roots(decisions: Decisions) -> list[Part]:
    """Continuing a vasopressor and starting one are different decisions, and never share a region."""
    whole = Part(opening_conditions(decisions), np.arange(len(decisions)))
    for name in PRESSOR_FEATURES:
        if name in decisions.names:
            sides = Condition(feature=name, high=ANY), Condition(feature=name, low=ANY)
            return [part for side in sides if len((part := whole.where(side, decisions)).rows)]
    return [whole]


def grow_regions(
    parts: list[Part],
    splitter: Splitter,
    decisions: Decisions,
    is_decision_point: Flags,
    room: int,
    config: RegionsConfig,
) -> list[Part]:
    """At most `room` regions, where these parts are mostly decision points, cut by the paper's two tests."""
    least, names = least_patients(decisions, config), splitter.names

    def has_options(part: Part) -> bool:
        return len(options(part.rows, decisions, least)) >= 2

    def is_consensus(part: Part) -> bool:
        """Half of a region's rows must be decision points, so half of their least share must differ."""
        return bool(np.bincount(decisions.action[part.rows]).max() > (1 - config.least_share / 2) * len(part.rows))

    def halves_of(part: Part) -> tuple[Part, ...]:
        if len(part.rule) >= MOST_CONDITIONS:
            return ()
        uneven = _uneven_features(part, decisions, names, least)
        if uneven and (halves := splitter.split(part, decisions.action, uneven)):
            return halves
        if is_consensus(part) or loop_share(part.rows, decisions) > MOST_LOOPS:
            return splitter.split(part, decisions.action) or ()
        return ()

    growing = [
        outline
        for root in parts
        for outline in _outline(root, splitter, is_decision_point, OUTLINE_DEPTH)
        if has_options(outline)
    ]
    grown: list[Part] = []
    while growing and len(grown) < room:
        growing.sort(key=lambda part: len(part.rows))
        part = growing.pop()
        has_room = len(growing) + len(grown) + 2 <= room or is_consensus(part)
        if has_room and (halves := list(filter(has_options, halves_of(part)))):
            growing += halves
        elif not is_consensus(part):
            grown.append(part)
    if grown or least == config.least_patients:
        return grown
    # A cohort this small has too few neighbours to show where, within a part, clinicians differ.
    return [part for part in parts if has_options(part) and not is_consensus(part)][:room]


def grow_finely(parts: list[Part], splitter: Splitter, decisions: Decisions, room: int) -> list[Part]:
    """At most `room` regions, cut by how differently clinicians treat the two sides, the largest first."""
    growing, grown = list(parts), list[Part]()
    while growing:
        growing.sort(key=lambda part: len(part.rows))
        part = growing.pop()
        if len(growing) + len(grown) + 2 <= room and (
            halves := splitter.split(part, decisions.action, convincing=False)
        ):
            growing += halves
        elif len(np.unique(decisions.action[part.rows])) > 1:
            grown.append(part)
    return grown[:room]


def loop_share(rows: Ints, decisions: Decisions) -> float:
    """Of the exits from these rows, the share that come back within three steps."""
    gap = np.where(np.diff(decisions.stay[rows]) == 0, np.diff(decisions.step[rows]), np.inf)
    exits = np.count_nonzero(gap > 1) + 1
    return float(np.count_nonzero((gap > 1) & (gap <= LOOP_STEPS + 1)) / exits)


def _outline(part: Part, splitter: Splitter, is_decision_point: Flags, depth: int) -> list[Part]:
    """The parts of `part` that are mostly decision points, in as few rules as will do."""
    halves = splitter.split(part, is_decision_point.astype(np.int64)) if depth else None
    if not halves:
        return [part] if is_decision_point[part.rows].mean() >= 0.5 else []
    kept = [inner for half in halves for inner in _outline(half, splitter, is_decision_point, depth - 1)]
    return [part] if [inner.rule for inner in kept] == [half.rule for half in halves] else kept


def options(rows: Ints, decisions: Decisions, least: int) -> list[Ints]:
    """The rows of each action that enough patients had."""
    groups = (rows[decisions.action[rows] == action] for action in range(len(decisions.labels)))
    return [group for group in groups if distinct(decisions.patient[group]) >= least]


def _uneven_features(part: Part, decisions: Decisions, names: list[str], least: int) -> list[str]:
    """The paper's homogeneity test: features whose mean differs between actions by over one standard deviation."""
    groups = options(part.rows, decisions, least)
    uneven = []
    for name in names:
        values = decisions.column(name)
        means = [np.nanmean(values[rows]) for rows in groups if not np.isnan(values[rows]).all()]
        if means and np.ptp(means) > MOST_MEAN_DIFFERENCE * np.nanstd(values):
            uneven.append(name)
    return uneven
