"""The MDP, the importance sampling and the advantages, against hand-worked and known answers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from forkpoint.features import DecisionTable
from forkpoint.regions.advantage import Advantage, choose_advice, estimate_advantages
from forkpoint.regions.decisions import Decisions
from forkpoint.regions.evaluation import evaluate
from forkpoint.regions.mdp import RegionMdp, estimate_mdp, value_iteration
from forkpoint.regions.partition import loop_share
from support.toy_ward import toy_ward, true_survival


def decisions_of(frame):
    return Decisions.of(DecisionTable.of(frame), None)


def stays(*paths):
    """Each path is whether the patient died, then an action and a MAP for each step."""
    rows = [
        (s, t, action, died, 9, value)
        for s, (died, *steps) in enumerate(paths)
        for t, (action, value) in enumerate(steps)
    ]
    return decisions_of(pd.DataFrame(rows, columns=["subject_id", "time", "action", "died", "followup", "map"]))


def true_propensity(decisions):
    drug = np.where(decisions.column("marker") > -0.5, expit(0.9 * decisions.column("severity") - 0.4), 1e-9)
    return np.column_stack([drug, 1 - drug])


def test_the_mdp_is_the_frequencies_when_there_is_nothing_to_adjust():
    decisions = stays((0, ("a", 60), ("b", 55)), (1, ("a", 60)), (1, ("b", 60), ("b", 55)))
    region = (decisions.column("map") == 55).astype(int)
    mdp = estimate_mdp(decisions, region, 2, np.array([2 / 3, 1, 2 / 3, 1 / 3, 1]))
    np.testing.assert_allclose(mdp.behaviour, [[2 / 3, 1 / 3], [0, 1]])
    np.testing.assert_allclose(mdp.transitions, [[[0, 0.5, 0, 0.5], [0, 1, 0, 0]], [[0, 0, 0, 0], [0, 0, 0.5, 0.5]]])
    np.testing.assert_allclose(mdp.rewards["outcome"], [[0, 0], [0, 0.5]])
    np.testing.assert_allclose(mdp.rewards["mortality"], [[-0.5, -1], [0, -0.5]])
    np.testing.assert_allclose(mdp.rewards["map"], [[(-0.15 - 1) / 2, -0.15], [0, -0.5]])


def test_adjustment_undoes_the_confounding_in_the_mdp():
    decisions = decisions_of(toy_ward(20_000, 0, effect=0.05))
    decisions = decisions.take(decisions.column("marker") > -0.5)
    taken = true_propensity(decisions)[np.arange(len(decisions)), decisions.action]
    one_region = np.zeros(len(decisions), int)
    naive, adjusted = (
        estimate_mdp(decisions, one_region, 1, p).rewards["mortality"][0] for p in (np.ones_like(taken), taken)
    )
    assert naive[0] < naive[1]
    assert adjusted[0] - adjusted[1] == pytest.approx(0.05, abs=0.015)


def test_value_iteration_solves_a_loop_and_never_picks_what_is_not_allowed():
    transitions = np.array([[[0.5, 0.5, 0], [0, 0.8, 0.2], [0, 1, 0]]])
    mdp = RegionMdp(np.ones((1, 3)) / 3, transitions, np.array([[True, True, False]]), {})
    assert value_iteration(mdp, transitions[:, :, 1], 0.9)[0] == pytest.approx([0.5 / (1 - 0.45), 0.8, -np.inf])


def test_a_loop_is_a_return_within_three_steps():
    decisions = stays((0, *[("a", 60)] * 12), (0, ("a", 60)))
    assert loop_share(np.array([0, 1, 5, 10, 12]), decisions) == 1 / 4


def test_importance_sampling_by_hand():
    decisions = stays((0, ("a", 60), ("a", 60)), (1, ("a", 60), ("b", 70)), (0, ("b", 60)), (1, ("b", 70)))
    advised = np.where(decisions.column("map") == 60, 0, -1)
    found = evaluate(decisions, advised, np.tile([0.25, 0.75], (6, 1)), 1000, 0)
    # The weights are 16, 4, 0 and 1.
    assert found.policies["learned"].survival.value == pytest.approx(16 / 21)
    assert found.policies["learned"].ess == pytest.approx(21**2 / (256 + 16 + 1))
    assert (found.advised_patients, found.advised_ess) == (3, pytest.approx(400 / 272))
    assert found.gain.value == pytest.approx(16 / 21 - 0.5)
    assert found.policies["always:a"].survival.value == 1
    assert found.policies["always:a"].survival.low < 0.25


def test_the_interval_of_the_gain_covers_the_truth():
    def policy(frame):
        return pd.Series("drug", frame.index).where(frame["marker"] > 0.5)

    truth, covered = true_survival(0.05, policy) - true_survival(0.05), 0
    for seed in range(60):
        decisions = decisions_of(toy_ward(1000, seed, 0.05))
        gain = evaluate(
            decisions, np.where(decisions.column("marker") > 0.5, 0, -1), true_propensity(decisions), 1000, seed
        ).gain
        covered += gain.low <= truth <= gain.high
    assert covered >= 53


def test_the_bootstrap_is_the_same_whatever_runs_it():
    decisions = decisions_of(toy_ward(300, 0, 0.05))
    arguments = decisions, np.where(decisions.column("marker") > 0, 0, -1), true_propensity(decisions), 1010, 7
    with ThreadPoolExecutor(3) as pool:
        assert evaluate(*arguments, pool.map) == evaluate(*arguments)


def test_advantage_intervals_cover_the_truth_despite_confounding_and_a_useless_outcome_model():
    covered = 0
    for seed in range(100):
        decisions = decisions_of(toy_ward(800, seed, 0.05))
        region = decisions.take(decisions.column("marker") > -0.5)
        drug = estimate_advantages(region, true_propensity(region), np.zeros(len(region)))[0].interval
        covered += drug.low <= 0.05 * np.mean(region.action != 0) <= drug.high
    assert covered >= 90


def test_an_action_that_some_patients_could_never_get_is_not_judged():
    decisions = decisions_of(toy_ward(800, 0, 0.05))
    assert 0 not in estimate_advantages(decisions, true_propensity(decisions), np.zeros(len(decisions)))


def test_the_bar_for_advice_rises_with_the_number_of_comparisons():
    borderline, nothing = {0: Advantage(0.025, 0.01)}, {0: Advantage(0, 0.01)}
    assert choose_advice([borderline], 0.025) == [0]
    assert choose_advice([borderline, *[nothing] * 9], 0.025) == [None] * 10
