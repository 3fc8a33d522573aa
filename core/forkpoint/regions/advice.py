"""Advice where each recommendation must hold by itself."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import norm

from forkpoint.regions.advantage import Advantage
from forkpoint.regions.leads import Lead

UNPLANNED_SHARE = 0.1
"""Of the false advice rate, for all the comparisons that were no lead."""
COURSE_SHARE = 0.5
"""Of each comparison's rate, for the test of the patients' course."""
BORNE_OUT_Z = 1.28
"""A one-sided p-value of a tenth."""
RESAMPLES = 400


class Advice(NamedTuple):
    action: int
    basis: Literal["outcomes", "course", "whole policy", "value iteration"]
    resamples: float | None = None
    """The share of resamples in which it would be chosen."""


class Findings(NamedTuple):
    """In one region, by action."""

    outcomes: dict[int, Advantage]
    course: dict[int, Advantage]
    check: dict[int, Advantage]
    """The outcomes that must bear the course out."""


def choose_advice(
    leads: Sequence[Lead], findings: Sequence[Findings], false_advice_rate: float, random: np.random.Generator
) -> list[Advice | None]:
    """The rate is shared out beforehand, mostly to the leads by their worth (weighted Bonferroni)."""
    comparisons = sum(len(found.outcomes) for found in findings)
    worth = sum(lead.worth for lead, found in zip(leads, findings, strict=True) if lead.action in found.outcomes)
    unplanned = UNPLANNED_SHARE if worth else 1.0
    chosen: dict[int, Advice] = {}
    by_course: dict[int, int] = {}
    for number, (lead, found) in enumerate(zip(leads, findings, strict=True)):
        passed: list[tuple[float, int]] = []
        for action, outcome in found.outcomes.items():
            is_lead = action == lead.action
            rate = false_advice_rate * (unplanned / comparisons + is_lead * (1 - unplanned) * lead.worth / (worth or 1))
            course = found.course.get(action) if is_lead else None
            if outcome.z > norm.isf(rate * (1 - COURSE_SHARE * bool(course))):
                passed.append((outcome.z, action))
            if course and course.z > norm.isf(rate * COURSE_SHARE):
                by_course[number] = action
        if passed:
            chosen[number] = Advice(max(passed)[1], "outcomes")
    pairs = {number: (findings[number].course[a], findings[number].check[a]) for number, a in by_course.items()}
    if _is_borne_out(list(pairs.values())):
        chosen = {n: Advice(by_course[n], "course") for n, (_, outcome) in pairs.items() if outcome.z > 0} | chosen
    return [
        chosen[n]._replace(resamples=_share_chosen(found.outcomes, chosen[n].action, random)) if n in chosen else None
        for n, found in enumerate(findings)
    ]


def _is_borne_out(pairs: list[tuple[Advantage, Advantage]]) -> bool:
    """Whether outcomes, over all these regions, improve as the course says that they should."""
    expected = np.array([course.value / outcome.error for course, outcome in pairs])
    return bool(expected @ [outcome.z for _, outcome in pairs] > BORNE_OUT_Z * np.linalg.norm(expected))


def _share_chosen(advantages: dict[int, Advantage], action: int, random: np.random.Generator) -> float:
    """By outcomes, in resamples of the region's patients."""
    pulls = np.array([advantage.pulls for advantage in advantages.values()])
    extra = random.poisson(size=(RESAMPLES, pulls.shape[1])).astype(np.float32) - 1
    values = np.einsum("rp,ap->ra", extra, pulls) + [advantage.value for advantage in advantages.values()]
    return float(np.mean((values.argmax(axis=1) == list(advantages).index(action)) & (values.max(axis=1) > 0)))
