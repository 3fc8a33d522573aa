"""What the report says of each region."""

from itertools import accumulate
from typing import NamedTuple

from forkpoint.alerting.guidance import needing_approval
from forkpoint.alerting.reviews import APPROVED, VETOED, Standing
from forkpoint.base.interval import Interval
from forkpoint.features.conditions import Condition
from forkpoint.pipelines.report import small_counts
from forkpoint.pipelines.report.region_figures import plans_in_words
from forkpoint.regions.model import BASES, LEAST_SHOWN, Region, RegionModel, naming, rule_in_words

GUIDELINE_LINES, LINE = 32, 42
"""What a printed page has room for, and the letters in a line of a rule."""


class ActionRow(NamedTuple):
    action: str
    patients: str
    share: float | None
    deaths: str
    advantage: str


class Card(NamedTuple):
    region: Region
    deaths: str
    rows: list[ActionRow]
    support: list[tuple[str, str]]
    review: str
    needs_approval: str

    @property
    def is_usable(self) -> bool:
        return self.region.advice is not None and self.review != VETOED and not self.needs_approval


def card(model: RegionModel, region: Region, standing: Standing) -> Card:
    patients, review = [it.patients for it in region.choices], standing.review(region.number)
    shares = small_counts.shares([it.decisions for it in region.choices], patients)
    deaths = [it.deaths or 0 for it in region.choices]
    blurred = small_counts.is_blurred(deaths)
    rows = [
        ActionRow(
            it.action,
            shown,
            share,
            small_counts.death_rate(
                round(it.deaths, -1) if blurred and it.deaths and it.deaths >= LEAST_SHOWN else it.deaths, it.patients
            ),
            points(it.advantage) if it.advantage else "too few to judge",
        )
        for it, shown, share in zip(region.choices, small_counts.parts(patients), shares, strict=True)
    ]
    support = (
        [("Cross-check under each reward (not served)", plans_in_words(region))]
        if region.plans and region.patients >= LEAST_SHOWN
        else []
    )
    if region.basis:
        course = f". The survival that their state then predicts changes by {effect(region, predicted=True)}" * (
            region.basis == "course"
        )
        support.append(("Evidence", BASES[region.basis] + course))
    if stability := region.stability:
        best = (
            [] if stability.resamples is None else [f"best in {stability.resamples:.0%} of resamples of the patients"]
        )
        support.append(("Stability", "; ".join([*best, f"{stability.rewards:.0%} of rewards and discounts agree"])))
    if burden := model.burden:
        rare = burden.alerts[region.number - 1] < LEAST_SHOWN
        support.append(
            (
                "Expected alerts",
                "too few to count" if rare else f"{burden.rate(region.number):,.0f} in 100 patient-days",
            )
        )
    reserved = "" if review == APPROVED else needing_approval(model, region).removeprefix("withheld: ")
    return Card(
        region,
        small_counts.death_rate(round(region.death_rate * region.patients), region.patients),
        rows,
        support,
        review,
        reserved,
    )


def guideline(cards: list[Card]) -> list[Card]:
    """As many of the regions with usable advice as fit a page, the largest first."""
    usable = sorted((it for it in cards if it.is_usable), key=lambda it: -it.region.patients)
    lines = accumulate(1.4 + max(len(it.region.words) // LINE, len(it.region.advice or "") // 12) for it in usable)
    return sorted(
        (it for it, total in zip(usable, lines, strict=True) if total <= GUIDELINE_LINES),
        key=lambda it: it.region.number,
    )


def scope_in_words(model: RegionModel) -> str:
    scope = [requirement.condition for requirement in model.spec.scope] if model.spec else []
    merged: dict[str, Condition] = {}
    for condition in scope:
        merged[condition.feature] = merged.get(condition.feature, condition).narrowed(condition)
    return rule_in_words(tuple(merged.values()), model.spec)


def effect(region: Region, *, predicted: bool = False) -> str:
    """Of the advice on survival, or on the survival that the patient's later state predicts."""
    [choice] = (it for it in region.choices if it.action == region.advice)
    change = choice.course if predicted else choice.advantage
    return points(change) if change else "not estimated"


def familiar_in_words(model: RegionModel, cards: list[Card]) -> str:
    """The ranges of what these cards' rules test, without bounds that no patient could pass."""
    tested, ranges = {it.feature for card in cards for it in card.region.rule}, []
    for it in model.familiar:
        if it.feature in tested and not naming(model.spec, it.feature)[2]:
            is_amount = (
                model.spec and it.feature in model.spec.names and model.spec.feature(it.feature).measure != "response"
            )
            ranges.append(
                Condition(feature=it.feature, low=None if is_amount and it.bounds[0] <= 0 else it.low, high=it.high)
            )
    return rule_in_words(tuple(ranges), model.spec) if ranges else ""


def points(change: Interval) -> str:
    return f"{100 * change.value:+.1f} ({100 * change.low:+.1f} to {100 * change.high:+.1f})"
