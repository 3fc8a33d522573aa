"""Regions as rules, grown top-down from features and actions. Outcomes play no part."""

import numpy as np

from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.features.conditions import ANY, PRESSOR_FEATURES, Condition
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.decision_points import least_patients
from forkpoint.regions.decisions import Decisions, distinct
from forkpoint.regions.splits import Part, Splitter

OUTLINE_DEPTH = 3
MOST_CONDITIONS = 6
MOST_MEAN_DIFFERENCE = 1.0
MOST_LOOPS = 0.2
LOOP_STEPS = 3


def grow_rules(
    decisions: Decisions, names: list[str], is_decision_point: Flags, given: list[Condition], config: RegionsConfig
) -> list[tuple[Condition, ...]]:
    """Rules over the features in `names`, by falling MAP. `given` holds for every decision, and opens every rule."""
    least = least_patients(decisions, config)
    splitter = Splitter(decisions, names, max(2 * least, decisions.patients // max(20, config.max_regions)))

    def has_options(part: Part) -> bool:
        return len(_options(part, decisions, least)) >= 2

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
        for root in _by_vasopressor(Part(tuple(given), np.arange(len(decisions))), decisions)
        for outline in _outline(root, splitter, is_decision_point, OUTLINE_DEPTH)
        if has_options(outline)
    ]
    grown: list[Part] = []
    while growing and len(grown) < config.max_regions:
        growing.sort(key=lambda part: len(part.rows))
        part = growing.pop()
        has_room = len(growing) + len(grown) + 2 <= config.max_regions or is_consensus(part)
        if has_room and (halves := list(filter(has_options, halves_of(part)))):
            growing += halves
        elif not is_consensus(part):
            grown.append(part)
    if "map" in decisions.names:
        grown.sort(key=lambda part: -_mean(decisions.column("map")[part.rows]))
    return [part.rule for part in grown]


def loop_share(rows: Ints, decisions: Decisions) -> float:
    """Of the exits from these rows, the share that come back within three steps."""
    gap = np.where(np.diff(decisions.stay[rows]) == 0, np.diff(decisions.step[rows]), np.inf)
    exits = np.count_nonzero(gap > 1) + 1
    return float(np.count_nonzero((gap > 1) & (gap <= LOOP_STEPS + 1)) / exits)


def _by_vasopressor(whole: Part, decisions: Decisions) -> list[Part]:
    """Continuing a vasopressor and starting one are different decisions, and never share a region."""
    for name in PRESSOR_FEATURES:
        if name in decisions.names:
            sides = Condition(feature=name, high=ANY), Condition(feature=name, low=ANY)
            return [part for side in sides if len((part := whole.where(side, decisions)).rows)]
    return [whole]


def _outline(part: Part, splitter: Splitter, is_decision_point: Flags, depth: int) -> list[Part]:
    """The parts of `part` that are mostly decision points, in as few rules as will do."""
    halves = splitter.split(part, is_decision_point.astype(np.int64)) if depth else None
    if not halves:
        return [part] if is_decision_point[part.rows].mean() >= 0.5 else []
    kept = [inner for half in halves for inner in _outline(half, splitter, is_decision_point, depth - 1)]
    return [part] if [inner.rule for inner in kept] == [half.rule for half in halves] else kept


def _options(part: Part, decisions: Decisions, least: int) -> list[Ints]:
    """The rows of each action that enough patients had."""
    groups = (part.rows[decisions.action[part.rows] == action] for action in range(len(decisions.labels)))
    return [rows for rows in groups if distinct(decisions.patient[rows]) >= least]


def _uneven_features(part: Part, decisions: Decisions, names: list[str], least: int) -> list[str]:
    """The paper's homogeneity test: features whose mean differs between actions by over one standard deviation."""
    options = _options(part, decisions, least)
    uneven = []
    for name in names:
        values = decisions.column(name)
        means = [np.nanmean(values[rows]) for rows in options if not np.isnan(values[rows]).all()]
        if means and np.ptp(means) > MOST_MEAN_DIFFERENCE * np.nanstd(values):
            uneven.append(name)
    return uneven


def _mean(values: Floats) -> float:
    """Of what was measured, or 0 if nothing was."""
    return 0.0 if np.isnan(values).all() else float(np.nanmean(values))
