"""What a model says about its training patients. All of it is aggregate."""

import math

import numpy as np

from forkpoint.base.records import Floats, Ints
from forkpoint.features.conditions import Condition
from forkpoint.features.decisions import Decisions, distinct, run_starts
from forkpoint.regions.advice import Advice, Findings
from forkpoint.regions.mdp import RegionMdp
from forkpoint.regions.model import LEAST_SHOWN, Choice, Region, Stability, rule_in_words

MOST_REFERENCE_ROWS = 50_000
MOST_PORTRAIT_ROWS = 200_000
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
            deaths=distinct(rows.patient[taken & (rows.survived == 0)]),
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


def portrait_arrays(training: Decisions, region: Ints, regions: int) -> dict[str, Floats]:
    """Each feature's mean in each region, and its mean change by the stay's next row after each action there.

    A mean over fewer than 10 patients is left out.
    """
    rows = np.flatnonzero(region >= 0)
    rows, actions = rows[:: len(rows) // MOST_PORTRAIT_ROWS + 1], len(training.labels)
    values, patient = training.features[rows], training.patient[rows]
    arrays = {"region_means": _means(values, region[rows], patient, regions)}
    if regions * actions * len(training.names) <= MOST_TRANSITIONS:
        on = training.steps_left[rows] > 0
        change = training.table.matrix(training.names, training.in_order(training.step[rows[on]] + 1)) - values[on]
        cell = (region * actions + training.action)[rows[on]]
        arrays["region_changes"] = _means(change, cell, patient[on], regions * actions).reshape(
            regions, actions, len(training.names)
        )
    return arrays


def _means(values: Floats, group: Ints, patient: Ints, groups: int) -> Floats:
    means, order = np.full((groups, values.shape[1]), np.nan), np.argsort(group, kind="stable")
    for rows in np.split(order, run_starts(group[order])[1:]) if len(order) else ():
        measured = ~np.isnan(own := values[rows])
        enough = np.logical_or.reduceat(measured, run_starts(patient[rows])).sum(axis=0) >= LEAST_SHOWN
        means[group[rows[0]], enough] = np.where(measured, own, 0).sum(axis=0)[enough] / measured.sum(axis=0)[enough]
    return means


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
    """What a report shows, and the distribution that live data can be compared with."""
    sample = training.features[:: len(training) // MOST_REFERENCE_ROWS + 1]
    missing = np.isnan(sample).mean(axis=0)
    deciles = np.full((len(training.names), len(DECILES)), np.nan)
    deciles[missing < 1] = np.nanquantile(sample[:, missing < 1], DECILES, axis=0).T
    return portrait_arrays(training, region, regions) | {
        "reference_deciles": deciles,
        "reference_missing": missing,
        "reference_occupancy": np.bincount(region + 1, minlength=regions + 1) / len(training),
        "reference_actions": np.bincount(training.action, minlength=len(training.labels)) / len(training),
    }
