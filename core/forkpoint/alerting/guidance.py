"""What the bedside is told about a region, after the safeguards that apply to serving alone."""

import math
from typing import NamedTuple

from forkpoint.alerting.reviews import APPROVED, Standing
from forkpoint.base.errors import ForkpointError
from forkpoint.base.interval import Interval
from forkpoint.features.conditions import ANY, PRESSOR_FEATURES
from forkpoint.features.spec import FeatureSpec
from forkpoint.regions.model import Practice, Region, RegionModel

VERY_LOW_MAP = 55
WITHOUT_VASOPRESSOR = ("none", "fluids")
STOPS_VASOPRESSOR = "withheld: it could stop a running vasopressor, which needs a clinician's approval"
TOO_LOW_FOR_NOTHING = f"withheld: giving nothing where the MAP can be under {VERY_LOW_MAP} needs a clinician's approval"


class Guidance(NamedTuple):
    region: int
    patients: int
    choices: tuple[Practice, ...]
    advice: str
    """Empty if there is none."""
    advantage: Interval | None
    why_no_advice: str
    review: str
    review_revision: int
    simulated_patients: bool = False
    """Whether the patients and choices are a simulator's."""


def guide(model: RegionModel, number: int, standing: Standing, unfit: str | None, *, unfamiliar: bool) -> Guidance:
    """`unfit` says why the model may not advise on these patients, if it may not."""
    if not 0 <= number <= len(model.regions):
        raise ForkpointError(f"there is no region {number}; the model has {len(model.regions)}")
    reviewed = standing.review(number), standing.revision
    if number == 0:
        return Guidance(0, 0, (), "", None, "not in a decision region", *reviewed)
    region = model.regions[number - 1]
    why_not = (
        (region.advice is None and (region.why_no_advice or "there is none"))
        or standing.objection(number)
        or (not standing.for_patients and unfit)
        or (unfamiliar and "withheld: a value is outside the range seen in training")
        or (standing.review(number) != APPROVED and needing_approval(model, region))
    )
    if why_not or region.advice is None:
        return Guidance(number, region.patients, region.practice, "", None, why_not or "", *reviewed)
    return Guidance(number, region.patients, region.practice, region.advice, region.advantage, "", *reviewed)


def needing_approval(model: RegionModel, region: Region) -> str:
    """Why a region's advice is served only once a clinician has approved it, if it is."""
    if region.advice in WITHOUT_VASOPRESSOR and _may_have_vasopressor(model, region):
        return STOPS_VASOPRESSOR
    if region.advice == "none" and "map" in model.inputs and _admits(region, "map", -math.inf, VERY_LOW_MAP):
        return TOO_LOW_FOR_NOTHING
    return ""


def unfit_for_patients(spec: FeatureSpec | None, published_flaw: str | None, *, from_records: bool) -> str | None:
    """Why a model's advice is only for simulated feeds, if it is."""
    if not from_records:
        return "withheld: the model is not known to have been trained on real records"
    if published_flaw:
        return f"withheld: the method as published {published_flaw}"
    if spec and spec.study.looks_ahead:
        return "withheld: the model's patients were chosen by what happened to them later"
    return None


def _may_have_vasopressor(model: RegionModel, region: Region) -> bool:
    return "vasopressors" in model.actions and all(_admits(region, name, ANY, math.inf) for name in PRESSOR_FEATURES)


def _admits(region: Region, feature: str, low: float, high: float) -> bool:
    return all(condition.admits(low, high) for condition in region.rule if condition.feature == feature)
