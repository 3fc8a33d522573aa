"""One replicate of the paper's testing procedure, and of its validation procedure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from forkpoint.base.errors import ForkpointError
from forkpoint.features.decisions import patient_ranks
from forkpoint.relive.config import ReliveConfig, Summary
from forkpoint.relive.evaluation import compared_regimes
from forkpoint.relive.fitting import Fitter
from forkpoint.relive.learners import learner_of
from forkpoint.relive.q_learning import learn_rules
from forkpoint.relive.rules import Rule
from forkpoint.relive.simulation import Model, Population
from forkpoint.relive.stages import Sample
from forkpoint.relive.summaries import Summariser
from forkpoint.relive.valuation import EmptyArmError, value_regime

FRESH_PATIENTS = 10_000


def half_split(
    samples: Mapping[Summary, Sample], config: ReliveConfig, model: Model | None, seed: int, number: int
) -> dict[str, Any]:
    """For each summary, learn a regime on half of the patients, and value it on the others and in any simulation."""
    random = np.random.default_rng([seed, number, 1])
    learning = patient_ranks(next(iter(samples.values())).outcomes.patient, random) < 0.5
    seed, fresh = int(random.integers(2**31)), Population(model, FRESH_PATIENTS, random) if model else None
    results: dict[str, Any] = {}
    with threadpool_limits(1):
        for summary, sample in samples.items():
            setting = sample.summariser.setting
            try:
                halves = [sample.stages(half) for half in (learning, ~learning)]
            except ForkpointError as error:
                raise ForkpointError(f"in a half of the patients, {error}") from None
            first, second = (Fitter(half, len(setting.actions), learner_of(config), seed) for half in halves)
            learned, testing = learn_rules(first, sample.summariser, config), dict[str, float | None]()
            for name, arms in compared_regimes(second.stages, setting, learned.rules).items():
                try:
                    testing[name] = value_regime(second, setting, arms, with_spread=False).value
                except EmptyArmError:
                    testing[name] = None
            results[summary] = {"testing": testing, "importance": learned.importance}
            if fresh:
                results[summary]["validation"] = _true_values(fresh, sample.summariser, learned.rules)
    return results


def _true_values(fresh: Population, summariser: Summariser, rules: list[Rule]) -> dict[str, float]:
    setting = summariser.setting
    learned = fresh.value(
        lambda histories, stage, stays: rules[stage](summariser(histories, stage, stays)).arm, setting.goal
    )
    static = {f"always:{label}": np.full_like(fresh.coins, arm) for arm, label in enumerate(setting.actions)}
    return {"learned": learned} | {
        name: fresh.value_of(arms, setting.goal) for name, arms in ({"clinicians": fresh.coins} | static).items()
    }
