import pytest

from forkpoint.truth import clinic_value, simulate_clinic
from forkpoint.truth.clinic import ACTIONS, best_clinic_policy


def test_the_clinicians_value_is_the_share_that_survives():
    died = simulate_clinic(40_000).groupby("subject_id")["died"].first()
    assert clinic_value(lambda rows: None).survival == pytest.approx(1 - died.mean(), abs=3 * died.sem())


def test_only_a_policy_that_tells_patients_apart_gains():
    assert clinic_value(best_clinic_policy).gain > 0.05
    assert max(clinic_value(lambda rows, action=action: action).gain for action in ACTIONS) < 0


def test_with_no_effects_it_is_still_confounded():
    deaths = simulate_clinic(20_000, effects=False).groupby("action")["died"].mean()
    assert deaths["infusion"] > deaths["tablet"] > deaths["watch"]
    assert clinic_value(best_clinic_policy, effects=False).gain == pytest.approx(0)
