"""Equations 2 to 4, by hand."""

import numpy as np
import pytest

from forkpoint.regions.mdp import RegionMdp, estimate_mdp, plan, value_iteration
from forkpoint.regions.partition import loop_share
from support.decisions import decisions_of, stays, true_propensity
from support.toy_ward import toy_ward


def test_the_mdp_is_the_frequencies_when_there_is_nothing_to_adjust():
    decisions = stays((0, ("a", 60), ("b", 55)), (1, ("a", 60)), (1, ("b", 60), ("b", 55)))
    region = (decisions.column("map") == 55).astype(int)
    mdp = estimate_mdp(decisions, region, 2)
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


def test_the_discount_can_change_the_plan():
    """Wait a step for a sure 1, or take a chance of 0.93 now."""
    transitions = np.array([[[0, 1, 0, 0], [0, 0, 0.93, 0.07]], [[0, 0, 1, 0]] * 2])
    plans = plan(
        RegionMdp(np.ones((2, 2)) / 2, transitions, np.ones((2, 2), bool), {"outcome": transitions[..., 2]}), 0.98
    )
    assert {name: q[0].argmax() for name, q in plans.items()} == {"outcome": 0, "outcome@0.95": 0, "outcome@0.9": 1}
