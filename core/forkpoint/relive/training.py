"""From a decision table to an evaluated regime."""

from typing import NamedTuple, Self

import numpy as np
from threadpoolctl import threadpool_limits

from forkpoint.base.bootstrap import Mapper
from forkpoint.base.errors import ForkpointError
from forkpoint.base.progress import Progress, silent
from forkpoint.base.records import Flags, Ints
from forkpoint.base.threads import THREADS
from forkpoint.features.decisions import Decisions, patient_ranks
from forkpoint.features.screening import screened_decisions
from forkpoint.features.table import DecisionTable
from forkpoint.relive.censoring import Censoring
from forkpoint.relive.config import ReliveConfig
from forkpoint.relive.evaluation import RIVAL, compared_regimes, evaluate
from forkpoint.relive.fitting import Fitter
from forkpoint.relive.framing import settle
from forkpoint.relive.histories import Histories, Outcomes
from forkpoint.relive.learners import learner_of
from forkpoint.relive.q_learning import learn_rules
from forkpoint.relive.q_models import Learner
from forkpoint.relive.regime import Regime
from forkpoint.relive.results import Evaluation, Findings
from forkpoint.relive.setting import Setting
from forkpoint.relive.stages import Sample, Stage, at_risk
from forkpoint.relive.summaries import Summariser

LEAST_PATIENTS_TO_HOLD_OUT = 40


class Problem(NamedTuple):
    """A table, checked for ReLiVE."""

    setting: Setting
    histories: Histories
    outcomes: Outcomes
    censoring: Censoring

    @classmethod
    def of(cls, table: DecisionTable, config: ReliveConfig, setting: Setting | None = None) -> Self:
        """With a `setting`, it is a learned regime's, and the table has new patients."""
        decisions = Decisions.of(table, None) if setting else screened_decisions(table, config.features)
        outcomes = Outcomes.of(table)
        censoring = Censoring(outcomes.followup, outcomes.died)
        setting = setting or settle(decisions, config, censoring)
        censoring.require_followed(setting.horizon)
        if not outcomes.died[
            (outcomes.followup > setting.decision_times[0]) & (outcomes.followup < setting.horizon)
        ].any():
            raise ForkpointError(
                f"there are no deaths before the horizon {setting.horizon:g}, so no regime can differ from another"
            )
        return cls(setting, Histories.of(table, setting), outcomes, censoring)

    def sample(self, seed: int, fitted_on: Flags | None = None, progress: Progress = silent) -> Sample:
        """Any autoencoders are trained on these stays, or else on all."""
        encoders = None
        if self.setting.summary == "context":
            from forkpoint.relive.autoencoders import fit_encoders  # Nothing else here needs torch.

            stays = [it if fitted_on is None else it[fitted_on[it]] for it in at_risk(self.outcomes, self.setting)]
            encoders = fit_encoders(self.histories, self.setting, stays, seed, progress)
        return Sample(self.histories, self.outcomes, Summariser(self.setting, encoders))

    def fitter(self, stages: list[Stage], config: ReliveConfig, seed: int, learner: Learner | None = None) -> Fitter:
        return Fitter(stages, len(self.setting.actions), learner or learner_of(config, THREADS), seed, THREADS)


def learn_regime(
    problem: Problem,
    config: ReliveConfig,
    *,
    seed: int = 0,
    learner: Learner | None = None,
    mapper: Mapper = map,
    progress: Progress = silent,
) -> Regime:
    setting, outcomes = problem.setting, problem.outcomes
    share = config.held_out_share if outcomes.patient.max() + 1 >= LEAST_PATIENTS_TO_HOLD_OUT else 0
    held = patient_ranks(outcomes.patient, np.random.default_rng(seed)) < share
    sample = problem.sample(seed, ~held, progress)
    training, held_out = (sample.stages(chosen, problem.censoring) for chosen in (~held, held))
    # With one thread for linear algebra, sums are added in the same order on any machine.
    with threadpool_limits(1):
        learned = learn_rules(problem.fitter(training, config, seed, learner), sample.summariser, config, progress)
        evaluation = None
        if len(held_out[0].stays):
            fitter, regimes = (
                problem.fitter(held_out, config, seed, learner),
                compared_regimes(held_out, setting, learned.rules),
            )
            evaluation = evaluate(fitter, setting, outcomes, regimes, config.bootstrap_draws, seed, mapper, progress)
    findings = Findings(stages=tuple(learned.stages), importance=learned.importance, evaluation=evaluation)
    return Regime(setting, findings, learned.rules, sample.summariser.encoders)


def evaluate_regime(
    regime: Regime,
    table: DecisionTable,
    config: ReliveConfig,
    *,
    rival: Regime | None = None,
    seed: int = 0,
    learner: Learner | None = None,
    mapper: Mapper = map,
    progress: Progress = silent,
) -> Evaluation:
    """On new patients, whose censoring, outcomes and clinicians are modelled afresh."""
    table.require_fit_to_judge(regime.setting.source)
    problem = Problem.of(table, config, regime.setting)
    stages = Sample(problem.histories, problem.outcomes, regime.summariser).stages()
    fitter, regimes = (
        problem.fitter(stages, config, seed, learner),
        compared_regimes(stages, regime.setting, regime.rules),
    )
    if rival:
        regimes[RIVAL] = _choices_of(rival, table, regime.setting, stages)
    with threadpool_limits(1):
        return evaluate(
            fitter, regime.setting, problem.outcomes, regimes, config.bootstrap_draws, seed, mapper, progress
        )


def _choices_of(rival: Regime, table: DecisionTable, setting: Setting, stages: list[Stage]) -> list[Ints]:
    """In the arms of `setting`."""
    if rival.setting.decision_times != setting.decision_times or set(rival.setting.actions) != set(setting.actions):
        raise ForkpointError("the two regimes differ in their decision times or arms, so they cannot be compared")
    table.require_fit_to_judge(rival.setting.source)
    histories, arms = (
        Histories.of(table, rival.setting),
        np.array([*map(setting.actions.index, rival.setting.actions), -1]),
    )
    return [
        arms[rule(rival.summariser(histories, number, stage.stays)).arm]
        for number, (rule, stage) in enumerate(zip(rival.rules, stages, strict=True))
    ]
