import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from forkpoint.base.errors import ForkpointError
from forkpoint.relive import Forest


def problem(rows, seed=0, missing=0.0):
    random = np.random.default_rng(seed)
    features = random.normal(size=(rows, 6))
    outcome = np.sin(2 * features[:, 0]) + features[:, 1] * (features[:, 2] > 0) + 0.7 * random.normal(size=rows)
    features[random.random(features.shape) < missing] = np.nan
    return features, outcome


def slow_bag(seed, rows):
    """How often the first tree of `Forest(random_state=seed)` draws each row."""
    random = np.random.default_rng(np.random.RandomState(seed).randint(2**31))
    state, draws = int(random.integers(2**64, size=1, dtype=np.uint64)[0]), np.zeros(rows, int)
    for _ in range(rows):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        draws[((state >> 32) * rows) >> 32] += 1
    return draws


def slow_tree(features, outcome, draws, least_split, least_leaf):
    """Each row's prediction, from trying every cut."""

    def error(rows):
        return np.sum(draws[rows] * (outcome[rows] - np.average(outcome[rows], weights=draws[rows])) ** 2)

    def grow(rows):
        cuts = []
        for column in features.T if len(rows) >= least_split else ():
            for value in np.unique(column[rows]):
                for left in (column[rows] <= value, ~(column[rows] > value)):
                    if min(left.sum(), (~left).sum()) >= least_leaf:
                        cuts.append((error(rows[left]) + error(rows[~left]), rows[left], rows[~left]))
        if cuts:
            for side in min(cuts, key=lambda cut: cut[0])[1:]:
                grow(side)
        else:
            predictions[rows] = np.average(outcome[rows], weights=draws[rows])

    predictions = np.full(len(outcome), np.nan)
    grow(np.flatnonzero(draws))
    return predictions


@parametrize_with_checks([Forest(10)])
def test_it_passes_scikit_learns_checks(estimator, check):
    check(estimator)


@settings(max_examples=40)
@given(st.integers(0, 10_000), st.integers(2, 120), st.integers(2, 20), st.integers(1, 6), st.sampled_from([0, 0.2]))
def test_a_tree_on_few_different_values_equals_one_that_tries_every_cut(seed, rows, least_split, least_leaf, missing):
    features, outcome = problem(rows, seed, missing)
    features, draws = (4 * features[:, :3]).round(), slow_bag(seed, rows)
    tree = Forest(1, min_samples_split=least_split, min_samples_leaf=least_leaf, random_state=seed).fit(
        features, outcome
    )
    expected = slow_tree(features, outcome, draws, least_split, least_leaf)
    np.testing.assert_allclose(tree.predict(features)[draws > 0], expected[draws > 0], atol=1e-9)
    np.testing.assert_allclose(tree.oob_prediction_, tree.predict(features), atol=1e-9)


@pytest.mark.parametrize(("options", "missing"), [({"max_features": 2, "min_samples_split": 33}, 0), ({}, 0.2)])
def test_its_error_is_scikit_learns_and_out_of_bag_predictions_foretell_it(options, missing):
    training, (features, outcome) = problem(3000, 0, missing), problem(5000, 1, missing)
    ours, theirs = (
        kind(250, random_state=0, n_jobs=2, **options).fit(*training) for kind in (Forest, RandomForestRegressor)
    )
    error = np.mean((ours.predict(features) - outcome) ** 2)
    assert error < 1.02 * np.mean((theirs.predict(features) - outcome) ** 2)
    assert np.mean((ours.oob_prediction_ - training[1]) ** 2) == pytest.approx(error, rel=0.1)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.03)


@pytest.mark.parametrize("rows", [3000, 70_000])
def test_bins_do_not_limit_how_finely_it_fits(rows):
    features = np.random.default_rng(0).random((rows, 1))
    forest = Forest(5, random_state=0).fit(features, 1e9 + features[:, 0])
    grid = np.linspace(0.01, 0.99, 500)
    np.testing.assert_allclose(forest.predict(grid[:, None]) - 1e9, grid, atol=10 / rows)


def test_being_missing_can_itself_be_what_tells():
    features = np.where(np.arange(200) % 2, np.nan, 1.0)[:, None]
    assert Forest(5).fit(features, np.arange(200) % 2).predict([[np.nan], [1], [1e300]]).tolist() == [1, 0, 0]


def test_threads_change_no_number():
    features, outcome = problem(3000)
    one, two = (Forest(60, random_state=1, n_jobs=jobs).fit(features, outcome) for jobs in (1, 3))
    np.testing.assert_array_equal(
        [one.predict(features), one.oob_prediction_], [two.predict(features), two.oob_prediction_]
    )


def test_it_is_stored_as_plain_arrays_and_damaged_ones_are_refused():
    features, outcome = problem(300, missing=0.1)
    frame, file = pd.DataFrame(features).add_prefix("x"), io.BytesIO()
    forest = Forest(5).fit(frame, outcome)
    np.savez(file, **forest.to_arrays())
    arrays = dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))
    np.testing.assert_array_equal(Forest.from_arrays(arrays).predict(frame), forest.predict(frame))
    for column, value in ((0, 12), (2, 0), (3, -(10**6))):
        (damaged := arrays["splits"].copy())[3, column] = value
        with pytest.raises(ForkpointError, match="not a forest"):
            Forest.from_arrays(arrays | {"splits": damaged})


@pytest.mark.parametrize("options", [{"n_estimators": 0}, {"max_features": "half"}, {"min_samples_leaf": 1.5}])
def test_a_bad_setting_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Forest(**options).fit(*problem(20))
