"""From the patients who shape the rules to the regions: features, a kernel, decision points, leads, and then cuts."""

import math
from dataclasses import dataclass

import numpy as np

from forkpoint.base.progress import Progress
from forkpoint.base.records import Floats
from forkpoint.features.conditions import Condition
from forkpoint.features.decisions import Decisions
from forkpoint.regions import partition
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.decision_points import find_decision_points, least_patients, neighbour_radius
from forkpoint.regions.kernel import learn_kernel
from forkpoint.regions.leads import OF_COURSE, OF_OUTCOMES, Lead, Prospector
from forkpoint.regions.nuisance import Nuisance
from forkpoint.regions.ranking import named_features, rank_features, select_features, standardised, varying
from forkpoint.regions.splits import Part, Splitter

LEAD_SHARE = 0.85
"""Of `least_share`: how often clinicians must already take a lead's action, and how often another."""
MOST_MODIFIERS = 10
MODIFIER_Z = 3


@dataclass(frozen=True)
class Shape:
    regions: list[Lead]
    selected: list[str]
    decision_points: int
    arrays: dict[str, Floats]


@dataclass(frozen=True)
class Signs:
    """What the shaping patients show of which action helps. Outcomes reach the rules only through these."""

    nuisance: Nuisance
    course_change: Floats | None
    evidence_ratio: float


def shape_regions(
    shaping: Decisions, signs: Signs | None, config: RegionsConfig, random: np.random.Generator, progress: Progress
) -> Shape:
    seed = int(random.integers(2**31))
    progress(f"Ranking {len(shaping.names)} features")
    importance = rank_features(shaping, seed)
    selected = select_features(shaping, importance, config.top_features, named_features(shaping, config))

    progress(f"Learning the kernel on {len(selected)} features")
    points = standardised(shaping.columns(selected)) if selected else np.zeros((len(shaping), 1))
    weights = learn_kernel(points, shaping.action, seed)
    points = points * weights

    progress(f"Counting neighbours among {len(shaping):,} decisions")
    radius = neighbour_radius(points, shaping, config, random)
    is_decision_point = find_decision_points(points, shaping, radius, config)

    progress("Growing rules")
    least = least_patients(shaping, config)
    smallest = max(
        2 * least if config.evidence == "region" else least // 2, shaping.patients // max(20, config.max_regions)
    )
    parts, leads = partition.roots(shaping), list[Lead]()
    if signs:
        names = selected + _modifiers(shaping, signs, selected)
        leads, parts = _prospect(parts, Splitter(shaping, names, smallest), shaping, signs, config)
    splitter, room = Splitter(shaping, selected, smallest), config.max_regions - len(leads)
    if config.evidence == "policy":
        grown = partition.grow_finely(parts, splitter, shaping, room)
    else:
        grown = partition.grow_regions(parts, splitter, shaping, is_decision_point, room, config)
    regions = leads + [Lead(part, None) for part in grown]
    order = partition.by_falling_map(shaping)
    regions.sort(key=lambda lead: order(lead.part.rows))
    arrays = {"importance": importance, "kernel_weights": weights[: len(selected)]}
    arrays["similarity"] = np.array([math.exp(-(radius**2))])
    return Shape(regions, selected, int(is_decision_point.sum()), arrays)


def _prospect(
    parts: list[Part], splitter: Splitter, shaping: Decisions, signs: Signs, config: RegionsConfig
) -> tuple[list[Lead], list[Part]]:
    """The leads, first by the patients' course and then by outcomes, and the parts that have none."""
    leads: list[Lead] = []
    nuisance, share = signs.nuisance, LEAD_SHARE * config.least_share
    for change, caution in ((signs.course_change, OF_COURSE), (shaping.survived - nuisance.survival, OF_OUTCOMES)):
        if change is not None:
            prospector = Prospector(splitter, shaping, nuisance, change, caution, signs.evidence_ratio, share)
            found = [lead for part in parts for lead in prospector.leads(part)]
            if caution is OF_COURSE:
                suspects = _suspects(found, parts)
                found = [
                    piece._replace(by_course=True) for lead in found for piece in prospector.narrowed(lead, suspects)
                ]
            ranked = sorted(found, key=lambda lead: -lead.worth)
            count = min(sum(lead.action is not None for lead in found), config.max_regions - len(leads))
            leads, parts = leads + ranked[:count], [lead.part for lead in ranked[count:]]
    return leads, parts


def _suspects(leads: list[Lead], roots: list[Part]) -> list[Condition]:
    """The conditions with one bound that mark off the worthiest lead."""
    best, given = max(leads, key=lambda lead: lead.worth), {test for root in roots for test in root.rule}
    return [test for test in best.part.rule if test not in given and (test.low is None) != (test.high is None)]


def _modifiers(shaping: Decisions, signs: Signs, selected: list[str]) -> list[str]:
    """Features that clinicians do not go by, but with which an action's effect seems to change."""
    others = [
        name
        for name, varies in zip(shaping.names, varying(shaping.features), strict=True)
        if varies and name not in selected
    ]
    if not others:
        return []
    change = shaping.survived - signs.nuisance.survival if signs.course_change is None else signs.course_change
    scores, points = signs.nuisance.surprise(shaping) * change[:, None], standardised(shaping.columns(others))
    scores -= scores.mean(axis=0)
    z = (np.abs(points.T @ scores) / np.sqrt((points**2).T @ scores**2 + 1e-300)).max(axis=1)
    return [others[n] for n in np.argsort(-z, kind="stable")[:MOST_MODIFIERS] if z[n] > MODIFIER_Z]
