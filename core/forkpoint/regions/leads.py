"""Where some action looks better than current practice. A lead is a rule and an action, yet to be tested.

A tree is grown on the patients who shape the rules. A cut is worth the survival that its leads would add, times the
chance that the other patients will confirm them. So it keeps a lead whole rather than cut it too fine to test.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from forkpoint.base.records import Flags, Floats
from forkpoint.features.conditions import Condition
from forkpoint.features.decisions import Decisions
from forkpoint.regions.advantage import LEAST_OVERLAP, LEAST_PATIENTS, evenness, is_judgeable
from forkpoint.regions.nuisance import Nuisance
from forkpoint.regions.splits import MOST_CONDITIONS, Part, Splitter

DEPTH = 3
LEAST_RISE = 1.1
SUSPECTED_CONTRAST = 0.67
"""In standard errors, for a cut that another lead suggests."""
BAR = 1.75
"""Roughly the number of standard errors that confirms a lead."""


class Caution(NamedTuple):
    least_z: float
    """How many standard errors an effect needs to be a lead."""
    doubt: float
    """How many are taken off it, since the best of many cuts flatters."""
    reach: float
    """How much more the test will see than a test of outcomes would, if the effect is as estimated."""
    least_contrast: float
    """How many standard errors the effects on two sides of a cut must differ by."""


OF_COURSE = Caution(3.0, 2.5, 3.0, 3.0)
OF_OUTCOMES = Caution(1.5, 1.0, 1.3, 3.2)


class Lead(NamedTuple):
    part: Part
    action: int | None
    """None where there is no lead."""
    worth: float = 0.0
    by_course: bool = False
    """Whether the course showed it, rather than outcomes."""


class Prospector:
    def __init__(
        self,
        splitter: Splitter,
        decisions: Decisions,
        nuisance: Nuisance,
        change: Floats,
        caution: Caution,
        evidence_ratio: float,
        least_share: float,
    ) -> None:
        """`change` is how survival turned out after each row, less what was expected.

        There will be `evidence_ratio` times as many patients to test on.
        """
        self._splitter, self._caution = splitter, caution
        self._evidence_ratio, self._least_share = evidence_ratio, least_share
        surprise, propensity, chance = nuisance.surprise(decisions), nuisance.propensity, nuisance.survival
        taken, weighted = surprise + propensity, surprise * evenness(propensity)
        score, outcome_noise = weighted * change[:, None], weighted**2 * (chance * (1 - chance))[:, None]
        moments = [score, score**2, weighted * surprise, outcome_noise, taken, 1 - taken, is_judgeable(propensity)]
        self._moments = np.stack(moments, axis=1, dtype=np.float32)  # (rows, moments, actions)

    def leads(self, part: Part, depth: int = 0) -> list[Lead]:
        """Parts that together make up this one."""
        moments = self._moments[part.rows]
        own = self._worth(moments.sum(axis=0, dtype=np.float64))
        if depth < DEPTH and len(part.rule) < MOST_CONDITIONS:
            halves = self._splitter.best_cut(part, moments, self._merit, LEAST_RISE * own.max() + 1e-9)
            if halves:
                return [lead for half in halves for lead in self.leads(half, depth + 1)]
        return [Lead(part, int(own.argmax()), float(own.max())) if own.max() > 0 else Lead(part, None)]

    def narrowed(self, lead: Lead, suspects: list[Condition]) -> list[Lead]:
        """A lead, cut by the condition of another lead if its effect seems to depend on that too.

        These are a few comparisons rather than hundreds, so less of a contrast will do.
        """
        best, found = SUSPECTED_CONTRAST, [lead]
        for suspect in suspects if lead.action is not None and len(lead.part.rule) < MOST_CONDITIONS else ():
            if halves := self._splitter.cut_at(lead.part, suspect):
                inside, outside = (self._moments[half.rows].sum(axis=0, dtype=np.float64) for half in halves)
                (one, one_noise), (other, other_noise) = _effect(inside), _effect(outside)
                contrast = float(((one - other) / np.sqrt(one_noise + other_noise + 1e-300))[lead.action])
                if contrast > best and self._is_option(inside)[lead.action]:
                    best, found = contrast, [lead._replace(part=halves[0]), *self.leads(halves[1], DEPTH)]
        return found

    def _merit(self, left: Floats, right: Floats) -> Floats:
        """A cut must clearly change the effect of a lead's action, or make that action an option."""
        (one, one_noise), (other, other_noise) = (_effect(side) for side in (left, right))
        differs = np.abs(one - other) > self._caution.least_contrast * np.sqrt(one_noise + other_noise)
        differs |= ~self._is_option(left + right)
        worths = self._worth(left), self._worth(right)
        telling = ((worths[0] + worths[1] > 0) & differs).any(axis=-1)
        return np.asarray(telling * (worths[0].max(axis=-1) + worths[1].max(axis=-1)))

    def _is_option(self, sums: Floats) -> Flags:
        taken, others, judgeable = np.moveaxis(sums, -2, 0)[-3:]
        rows = taken + others
        common = np.minimum(taken, others) >= np.maximum(LEAST_PATIENTS / 2, self._least_share * rows)
        return np.asarray(common & (judgeable >= LEAST_OVERLAP * rows))

    def _worth(self, sums: Floats) -> Floats:
        """Of advising each action, in patients' lives, from sums of the moments."""
        score, score_noise, contrast, outcome_noise, _, others, _ = np.moveaxis(sums, -2, 0)
        caution = self._caution
        with np.errstate(divide="ignore", invalid="ignore"):
            effect = (score - caution.doubt * np.sqrt(score_noise)) / contrast
            error = np.sqrt(outcome_noise / self._evidence_ratio) / contrast
            worth = effect * others * ndtr(caution.reach * effect / error - BAR)
            is_lead = score > caution.least_z * np.sqrt(score_noise)
        return np.where(is_lead & self._is_option(sums), worth, 0)


def _effect(sums: Floats) -> tuple[Floats, Floats]:
    """Of each action, and its variance."""
    score, score_noise, contrast = np.moveaxis(sums, -2, 0)[:3]
    contrast = np.maximum(contrast, 1e-9)
    return score / contrast, np.abs(score_noise) / contrast**2
