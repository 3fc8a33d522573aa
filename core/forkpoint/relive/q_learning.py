"""ReLiVE-Q: backwards from the last decision, fit a Q-model for each arm, and carry the best arm's value back."""

from typing import NamedTuple

import numpy as np

from forkpoint.base.progress import Progress, silent
from forkpoint.relive.config import ReliveConfig
from forkpoint.relive.fitting import Fitter
from forkpoint.relive.q_models import Predictor
from forkpoint.relive.results import StageSummary
from forkpoint.relive.rules import Rule, best_arms, bounded, familiar_ranges
from forkpoint.relive.summaries import Summariser


class Learned(NamedTuple):
    rules: list[Rule]
    stages: list[StageSummary]
    importance: dict[str, float]
    """Each covariate's share in the Q-models, the largest first."""


def learn_rules(fitter: Fitter, summariser: Summariser, config: ReliveConfig, progress: Progress = silent) -> Learned:
    setting, arms = summariser.setting, fitter.arms
    later, rules, summaries, importance = np.zeros(0), list[Rule](), list[StageSummary](), dict[str, float]()
    for number, stage in reversed(list(enumerate(fitter.stages))):
        progress(f"Fitting the decision at {setting.decision_times[number]:g}, with {len(stage.stays):,} at risk")
        outcome, counts = stage.pseudo_outcome(later), np.bincount(stage.action, minlength=arms + 1)
        decided, is_open = stage.action < arms, counts[:arms] >= config.least_patients
        q_values, models = np.full((len(outcome), arms + 1), np.nan), list[Predictor | None]([None] * arms)
        for action in np.flatnonzero(counts).tolist():
            fit = fitter.q_model(number, action, outcome, with_deaths=True)
            wanted = decided if action < arms and is_open[action] else stage.action == action
            q_values[wanted, action] = fitter.q_values(number, action, fit, wanted)
            if wanted is decided:
                models[action] = fit.model
                for column, share in zip(summariser.columns(number), fit.importance, strict=True):
                    importance[column.covariate] = importance.get(column.covariate, 0) + counts[action] * share

        rule, chances = Rule(tuple(models)), None
        if not setting.published and is_open.sum() >= 2:
            propensities, chances = fitter.support(number)
            familiar, boundaries = familiar_ranges(stage.features[decided]), tuple(fitter.boundaries(number))
            rule = Rule(tuple(models), tuple(propensities), config.least_propensity, familiar, boundaries)
            chances = bounded(chances, boundaries, stage.features)
        best = best_arms(np.where(is_open, q_values[:, :arms], np.nan), chances, config.least_propensity)
        later = q_values[np.arange(len(outcome)), np.where(best < 0, stage.action, best)]
        advised = np.bincount(best[best >= 0], minlength=arms).tolist()
        rules.insert(0, rule)
        summaries.insert(0, StageSummary(at_risk=len(outcome), given=counts[:arms].tolist(), advised=advised))
    total = sum(importance.values()) or 1
    return Learned(
        rules, summaries, {name: importance[name] / total for name in sorted(importance, key=lambda n: -importance[n])}
    )
