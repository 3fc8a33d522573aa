"""What a model says about its training patients. All of it is aggregate."""

import math

import numpy as np

from forkpoint.base.records import Floats, Ints
from forkpoint.features.conditions import Condition
from forkpoint.features.spec import FeatureSpec
from forkpoint.regions.advantage import Advantage
from forkpoint.regions.decisions import Decisions, distinct, run_starts
from forkpoint.regions.model import Choice, Region, rule_in_words

FAMILIAR_MARGIN = 0.1
DECILES = np.linspace(0.1, 0.9, 9)


def describe_region(
    number: int,
    rule: tuple[Condition, ...],
    spec: FeatureSpec | None,
    rows: Decisions,
    advantages: dict[int, Advantage],
    advice: int | None,
    plans: dict[str, str],
) -> Region:
    choices = tuple(
        Choice(
            action=label,
            decisions=int((taken := rows.action == action).sum()),
            patients=distinct(rows.patient[taken]),
            share=float(taken.mean()),
            advantage=advantages[action].interval if action in advantages else None,
        )
        for action, label in enumerate(rows.labels)
    )
    doubt = "no evidence that any action beats current practice" if advantages else "too little data to compare actions"
    return Region(
        number=number,
        rule=rule,
        words=rule_in_words(rule, spec),
        decisions=len(rows),
        patients=rows.patients,
        death_rate=1 - float(rows.survived[run_starts(rows.stay)].mean()),
        choices=choices,
        advice=None if advice is None else rows.labels[advice],
        why_no_advice=doubt if advice is None else None,
        plans=plans,
    )


def familiar_ranges(training: Decisions, inputs: tuple[str, ...]) -> tuple[Condition, ...]:
    """Each input's range, widened by a tenth and rounded outwards so that it shows no patient's value.

    What a missing value means is for the rules to say.
    """
    ranges = []
    for name in inputs:
        if name in training.names and not np.isnan(values := training.column(name)).all():
            low, high = float(np.nanmin(values)), float(np.nanmax(values))
            margin = FAMILIAR_MARGIN * (high - low or abs(high) or 1)
            decimals = -math.floor(math.log10(margin))
            low, high = round(low - margin, decimals), round(high + margin, decimals)
            ranges.append(Condition(feature=name, low=low, high=high, missing=True))
    return tuple(ranges)


def reference_arrays(training: Decisions, region: Ints, regions: int) -> dict[str, Floats]:
    """The distribution that live data can be compared with."""
    missing = np.isnan(training.features).mean(axis=0)
    deciles = np.full((len(training.names), len(DECILES)), np.nan)
    deciles[missing < 1] = np.nanquantile(training.features[:, missing < 1], DECILES, axis=0).T
    return {
        "reference_deciles": deciles,
        "reference_missing": missing,
        "reference_occupancy": np.bincount(region + 1, minlength=regions + 1) / len(training),
        "reference_actions": np.bincount(training.action, minlength=len(training.labels)) / len(training),
    }
