import numpy as np
import pandas as pd
import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.cohort import simulate_icu
from forkpoint.features import decision_table
from forkpoint.features.feature_sets import ACTIONS
from forkpoint.regions import predict
from forkpoint.truth import best_policy, true_value
from forkpoint.truth.rollout import COHORT_SEEDS, roll_out
from support.models import plain_model

PATIENTS = 4000


def always(action):
    return lambda rows: action


@pytest.mark.parametrize("study", ["hypotension", "sepsis"])
def test_a_policy_sees_the_very_rows_that_the_cohorts_table_has(study):
    seen = []
    roll_out(seen.append, 300, 7, study=study)
    asked = pd.concat(seen).assign(subject_id=lambda rows: rows["subject_id"].map(lambda n: f"sim7-{n + 1:06d}"))
    table = decision_table(simulate_icu(300, 7, study=study), study)
    keys, rows = ["subject_id", "time"], table.frame.dropna(subset="action")
    expected = rows.set_index(keys)[table.spec.names]
    pd.testing.assert_frame_equal(asked.set_index(keys).loc[expected.index], expected, check_dtype=False)
    # A rollout also carries on with those who die.
    survivors = rows.loc[rows["died"] == 0, "subject_id"]
    assert asked["subject_id"].isin(survivors).sum() == len(survivors)


@pytest.mark.parametrize("study", ["hypotension", "sepsis"])
def test_the_clinicians_value_is_the_share_of_a_cohort_that_survives(study):
    value = true_value(always(None), 8000, 1, study=study, inputs=())
    died = (
        decision_table(simulate_icu(8000, 1 + COHORT_SEEDS, study=study), study)
        .frame.groupby("stay_id")["died"]
        .first()
    )
    assert (value.gain, value.survival) == (0, pytest.approx(1 - died.mean(), abs=3 * died.sem()))


def test_a_policy_that_repeats_what_the_clinicians_did_changes_nothing():
    """So an action means in a rollout what it means in a table. Those who die have no later actions to repeat."""
    frame = decision_table(simulate_icu(500, 2)).frame.query("died == 0").dropna(subset="action")
    done = frame.assign(subject_id=frame["subject_id"].str[-6:].astype(int) - 1)[["subject_id", "time", "action"]]
    repeated = roll_out(lambda rows: rows.merge(done, how="left")["action"], 500, 2, inputs=())
    np.testing.assert_array_equal(repeated, roll_out(always(None), 500, 2, inputs=()))


@pytest.mark.parametrize("action", ["none", "both"])
def test_with_effects_off_no_policy_gains_or_loses(action):
    assert true_value(always(action), 500, effects=False, inputs=()).gain == 0


def test_the_best_policy_gains_4_to_8_points_and_no_fixed_action_comes_near():
    best = true_value(best_policy(), 3 * PATIENTS)
    assert 0.04 < best.gain - 2 * best.error < best.gain + 2 * best.error < 0.08
    assert max(true_value(always(action), PATIENTS, inputs=()).gain for action in ACTIONS) < best.gain / 3


@pytest.mark.parametrize(("shift", "by"), [("heart_rate", 15), ("heart_rate", -15), ("map", 6), ("map", -6)])
def test_moving_the_best_policys_thresholds_only_loses(shift, by):
    best = best_policy()
    moved = roll_out(lambda rows: best(rows.assign(**{shift: rows[shift] + by})), PATIENTS, 5, inputs=best.inputs)
    assert moved[1].sum() < roll_out(best, PATIENTS, 5, inputs=best.inputs)[1].sum()


def test_fluids_help_some_patients_and_harm_others():
    def gain(chosen):
        return true_value(lambda rows: np.where(chosen(rows), "fluids", None), PATIENTS, inputs=["heart_rate"])

    fast, slow = gain(lambda rows: rows["heart_rate"] > 105), gain(lambda rows: rows["heart_rate"] < 85)
    assert fast.gain > 5 * fast.error > 0 > -5 * slow.error > slow.gain


def test_a_learned_model_is_a_policy():
    model = plain_model()
    value = true_value(lambda rows: predict(model, rows)["recommendation"], 300, inputs=model.inputs)
    assert 0 < abs(value.gain) < 0.1


@pytest.mark.parametrize(("answer", "message"), [("oxygen", "chose 'oxygen'"), (["none"] * 999, "gave 999 actions")])
def test_a_faulty_policy_is_named(answer, message):
    with pytest.raises(ForkpointError, match=message):
        true_value(always(answer), 50, inputs=())
