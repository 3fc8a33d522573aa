"""The whole method, from a decision table to a model."""

import math
import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from forkpoint.base.progress import Progress, silent
from forkpoint.base.records import Flags, Floats
from forkpoint.features.conditions import Condition
from forkpoint.features.table import DecisionTable
from forkpoint.regions.advantage import choose_advice, estimate_advantages
from forkpoint.regions.assignment import Assigner, rule_met
from forkpoint.regions.bootstrap import Mapper
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.decision_points import find_decision_points, neighbour_radius
from forkpoint.regions.decisions import Decisions
from forkpoint.regions.description import describe_region, familiar_ranges, reference_arrays
from forkpoint.regions.evaluation import evaluate
from forkpoint.regions.kernel import learn_kernel
from forkpoint.regions.mdp import estimate_mdp, value_iteration
from forkpoint.regions.model import RegionModel
from forkpoint.regions.nuisance import cross_fit
from forkpoint.regions.partition import grow_rules
from forkpoint.regions.ranking import rank_features, select_features, standardised
from forkpoint.regions.screening import screened_decisions

ALWAYS_SELECTED = ["map", "lactate"]
LEAST_PATIENTS_TO_HOLD_OUT = 20
LEAST_PATIENTS_TO_ADVISE = 300
SHAPING_SHARE = 1 / 3
MOST_SHAPING_PATIENTS = 6000


@dataclass(frozen=True)
class Learned:
    model: RegionModel
    candidates: tuple[str, ...]
    """Every feature that was learned from."""
    adjusted_text: tuple[str, ...]
    """The text columns that were adjusted for too."""
    selected: tuple[str, ...]
    """Those in the kernel, which rules may use."""
    counts: dict[str, int]
    arrays: dict[str, Floats]
    """For inspection and for drift: importances, kernel weights, the MDP, and the training distribution."""


@dataclass(frozen=True)
class _Shape:
    rules: list[tuple[Condition, ...]]
    selected: list[str]
    decision_points: int
    arrays: dict[str, Floats]


def learn_regions(
    table: DecisionTable | pd.DataFrame,
    config: RegionsConfig | None = None,
    *,
    seed: int = 0,
    mapper: Mapper = map,
    progress: Progress = silent,
) -> Learned:
    """Learn regions and advice. `mapper` runs the bootstrap's tasks, and changes no number."""
    table = DecisionTable.of(table) if isinstance(table, pd.DataFrame) else table
    config = config or RegionsConfig()
    return learn_from(screened_decisions(table, config.features), config, seed, mapper, progress)


def learn_from(decisions: Decisions, config: RegionsConfig, seed: int, mapper: Mapper, progress: Progress) -> Learned:
    table, random = decisions.table, np.random.default_rng(seed)
    training, held_out = _hold_out(decisions, config.held_out_share, random)
    shapes_rules = _shaping_rows(training, random)

    shape = _shape(training.take(shapes_rules), config, random, progress)
    region = rule_met(shape.rules, training.names, training.features)

    progress("Adjusting for confounding")
    with threadpool_limits(os.cpu_count()):
        nuisance = cross_fit(training, held_out, random)
    evidence = [(region == number) & ~shapes_rules for number in range(len(shape.rules))]
    advantages = [estimate_advantages(training.take(r), nuisance.propensity[r], nuisance.survival[r]) for r in evidence]
    advice = choose_advice(advantages, config.false_advice_rate)

    progress("Planning in the MDP of regions")
    inside = region >= 0
    taken = nuisance.propensity[np.arange(len(training)), training.action]
    mdp = estimate_mdp(training.take(inside), region[inside], len(shape.rules), taken[inside])
    q_values = {name: value_iteration(mdp, reward, config.discount) for name, reward in mdp.rewards.items()}

    regions = tuple(
        describe_region(
            number + 1,
            rule,
            table.spec,
            training.take(region == number),
            advantages[number],
            advice[number],
            {name: training.labels[q[number].argmax()] for name, q in q_values.items()},
        )
        for number, rule in enumerate(shape.rules)
    )
    inputs = _inputs(training, shape)
    model = RegionModel(
        actions=training.labels,
        inputs=inputs,
        spec=table.spec,
        regions=regions,
        familiar=familiar_ranges(training, inputs),
        evaluation=None,
    )
    if len(held_out):
        progress(f"Evaluating on {held_out.patients:,} held-out patients")
        assigner = Assigner(model)
        advised = assigner.advised(assigner.assign(table.matrix(inputs, held_out.row)))
        evaluation = evaluate(held_out, advised, nuisance.held_out_propensity, config.bootstrap_draws, seed, mapper)
        model = model.model_copy(update={"evaluation": evaluation})

    counts = {
        "training_patients": training.patients,
        "training_decisions": len(training),
        "shaping_decisions": int(shapes_rules.sum()),
        "decision_points": shape.decision_points,
    }
    arrays = {**shape.arrays, "behaviour": mdp.behaviour, "transitions": mdp.transitions}
    arrays |= {f"q_{name}": q for name, q in q_values.items()} | reference_arrays(training, region, len(regions))
    return Learned(
        model, training.names, tuple(dict.fromkeys(training.level_columns)), tuple(shape.selected), counts, arrays
    )


def _hold_out(decisions: Decisions, share: float, random: np.random.Generator) -> tuple[Decisions, Decisions]:
    held = decisions.patient_ranks(random) < (share if decisions.patients >= LEAST_PATIENTS_TO_HOLD_OUT else 0)
    return decisions.take(~held), decisions.take(held)


def _shaping_rows(training: Decisions, random: np.random.Generator) -> Flags:
    """The rows that shape the rules. Evidence for advice comes from the other patients, if enough can be spared."""
    if training.patients < LEAST_PATIENTS_TO_ADVISE:
        return np.ones(len(training), bool)
    return training.patient_ranks(random) < min(SHAPING_SHARE, MOST_SHAPING_PATIENTS / training.patients)


def _shape(shaping: Decisions, config: RegionsConfig, random: np.random.Generator, progress: Progress) -> _Shape:
    seed = int(random.integers(2**31))
    progress(f"Ranking {len(shaping.names)} features")
    importance = rank_features(shaping, seed)
    selected = select_features(shaping, importance, config.top_features, ALWAYS_SELECTED)

    progress(f"Learning the kernel on {len(selected)} features")
    points = standardised(shaping.columns(selected)) if selected else np.zeros((len(shaping), 1))
    weights = learn_kernel(points, shaping.action, seed)
    points = points * weights

    progress(f"Counting neighbours among {len(shaping):,} decisions")
    radius = neighbour_radius(points, shaping, config, random)
    is_decision_point = find_decision_points(points, shaping, radius, config)

    progress("Growing rules")
    scope = shaping.table.scope
    given = [r.condition for r in scope if r.otherwise is None and r.condition.feature in shaping.names]
    rules = grow_rules(shaping, selected, is_decision_point, given, config)
    arrays = {
        "importance": importance,
        "kernel_weights": weights[: len(selected)],
        "similarity": np.array([math.exp(-(radius**2))]),
    }
    return _Shape(rules, selected, int(is_decision_point.sum()), arrays)


def _inputs(training: Decisions, shape: _Shape) -> tuple[str, ...]:
    """What the rules and the scope test, and the MAP if there is one, since serving's safeguards go by it."""
    tested = [condition.feature for rule in shape.rules for condition in rule]
    tested += [requirement.condition.feature for requirement in training.table.scope]
    tested += ["map"] * ("map" in training.names)
    return tuple(dict.fromkeys(tested)) or training.names[:1]
