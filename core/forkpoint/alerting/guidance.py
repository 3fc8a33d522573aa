"""What the bedside is told about a region, after the safeguards that apply to serving alone."""

import math
from typing import NamedTuple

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


def guide(model: RegionModel, number: int, *, from_records: bool, simulated_feed: bool, unfamiliar: bool) -> Guidance:
    """`from_records` says that the model is known to have been trained on real records."""
    if not 0 <= number <= len(model.regions):
        raise ForkpointError(f"there is no region {number}; the model has {len(model.regions)}")
    if number == 0:
        return Guidance(0, 0, (), "", None, "not in a decision region")
    region, flaw = model.regions[number - 1], "does not adjust for confounding" if model.atlas else None
    if region.advice is None:
        why_not = region.why_no_advice or ""
    elif not simulated_feed and (unfit := unfit_for_patients(model.spec, flaw, from_records=from_records)):
        why_not = unfit
    elif unfamiliar:
        why_not = "withheld: a value is outside the range seen in training"
    elif region.advice in WITHOUT_VASOPRESSOR and _may_have_vasopressor(model, region):
        why_not = STOPS_VASOPRESSOR
    elif region.advice == "none" and "map" in model.inputs and _admits(region, "map", -math.inf, VERY_LOW_MAP):
        why_not = TOO_LOW_FOR_NOTHING
    else:
        return Guidance(number, region.patients, region.practice, region.advice, region.advantage, "")
    return Guidance(number, region.patients, region.practice, "", None, why_not)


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
