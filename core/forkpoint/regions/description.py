"""What a model says about its training patients. All of it is aggregate."""

import math

import numpy as np

from forkpoint.base.records import Floats, Ints
from forkpoint.features.conditions import Condition
from forkpoint.features.decisions import Decisions, distinct, run_starts
from forkpoint.regions.advice import Advice, Findings
from forkpoint.regions.mdp import RegionMdp
from forkpoint.regions.model import Choice, Region, Stability, rule_in_words

MOST_REFERENCE_ROWS = 50_000
FAMILIAR_MARGIN = 0.1
MOST_TRANSITIONS = 1_000_000
DECILES = np.linspace(0.1, 0.9, 9)


def describe_region(
    number: int,
    rule: tuple[Condition, ...],
    rows: Decisions,
    findings: Findings,
    advice: Advice | None,
    plans: dict[str, Floats],
) -> Region:
    """`plans` has every region's Q-values."""
    choices = tuple(
        Choice(
            action=label,
            decisions=int((taken := rows.action == action).sum()),
            patients=distinct(rows.patient[taken]),
            share=float(taken.mean()),
            advantage=findings.outcomes[action].interval if action in findings.outcomes else None,
            course=findings.course[action].interval if action in findings.course else None,
        )
        for action, label in enumerate(rows.labels)
    )
    planned = {name: int(q[number - 1].argmax()) for name, q in plans.items()}
    agreeing = advice and float(np.mean([action == advice.action for action in planned.values()]))
    doubt = (
        "no evidence that any action beats current practice"
        if findings.outcomes
        else "too little data to compare actions"
    )
    return Region(
        number=number,
        rule=rule,
        words=rule_in_words(rule, rows.table.spec),
        decisions=len(rows),
        patients=rows.patients,
        death_rate=1 - float(rows.survived[run_starts(rows.stay)].mean()),
        choices=choices,
        advice=rows.labels[advice.action] if advice else None,
        why_no_advice=None if advice else doubt,
        plans={name: rows.labels[action] for name, action in planned.items()},
        basis=advice.basis if advice else None,
        stability=Stability(resamples=advice.resamples, rewards=agreeing or 0) if advice else None,
    )


def without_advice(region: Region, column: str) -> Region:
    why_not = (
        f"clinicians all but never chose the best action for some values of {column}, which may rule it out; "
        "give that as a yes-or-no column, and a rule can leave those patients out"
    )
    return region.model_copy(update={"advice": None, "why_no_advice": why_not, "basis": None, "stability": None})


def mdp_arrays(mdp: RegionMdp, plans: dict[str, Floats]) -> dict[str, Floats]:
    """With hundreds of regions, transitions would be most of the bundle and too sparse to read."""
    arrays = {"behaviour": mdp.behaviour} | {f"q_{name}": plans[name] for name in mdp.rewards}
    return arrays | ({"transitions": mdp.transitions} if mdp.transitions.size <= MOST_TRANSITIONS else {})


def model_inputs(training: Decisions, tested: list[str]) -> tuple[str, ...]:
    """What the regions and the scope test, and the MAP if there is one, since serving's safeguards go by it."""
    scope = [requirement.condition.feature for requirement in training.table.scope]
    return tuple(dict.fromkeys(tested + scope + ["map"] * ("map" in training.names))) or training.names[:1]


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
    sample = training.features[:: len(training) // MOST_REFERENCE_ROWS + 1]
    missing = np.isnan(sample).mean(axis=0)
    deciles = np.full((len(training.names), len(DECILES)), np.nan)
    deciles[missing < 1] = np.nanquantile(sample[:, missing < 1], DECILES, axis=0).T
    return {
        "reference_deciles": deciles,
        "reference_missing": missing,
        "reference_occupancy": np.bincount(region + 1, minlength=regions + 1) / len(training),
        "reference_actions": np.bincount(training.action, minlength=len(training.labels)) / len(training),
    }
