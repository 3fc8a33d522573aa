"""ReLiVE and ReLiVE-Q as scikit-learn style estimators over pandas."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from forkpoint.base.cells import as_labels
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats, Ints
from forkpoint.base.toml_files import validated
from forkpoint.features.table import DecisionTable
from forkpoint.relive.config import Goal, ReliveConfig, Summary
from forkpoint.relive.evaluation import evaluate
from forkpoint.relive.histories import coded
from forkpoint.relive.learners import fit_mean, has_nothing_to_find
from forkpoint.relive.q_models import Fit, Learner, Target
from forkpoint.relive.results import Evaluation
from forkpoint.relive.stages import Sample, Stage
from forkpoint.relive.training import Problem, evaluate_regime, learn_regime

Table: TypeAlias = DecisionTable | pd.DataFrame
FixedRegime: TypeAlias = Callable[[pd.DataFrame], ArrayLike | None] | str | int | None
FOLDS = 5
NAMED = ("preset", "features", "baseline", "decision_times", "horizon", "goal", "summary")


class ReLiVEQ(BaseEstimator):  # type: ignore[misc]
    """Learns a regime from a decision table. `settings` takes any other key of the config.

    `regressor` is any scikit-learn regressor to use for the Q-models. After `fit`, `regime_` is the regime.
    """

    def __init__(
        self,
        *,
        preset: Literal["paper"] | None = None,
        features: Sequence[str] | None = None,
        baseline: Sequence[str] | None = None,
        decision_times: Sequence[float] | None = None,
        horizon: float | None = None,
        goal: Goal = "residual_life",
        summary: Summary | None = None,
        regressor: Any = None,
        settings: Mapping[str, object] | None = None,
        random_state: int = 0,
    ) -> None:
        self.preset, self.features, self.baseline, self.decision_times = preset, features, baseline, decision_times
        self.horizon, self.goal, self.summary, self.regressor = horizon, goal, summary, regressor
        self.settings, self.random_state = settings, random_state

    def fit(self, table: Table) -> Self:
        self.config_ = _config(self)
        problem = Problem.of(_table(table), self.config_)
        self.regime_ = learn_regime(problem, self.config_, seed=self.random_state, learner=_learner(self.regressor))
        return self

    def predict(self, table: Table) -> "pd.Series[str]":
        """Each row's recommendation, which is missing between decisions and where the regime defers."""
        return self._answers(table)["recommendation"]

    def q_values(self, table: Table) -> pd.DataFrame:
        """A column for each arm."""
        return self._answers(table).filter(regex="^q_").set_axis(list(self.regime_.setting.actions), axis=1)

    def evaluate(self, table: Table | None = None) -> Evaluation:
        """On new patients, or else on those that `fit` held out."""
        check_is_fitted(self)
        if table is not None:
            learner = _learner(self.regressor)
            return evaluate_regime(self.regime_, _table(table), self.config_, seed=self.random_state, learner=learner)
        if self.regime_.findings.evaluation is None:
            raise ForkpointError("there were too few patients to hold any out; give a table to evaluate on")
        return self.regime_.findings.evaluation

    def _answers(self, table: Table) -> pd.DataFrame:
        check_is_fitted(self)
        return self.regime_.predict(table).set_axis((table if isinstance(table, pd.DataFrame) else table.frame).index)


class ReLiVE(BaseEstimator):  # type: ignore[misc]
    """The value of a fixed `regime`: None for observed care, an action's label, or a function.

    A function is asked once for each decision. It gets a row for each patient who faces it, with `subject_id`, `time`,
    `previous_action` and each feature's last value, and gives a label for each, or None for what was really done.
    After `fit` there are `value_`, `interval_`, `ess_`, and `gain_` over observed care. The rest is as in `ReLiVEQ`.
    """

    def __init__(
        self,
        regime: FixedRegime = None,
        *,
        preset: Literal["paper"] | None = None,
        features: Sequence[str] | None = None,
        baseline: Sequence[str] | None = None,
        decision_times: Sequence[float] | None = None,
        horizon: float | None = None,
        goal: Goal = "residual_life",
        summary: Summary | None = None,
        regressor: Any = None,
        settings: Mapping[str, object] | None = None,
        random_state: int = 0,
    ) -> None:
        self.preset, self.features, self.baseline, self.decision_times = preset, features, baseline, decision_times
        self.regime, self.horizon, self.goal, self.summary, self.regressor = regime, horizon, goal, summary, regressor
        self.settings, self.random_state = settings, random_state

    def fit(self, table: Table) -> Self:
        config, table, seed = _config(self), _table(table), self.random_state
        problem = Problem.of(table, config)
        stages = (sample := problem.sample(seed)).stages()
        regimes = {
            "learned": [self._choices(table, sample, number, stage) for number, stage in enumerate(stages)],
            "clinicians": [np.full(len(stage.stays), -1) for stage in stages],
        }
        fitter = problem.fitter(stages, config, seed, _learner(self.regressor))
        found = evaluate(fitter, problem.setting, problem.outcomes, regimes, config.bootstrap_draws, seed)
        own = found.policies["learned"]
        if own.estimate is None:
            raise ForkpointError(own.why_not)
        self.setting_, self.gain_ = problem.setting, found.gain
        self.value_, self.interval_, self.ess_ = own.estimate.value, own.estimate, own.ess
        return self

    def _choices(self, table: DecisionTable, sample: Sample, number: int, stage: Stage) -> Ints:
        setting, histories = sample.summariser.setting, sample.histories
        arms, stays = np.full(len(stage.stays), -1), stage.stays[facing := stage.action < setting.undecided]
        answer = None if self.regime == "observed" and "observed" not in setting.actions else self.regime
        if callable(answer):
            subjects = table.frame["subject_id"].to_numpy()[histories.row[histories.offsets[stays]]]
            earlier = histories.actions[stays, number - 1] if number else np.full(len(stays), -1)
            previous = np.array([*setting.actions, None])[earlier]
            rows = pd.DataFrame(
                {"subject_id": subjects, "time": setting.decision_times[number], "previous_action": previous}
            )
            latest = pd.DataFrame(sample.summariser.latest(histories, number, stays), columns=setting.covariates)
            answer = answer(pd.concat([rows, latest], axis=1))  # type: ignore[assignment]
            if isinstance(answer, pd.Series) and answer.index.sort_values().equals(rows.index):
                answer = answer.sort_index()
        if (labels := np.asarray(answer, object)).shape not in ((), stays.shape):
            raise ForkpointError(f"the regime gave {labels.size:,} actions for {len(stays):,} patients")
        given = pd.Series(np.broadcast_to(labels, len(stays))).infer_objects()
        if given.dtype == bool and set(setting.actions) == {"0", "1"}:
            given = given.astype(int)
        arms[facing] = coded(as_labels(given), setting, "the regime chose")
        return arms


def _config(estimator: ReLiVE | ReLiVEQ) -> ReliveConfig:
    named = {name: getattr(estimator, name) for name in NAMED}
    return validated(ReliveConfig, named | dict(estimator.settings or {}), type(estimator).__name__)


def _table(table: Table) -> DecisionTable:
    return DecisionTable.of(table) if isinstance(table, pd.DataFrame) else table


def _learner(regressor: Any) -> Learner | None:
    return None if regressor is None else partial(_fit_regressor, regressor)


def _fit_regressor(regressor: Any, features: Floats, target: Target, random: np.random.Generator) -> Fit:
    """One that has no out-of-bag predictions is cross-fitted, and one that takes no missing values gets medians."""
    if has_nothing_to_find(features, target):
        return fit_mean(features, target)
    model, seed = clone(regressor), int(random.integers(2**31))
    model.set_params(
        **{key: seed for key, set_to in model.get_params().items() if key.endswith("random_state") and set_to is None}
    )
    own = model
    if not get_tags(model).input_tags.allow_nan:
        model = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True, add_indicator=True), model)
    model.fit(features, target.outcome)
    if (unseen := getattr(own, "oob_prediction_", None)) is None:
        unseen = cross_val_predict(model, features, target.outcome, cv=KFold(FOLDS, shuffle=True, random_state=seed))
    return Fit(model, unseen, getattr(own, "feature_importances_", np.zeros(features.shape[1]))[: features.shape[1]])
