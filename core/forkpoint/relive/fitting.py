"""A sample's Q-models and propensities. What several regimes need is fitted once."""

from functools import partial

import numpy as np

from forkpoint.base.records import Flags, Floats
from forkpoint.relive.learners import fit_blend, fit_support
from forkpoint.relive.q_models import Fit, Learner, Predictor, Target, chances_of
from forkpoint.relive.stages import Stage
from forkpoint.relive.support import fit_boundary


class Fitter:
    def __init__(self, stages: list[Stage], arms: int, learner: Learner, seed: int, threads: int = 1) -> None:
        self.stages, self.arms, self._learner, self._seed, self._threads = stages, arms, learner, seed, threads
        self._fits: dict[tuple[int, int, bytes], Fit] = {}
        self._propensities: dict[int, Floats] = {}
        self._boundaries: dict[int, list[Predictor]] = {}

    def q_model(self, number: int, action: int, outcome: Floats, *, with_deaths: bool = False) -> Fit:
        """Of a stage's pseudo-outcome, among those who had this action."""
        stage = self.stages[number]
        had = stage.action == action
        if (key := (number, action, outcome[had].tobytes())) not in self._fits:
            target = Target(outcome[had], stage.most, *(it[had] for it in (stage.followed, stage.died) if with_deaths))
            self._fits[key] = self._learner(stage.features[had], target, self._random(number, action))
        return self._fits[key]

    def q_values(self, number: int, action: int, fit: Fit, wanted: Flags) -> Floats:
        """For the wanted rows. A patient's value at the arm received comes from a model that did not see them."""
        stage = self.stages[number]
        had, values = stage.action == action, np.empty(len(wanted))
        values[had] = fit.unseen
        if (others := wanted & ~had).any():
            values[others] = fit.model.predict(stage.features[others])
        return values[wanted]

    def propensities(self, number: int) -> Floats:
        """(rows, arms): each one's chance, among those who faced a decision."""
        if number not in self._propensities:
            self._propensities[number] = self._choices(number, partial(fit_blend, threads=self._threads))[1]
        return self._propensities[number]

    def support(self, number: int) -> tuple[list[Predictor], Floats]:
        """The same by a forest alone, which reaches 0 where an arm is never given, and each later arm's model."""
        return self._choices(number, partial(fit_support, threads=self._threads))

    def boundaries(self, number: int) -> list[Predictor]:
        """For each arm, a logistic model of its being given."""
        if number not in self._boundaries:
            stage = self.stages[number]
            features, action = stage.features[decided := stage.action < self.arms], stage.action[decided]
            self._boundaries[number] = [fit_boundary(features, action == arm) for arm in range(self.arms)]
        return self._boundaries[number]

    def _choices(self, number: int, learner: Learner) -> tuple[list[Predictor], Floats]:
        stage = self.stages[number]
        decided, models, chances = stage.action < self.arms, [], np.zeros((len(stage.action), self.arms - 1))
        for arm in range(1, self.arms):
            target, random = Target(1.0 * (stage.action[decided] == arm), 1), self._random(number, self.arms + arm)
            model, chances[decided, arm - 1], _ = learner(stage.features[decided], target, random)
            models.append(model)
        return models, chances_of(chances)

    def _random(self, number: int, model: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, number, model])
