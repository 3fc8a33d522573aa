import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from sklearn.base import clone
from sklearn.linear_model import Ridge

from forkpoint.base.errors import ForkpointError
from forkpoint.relive import Forest, ReLiVEQ, curves, simulate, true_value
from forkpoint.relive.learners import fit_blend
from forkpoint.relive.q_models import Target
from forkpoint.relive.storage import pack, unpack
from support.trials import ward, ward_value


@pytest.fixture(scope="module")
def fitted():
    return ReLiVEQ().fit(ward(8000, 0))


@pytest.mark.parametrize(("model", "least"), [("aft", 49), ("cox", 47.5)])
def test_the_learned_regime_is_far_better_than_any_static_one(model, least):
    learned = ReLiVEQ().fit(simulate(model, 10_000, 5))
    truth, held_out = true_value(model, learned.predict, 30_000), learned.evaluate()
    assert truth > least
    assert held_out.policies["learned"].estimate.low < truth < held_out.policies["learned"].estimate.high
    assert held_out.verdict == "better than observed care"


def test_under_confounding_it_finds_whom_the_drug_helps(fitted):
    usual, best = ward_value(), ward_value(lambda rows: np.where(rows["marker"] > 0, "drug", "none"))
    gain, found = ward_value(fitted.predict) - usual, fitted.evaluate(ward(8000, 1)).gain
    assert gain > 0.75 * (best - usual)
    assert 0 < found.low < gain < found.high
    assert set(list(fitted.regime_.findings.importance)[:2]) == {"severity", "marker"}


def test_it_hardly_ever_shows_a_gain_where_no_arm_does_anything():
    assert sum(ReLiVEQ().fit(ward(2000, seed, effect=0)).regime_.findings.shows_gain for seed in range(30)) <= 2


def test_an_arm_that_is_rare_at_a_stage_is_never_advised_there_and_cannot_be_valued():
    table = ward(4000, 0)
    lucky = table.index[(table["time"] == 2) & (table["followup"] == 8)][:4]
    table.loc[(table["time"] == 2) & (table["action"] == "other"), "action"] = "none"
    table.loc[lucky, "action"] = "other"
    fitted = ReLiVEQ().fit(table)
    later = table["time"] == 2
    assert set(fitted.predict(table)[later].dropna()) == {"none", "drug"}
    assert fitted.q_values(table).loc[later, "other"].isna().all()
    assert "positivity" in fitted.evaluate().policies["always:other"].why_not


def test_an_arm_that_such_patients_never_get_is_not_advised_to_them():
    def clinicians(rows):
        return np.where(rows["severity"] < -0.8, "none", None)

    table = ward(8000, 0, policy=clinicians)
    advice = ReLiVEQ().fit(table).predict(table)
    assert (advice[table["severity"] < -1] == "drug").mean() < 0.01
    assert (advice[(table["severity"] > 0) & (table["marker"] > 0.3)] == "drug").mean() > 0.85


def test_an_answer_depends_on_neither_later_rows_nor_the_action_taken_nor_the_order(fitted):
    table = ward(300, 2).drop(columns=["died", "followup"])
    whole, first = fitted.q_values(table), table["time"] == 0
    pd.testing.assert_frame_equal(fitted.q_values(table[first].drop(columns="action")), whole[first])
    changed = table.assign(action=table["action"].where(first, "other")).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(fitted.q_values(changed).sort_index(), whole)


def test_a_history_unlike_any_in_training_gets_no_advice(fitted):
    rows = pd.DataFrame({"subject_id": [1, 2, 3, 4, 5], "time": [0, 0, 0, 2, 1], "severity": 0.0})
    answers = fitted.regime_.predict(rows.assign(marker=[1, 40, np.nan, 1, 1]))
    assert answers["recommendation"].fillna("").tolist() == ["drug", "", "", "", ""]
    assert answers["why_no_advice"].str.contains("unlike any").tolist() == [False, True, True, True, False]


@pytest.mark.parametrize("regressor", [Ridge(), Forest(30, min_samples_leaf=20)])
def test_any_regressor_can_take_the_forests_place_even_with_missing_values(regressor):
    table = ward(4000, 0)
    table.loc[::9, "marker"] = np.nan
    fitted = clone(ReLiVEQ(regressor=regressor)).fit(table)
    assert ward_value(fitted.predict) > ward_value() + 0.4
    with pytest.raises(ForkpointError, match="cannot be stored"):
        pack(fitted.regime_)


@pytest.mark.parametrize("options", [{}, {"preset": "paper", "summary": "context"}])
def test_a_stored_regime_answers_as_it_did(options):
    table = ward(1500, 0)
    regime = ReLiVEQ(**options).fit(table).regime_
    stored, arrays = pack(regime)
    reopened = unpack(type(stored).model_validate_json(stored.model_dump_json()), arrays.__getitem__)
    pd.testing.assert_frame_equal(reopened.predict(table), regime.predict(table))


@pytest.mark.parametrize("patients", [3, 30, 60])
def test_a_few_patients_give_a_sound_regime_without_a_gain(patients):
    table = ward(patients, 3)
    regime = ReLiVEQ().fit(table).regime_
    assert regime.predict(table)["recommendation"].isna().all()
    assert regime.findings.verdict.startswith("no gain over observed care")


@pytest.mark.parametrize("different_values", [2, 1000])
def test_unseen_predictions_know_nothing_of_their_own_outcome(different_values):
    random = np.random.default_rng(0)
    features, outcome = 1.0 * random.integers(different_values, size=(2000, 2)), 1.0 * random.integers(2, size=2000)
    assert np.mean((fit_blend(features, Target(outcome, 1), random).unseen - outcome) ** 2) == pytest.approx(
        0.25, abs=0.003
    )


def test_the_hazard_model_equals_lifelines(monkeypatch):
    monkeypatch.setattr(curves, "HAZARD_PENALTY", 1e-9)
    table = ward(2000, 0).query("time == 0")[["severity", "marker", "followup", "died"]]
    target = Target(np.zeros(2000), 1, table["followup"].to_numpy(), table["died"].to_numpy() == 1)
    slopes, _ = curves.fit_hazard(table[["severity", "marker"]].to_numpy(), target)
    np.testing.assert_allclose(slopes, CoxPHFitter().fit(table, "followup", "died").params_, atol=1e-4)
