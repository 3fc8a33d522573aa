"""The default method: regions as rules, and one step of policy improvement wherever the evidence supports it."""

from collections.abc import Sequence

import numpy as np

from forkpoint.base.progress import Progress
from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.features.conditions import Condition
from forkpoint.features.decisions import Decisions
from forkpoint.regions.advantage import estimate_advantages
from forkpoint.regions.advice import Advice, Findings, choose_advice
from forkpoint.regions.assignment import rule_met
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.course import Course
from forkpoint.regions.description import (
    describe_region,
    familiar_ranges,
    mdp_arrays,
    model_inputs,
    reference_arrays,
    without_advice,
)
from forkpoint.regions.experience import shunning_columns, within_experience
from forkpoint.regions.leads import Lead
from forkpoint.regions.learned import Learned
from forkpoint.regions.mdp import estimate_mdp, plan
from forkpoint.regions.model import RegionModel
from forkpoint.regions.nuisance import Nuisance
from forkpoint.regions.ranking import can_be_compared
from forkpoint.regions.shaping import Signs, shape_regions
from forkpoint.regions.whole_policy import advise_whole_policy, levelled

LEAST_PATIENTS_TO_ADVISE = 300
SHAPING_SHARES = {True: 1 / 3, False: 0.4}
"""With and without a course to go by. Outcomes alone need more patients to show where to look."""
MOST_SHAPING_PATIENTS = 12_000
LEAD_STEPS = 2
QUIET_COURSE = 0.5
"""A course is of use if it has under this share of the outcome's variance."""


def learn_default(
    training: Decisions, nuisance: Nuisance, config: RegionsConfig, random: np.random.Generator, progress: Progress
) -> Learned:
    can_advise = training.patients >= LEAST_PATIENTS_TO_ADVISE and can_be_compared(training)
    by_region = config.evidence == "region"
    course = Course(training, nuisance, config.course_steps) if can_advise and config.course_steps else None
    early, late = _course_changes(course, nuisance, config.course_steps) if course and by_region else (None, None)

    share = SHAPING_SHARES[early is not None] if can_advise and by_region else 1
    shapes = training.patient_ranks(random) < min(share, MOST_SHAPING_PATIENTS / training.patients)
    signs = None
    if can_advise and by_region:
        signs = Signs(
            nuisance.take(shapes), None if early is None else early[shapes], float((~shapes).sum() / shapes.sum())
        )
    shape = shape_regions(training.take(shapes), signs, config, random, progress)
    rules = within_experience(shape.regions, training)
    region = rule_met(rules, training.names, training.features)

    progress(f"Weighing the evidence in {len(rules)} regions")
    # Patients whose outcomes shaped a rule cannot also be the evidence for it.
    witnesses = ~shapes if signs else np.full(len(training), can_advise)
    findings = [
        _findings(training, nuisance, late, region == number, witnesses, lead)
        for number, lead in enumerate(shape.regions)
    ]
    advice: Sequence[Advice | None] = [None] * len(rules)
    if by_region:
        advice = choose_advice(shape.regions, findings, config.false_advice_rate, random)
    elif can_advise and rules:
        change = _next_step_change(course, rules, region) if course else None
        advice = advise_whole_policy(training, nuisance, change, region, len(rules), config.false_advice_rate, random)

    progress("Planning in the MDP of regions")
    inside, taken = region >= 0, nuisance.propensity[np.arange(len(training)), training.action]
    mdp = estimate_mdp(training.take(inside), region[inside], len(rules), taken[inside])
    plans = plan(mdp, config.discount)
    regions = tuple(
        describe_region(number + 1, rule, training.take(region == number), findings[number], advice[number], plans)
        for number, rule in enumerate(rules)
    )
    shunning = shunning_columns(training, region, [it.action if it else -1 for it in advice])
    regions = tuple(without_advice(it, shunning[n]) if n in shunning else it for n, it in enumerate(regions))
    inputs = model_inputs(training, [condition.feature for rule in rules for condition in rule])
    model = RegionModel(
        actions=training.labels,
        inputs=inputs,
        spec=training.table.spec,
        regions=regions,
        familiar=familiar_ranges(training, inputs),
        evaluation=None,
    )
    counts = {"shaping_decisions": int(shapes.sum()), "decision_points": shape.decision_points}
    arrays = shape.arrays | mdp_arrays(mdp, plans) | reference_arrays(training, region, len(regions))
    return Learned.of(model, training, shape.selected, counts, arrays)


def _course_changes(course: Course, nuisance: Nuisance, steps: int) -> tuple[Floats | None, Floats | None]:
    """Over the few steps that show where to look, and as evidence over `steps`, halved until it is quiet enough."""
    decisions = course.decisions
    few = int(np.clip(np.median(decisions.steps_left) // 3, 1, min(LEAD_STEPS, steps)))
    quiet = QUIET_COURSE * (decisions.survived - nuisance.survival).var()
    if (early := course.after(few) - course.now).var() >= quiet:
        return None, None
    while steps > few:
        if (late := course.after(steps) - course.now).var() < quiet:
            return early, late
        steps //= 2
    return early, early


def _findings(
    training: Decisions, nuisance: Nuisance, course_change: Floats | None, inside: Flags, witnesses: Flags, lead: Lead
) -> Findings:
    rows = inside & witnesses
    targets = [training.survived[rows]] + ([] if course_change is None else [course_change[rows]])
    outcomes, *course = estimate_advantages(training.take(rows), nuisance.take(rows), targets)
    check = outcomes
    if lead.by_course and lead.action is not None:
        # The test of the course controls the error. Outcomes only check it, and need every patient that there is.
        check = (
            outcomes | estimate_advantages(training.take(inside), nuisance.take(inside), [training.survived[inside]])[0]
        )
    return Findings(outcomes, course[0] if course else {}, check)


def _next_step_change(course: Course, rules: list[tuple[Condition, ...]], region: Ints) -> Floats:
    """Regions refine the course, unless their rules would show it the record of treatment."""
    training, change = course.decisions, course.after(1) - course.now
    tested = sorted({condition.feature for rule in rules for condition in rule})
    if not tested or not set(tested).issubset(course.names):
        return change
    following, goes_on = np.full(len(training), -1), training.steps_left > 0
    later = training.table.matrix(tested, training.in_order(training.step[goes_on] + 1))
    following[goes_on] = rule_met(rules, tested, later)
    return levelled(change, region, following, len(rules))
