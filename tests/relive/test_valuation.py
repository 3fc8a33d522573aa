import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter
from lifelines.datasets import load_gbsg2
from sklearn.dummy import DummyRegressor

from forkpoint.base.errors import ForkpointError
from forkpoint.relive import ReLiVE, ReLiVEQ, simulate, true_value
from support.trials import one_decision, two_coins, ward, ward_value


def restricted_mean(followup, died, horizon):
    curve = KaplanMeierFitter().fit(followup, died).survival_function_.iloc[:, 0]
    curve = curve[curve.index < horizon]
    return np.diff(curve.index, append=horizon) @ curve


@pytest.mark.parametrize(("preset", "value"), [(None, 3), ("paper", 3.5)])
def test_the_first_exact_case(preset, value):
    table = two_coins(lambda first, second: 2 + second)
    assert ReLiVE(0, preset=preset, horizon=3).fit(table).value_ == pytest.approx(value)


@pytest.mark.parametrize(("preset", "first"), [(None, "1"), ("paper", "0")])
def test_the_second_exact_case(preset, first):
    table = two_coins(lambda first, second: (9 if second else 2) if first else 8)
    fitted = ReLiVEQ(preset=preset, horizon=10).fit(table)
    assert set(fitted.predict(table)[table["time"] == 0]) == {first}
    if not preset:
        assert fitted.q_values(table).iloc[0].tolist() == pytest.approx([15, 17], abs=0.01)
        assert fitted.evaluate().policies["learned"].estimate.value == pytest.approx(17, abs=0.01)
        assert fitted.predict(table)[[1, 5]].tolist() == ["0", "1"], "a tie goes to standard care"


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 8), st.booleans()), min_size=3, max_size=40), st.sampled_from([2, 4.5, 6, 8]))
def test_with_one_decision_it_is_the_kaplan_meier_restricted_mean_ties_included(patients, horizon):
    followup, died = map(np.array, zip(*patients, strict=True))
    assume(followup.max() >= horizon and died[followup < horizon].any())
    for preset in (None, "paper"):
        found = ReLiVE(preset=preset, horizon=horizon).fit(one_decision(followup, died)).value_
        assert found == pytest.approx(restricted_mean(followup, died, horizon))


def test_a_real_trial_with_text_columns_agrees_with_kaplan_meier_in_all_and_by_arm():
    """GBSG2, by the German Breast Cancer Study Group."""
    trial = load_gbsg2()
    table = one_decision(trial.pop("time"), trial.pop("cens"), trial.pop("horTh"), **trial)
    for arm, rows, tolerance in ((None, table, 1e-9), ("yes", table[table["action"] == "yes"], 0.03)):
        expected = restricted_mean(rows["followup"], rows["died"], 1800)
        assert ReLiVE(arm, horizon=1800).fit(table).value_ == pytest.approx(expected, rel=tolerance)
    assert "tgrade=iii" in ReLiVEQ(horizon=1800).fit(table).regime_.setting.covariates


def test_observed_care_is_worth_its_kaplan_meier_residual_lives_under_either_goal():
    table = simulate("cox", 2000)
    followup, died = table.loc[table["time"] == 0, ["followup", "died"]].to_numpy().T
    means = [restricted_mean(followup, died, end) for end in (3, 6, 9, 50)]
    assert ReLiVE(goal="survival").fit(table).value_ == pytest.approx(means[-1])
    assert ReLiVE().fit(table).value_ == pytest.approx(4 * means[-1] - sum(means[:3]))


@pytest.mark.parametrize(("model", "values"), [("aft", [30.87, 31.62, 43.83]), ("cox", [25.74, 24.72, 38.19])])
def test_the_simulations_have_their_known_values(model, values):
    assert [true_value(model, regime, 150_000) for regime in ("none", None, "treat")] == pytest.approx(values, abs=0.5)


def test_static_regimes_are_valued_without_bias_where_the_published_form_is_far_off():
    tables = [simulate("aft", 10_000, seed) for seed in range(8)]
    for regime, truth in (("none", 30.87), ("treat", 43.83)):
        assert np.mean([ReLiVE(regime).fit(table).value_ for table in tables]) == pytest.approx(truth, rel=0.05)
    assert np.mean([ReLiVE("treat", preset="paper").fit(table).value_ for table in tables[:3]]) < 40


def test_intervals_cover_the_truth_under_confounding_even_with_useless_q_models():
    def rule(rows):
        return np.where(rows["marker"] > 0, "drug", None)

    truth, tables = ward_value(rule), [ward(1500, seed) for seed in range(40)]
    for regressor in (None, DummyRegressor()):
        found = [ReLiVE(rule, regressor=regressor).fit(table).interval_ for table in tables]
        assert sum(it.low <= truth <= it.high for it in found) >= 35
        assert np.mean([it.value for it in found]) == pytest.approx(truth, rel=0.02)
        assert np.mean([it.high - it.low for it in found]) < 1.6 * 3.92 * np.std([it.value for it in found])


def test_a_users_function_sees_the_last_values_and_the_previous_action():
    table, seen = ward(300, 0), []
    ReLiVE(seen.append).fit(table)
    expected = table.assign(previous_action=table.groupby("subject_id")["action"].shift()).dropna(subset="action")
    found = pd.concat(seen).astype({"subject_id": int}).sort_values(["time", "subject_id"])
    for column in ("subject_id", "marker", "previous_action"):
        assert found[column].fillna("").tolist() == expected[column].fillna("").tolist()


@pytest.mark.parametrize(
    ("regime", "change", "options", "message"),
    [
        (None, lambda t: t.assign(died=0), {}, "no deaths before the horizon"),
        (None, lambda t: t, {"horizon": 9}, "past follow-up.*a horizon of 8 or less would work"),
        (None, lambda t: t.assign(followup=t["followup"].mask(t["subject_id"] == 7, 30)), {"horizon": 20}, "too heavy"),
        ("other", lambda t: t[(t["time"] == 0) | (t["action"] != "other")], {}, "other is empty at time 2.*positivity"),
        ("Aspirin", lambda t: t, {}, "the regime chose the action 'Aspirin'"),
        (lambda rows: ["drug"] * 3, lambda t: t, {}, "gave 3 actions"),
        (None, lambda t: t, {"decision_times": [0, 1]}, "no row has an action at the decision time 1"),
        (None, lambda t: t, {"decision_times": [0, 2], "horizon": 2}, "horizon must come after"),
        (None, lambda t: t.assign(time=t["time"] - t["subject_id"] / 1000), {}, "put the rows on a grid"),
        (None, lambda t: t.assign(followup=t["followup"] - t["time"]), {}, "disagree on followup"),
        (None, lambda t: t.assign(followup=t["followup"] / 24), {}, "in one unit"),
        (None, lambda t: t.assign(followup=t["followup"].mask(t.index == 3)), {}, "followup is empty"),
        (None, lambda t: t.assign(days=t["followup"] * 7), {}, "days gives the outcome away"),
        (None, lambda t: t, {"baseline": ["weight"]}, "baseline names weight"),
    ],
)
def test_what_cannot_be_estimated_is_refused_by_name(regime, change, options, message):
    with pytest.raises(ForkpointError, match=message):
        ReLiVE(regime, **options).fit(change(ward(900, 0)))
