import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from forkpoint.base.errors import ForkpointError
from forkpoint.regions import DecisionRegions
from forkpoint.truth import clinic_value, simulate_clinic
from forkpoint.truth.clinic import best_clinic_policy


@pytest.fixture(scope="module")
def fitted():
    return DecisionRegions(max_regions=10).fit(simulate_clinic(15_000, 3))


def test_it_finds_a_feature_that_clinicians_ignore_but_that_decides_who_gains(fitted):
    advised = fitted.regions_.dropna(subset="advice")
    assert "marker at least 1." in advised.loc[advised["advice"] == "tablet", "words"].iloc[0]
    assert clinic_value(fitted.predict, 20_000).gain > 0.4 * clinic_value(best_clinic_policy, 20_000).gain
    assert all(region.stability.resamples > 0.8 for region in fitted.model_.regions if region.advice)


def test_answers_keep_the_tables_index(fitted):
    rows = simulate_clinic(50, 9).sample(frac=1, random_state=0).drop(columns=["action", "died", "followup"])
    assert fitted.predict(rows).sort_index().equals(fitted.predict(rows.sort_index()))
    assert fitted.apply(rows).index.equals(rows.index)


def test_on_new_data_the_estimate_finds_the_true_gain(fitted):
    found, truth = fitted.evaluate(simulate_clinic(60_000, 4)), clinic_value(fitted.predict, 20_000).gain
    assert found.gain.low <= truth <= found.gain.high
    assert (found.gain.value, fitted.evaluate().patients) == (pytest.approx(truth, abs=0.02), 3750)
    assert set(found.policies) == {"learned", "clinicians", "always:watch", "always:tablet", "always:infusion"}


def test_new_data_may_lack_an_action_or_have_another(fitted):
    found = fitted.evaluate(simulate_clinic(500, 4).replace({"infusion": "diet"}))
    assert (found.policies["always:infusion"].ess, "always:diet" in found.policies) == (0, True)
    with pytest.raises(ForkpointError, match="none of the model's actions"):
        fitted.evaluate(simulate_clinic(500, 4).assign(action="x"))


def test_it_follows_scikit_learns_conventions(fitted):
    with pytest.raises(NotFittedError):
        clone(fitted).predict(simulate_clinic(5))
    with pytest.raises(ForkpointError, match="max_region: unknown key"):
        clone(fitted).set_params(settings={"max_region": 1}).fit(simulate_clinic(5))
