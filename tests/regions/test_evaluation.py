from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from threadpoolctl import threadpool_limits

from forkpoint.base.bootstrap import bootstrap_sums
from forkpoint.regions.estimators import Policy
from forkpoint.regions.evaluation import evaluate
from forkpoint.regions.nuisance import Nuisance
from forkpoint.regions.subgroups import subgroups_of
from support.decisions import decisions_of, known, stays
from support.toy_ward import toy_ward, true_survival


def drug_where(decisions, marker, advantage=0.0):
    chosen = decisions.column("marker") > marker
    return Policy(np.where(chosen, 0, -1), advantage * chosen)


def test_the_three_estimators_by_hand():
    decisions = stays((0, ("a", 60), ("a", 60)), (1, ("a", 60), ("b", 70)), (0, ("b", 60)), (1, ("b", 70)))
    advised = np.where(decisions.column("map") == 60, 0, -1)
    nuisance = Nuisance(np.tile([0.25, 0.75], (6, 1)), np.array([0.6, 0.8, 0.6, 0.4, 0.6, 0.2]))
    found = evaluate(decisions, nuisance, Policy(advised, 0.1 * (advised == 0)), 1000, 0)
    learned = found.policies["learned"]
    # The weights are 4, 4, 0 and 1 after one decision, and 16, 4, 0 and 1 after two.
    assert learned.wis.value == pytest.approx(16 / 21)
    assert learned.per_decision_wis.value == pytest.approx(1 - 1 / 9 - 4 / 21)
    first, second = (4 * 0.2 - 4 * 0.3 - 0.2) / 9, (16 * 0.1 - 4 * 0.4) / 21
    assert learned.survival.value == pytest.approx((0.7 + 0.7 + 0.7 + 0.2) / 4 + first + second)
    assert learned.ess == pytest.approx(21**2 / (256 + 16 + 1))
    assert (found.advised_patients, found.advised_ess) == (3, pytest.approx(400 / 272))
    assert found.gain.value == pytest.approx(learned.survival.value - 0.5)
    assert (found.overlap.decisions, found.overlap.followed, found.overlap.median_propensity) == (4, 0.75, 0.25)
    assert found.policies["always:a"].wis.value == 1
    assert found.policies["always:a"].wis.low < 0.25


def test_the_clinicians_value_is_their_patients_survival_however_long_the_stays():
    decisions = stays((0, *[("a", 60)] * 100), (1, *[("b", 60)] * 30), (1, ("a", 60)), (0, *[("a", 60)] * 13))
    random = np.random.default_rng(0)
    nuisance = Nuisance(np.full((len(decisions), 2), 0.5), random.random(len(decisions)))
    found = evaluate(decisions, nuisance, Policy(np.full(len(decisions), -1), np.zeros(len(decisions))), 1000, 0)
    value = found.policies["clinicians"]
    assert [value.survival.value, value.wis.value, value.per_decision_wis.value] == pytest.approx([0.5] * 3)
    assert (found.gain.low, found.gain.high, found.overlap) == (0, 0, None)


def test_a_policy_that_nobody_followed_has_no_evidence():
    decisions = stays((0, ("a", 60), ("b", 60)), (1, ("b", 60)))
    found = evaluate(
        decisions, Nuisance(np.full((3, 2), 0.5), np.full(3, 0.5)), Policy(np.zeros(3, int), np.zeros(3)), 1000, 0
    )
    learned = found.policies["learned"]
    assert (learned.wis, learned.ess, learned.survival.low, learned.survival.high) == (None, 0, 0, 1)
    assert found.verdict == "no evidence of a difference"


def test_the_interval_of_the_gain_covers_the_truth():
    def policy(frame):
        return pd.Series("drug", frame.index).where(frame["marker"] > 0.5)

    truth, gains = true_survival(0.05, policy) - true_survival(0.05), []
    for seed in range(60):
        decisions = decisions_of(toy_ward(1000, seed, 0.05))
        gains.append(evaluate(decisions, known(decisions), drug_where(decisions, 0.5), 1000, seed).gain)
    assert sum(gain.low <= truth <= gain.high for gain in gains) >= 53
    assert np.mean([gain.high - gain.low for gain in gains]) < 2 * 3.92 * np.std([gain.value for gain in gains])


def test_the_doubly_robust_estimate_survives_wrong_propensities_where_sampling_does_not():
    decisions = decisions_of(toy_ward(20_000, 0, 0.0))
    survival = 0.25 + 0.5 * expit(-2 * decisions.column("severity"))
    found = evaluate(
        decisions, Nuisance(np.full((len(decisions), 2), 0.5), survival), drug_where(decisions, 0), 1000, 0
    )
    assert found.gain.low < 0 < found.gain.high
    assert found.policies["learned"].wis.high < found.policies["clinicians"].wis.low


def test_subgroups_show_who_gains():
    frame = toy_ward(24_000, 0, 0.08).assign(ward=lambda rows: np.where(rows["subject_id"] % 2, "East", "West"))
    frame.loc[frame["ward"] == "West", "marker"] -= 99
    decisions = decisions_of(frame)
    nuisance = known(decisions_of(toy_ward(24_000, 0, 0.08)))
    groups = evaluate(
        decisions, nuisance, drug_where(decisions, 0), 1000, 0, map, subgroups_of(decisions, None)
    ).subgroups
    assert (groups["ward west"].gain.high, groups["ward west"].patients) == (0, 12_000)
    assert groups["ward east"].gain.low > 0
    assert len(subgroups_of(decisions, ("Severity",))) == 3


def test_resampled_sums_equal_a_loop_and_do_not_depend_on_threads_or_workers():
    terms = np.random.default_rng(0).lognormal(0, 3, (700, 300)) * np.tile([1, -1, 0], 100)
    with threadpool_limits(1):
        alone = bootstrap_sums(terms, 260, 7, map)
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(bootstrap_sums(terms, 260, 7, pool.map), alone)
    random = np.random.default_rng([7, 250])
    slow = [sum(terms[patient] for patient in random.integers(700, size=700)) for _ in range(10)]
    np.testing.assert_allclose(alone[250:], slow, rtol=1e-8)
