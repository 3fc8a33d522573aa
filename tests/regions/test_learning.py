import numpy as np
import pandas as pd
import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.cohort import simulate_icu
from forkpoint.features import decision_table
from forkpoint.regions import RegionsConfig, learn_regions, predict
from support.toy_ward import diffuse_ward, toy_ward, true_survival


def advice_of(model):
    return [region.advice for region in model.regions if region.advice]


@pytest.fixture(scope="module")
def helpful():
    return learn_regions(toy_ward(12_000, 0, effect=0.08)).model


def test_it_advises_a_drug_that_helps_although_frequencies_say_it_harms(helpful):
    deaths = toy_ward(12_000, 0, effect=0.08).query("marker > -0.5").groupby("action")["died"].mean()
    assert deaths["drug"] > deaths["wait"]
    assert set(advice_of(helpful)) == {"drug"}
    gain = true_survival(0.08, lambda frame: predict(helpful, frame)["recommendation"]) - true_survival(0.08)
    best = true_survival(0.08, lambda frame: pd.Series("drug", frame.index).where(frame["marker"] > -0.5))
    assert gain > 0.5 * (best - true_survival(0.08))
    assert helpful.evaluation.gain.low <= gain <= helpful.evaluation.gain.high


def test_regions_lie_where_clinicians_differ(helpful):
    frame = toy_ward(3000, 1, 0.08)
    inside = predict(helpful, frame)["region"].notna()
    assert inside[frame["marker"] < -0.7].mean() < 0.02
    assert inside[(frame["marker"] > -0.3) & (frame["severity"].abs() < 1)].mean() > 0.95


@pytest.mark.parametrize("allergy", [1.0, np.nan])
def test_it_never_advises_a_drug_to_patients_whom_clinicians_never_give_it(allergy):
    def shun(frame):
        return pd.Series("wait", frame.index).where(frame["subject_id"] % 12 == 0)

    frame = toy_ward(12_000, 2, 0.08, shun)
    frame["allergy"] = np.where(shun(frame).notna(), allergy, 0)
    advised = predict(learn_regions(frame).model, frame)["recommendation"] == "drug"
    assert advised.mean() > 0.4
    assert not advised[(frame["allergy"] != 0) | (frame["marker"] < -0.5)].any()


def test_advice_to_give_fluids_stops_at_the_most_that_clinicians_give(bundle):
    rules = [region.rule for region in bundle.model.regions if region.advice in ("fluids", "both")]
    assert rules
    assert all(1000 < test.high < 4000 for rule in rules for test in rule[-1:] if test.feature == "fluid_last_8h")
    assert all(any(test.feature == "fluid_last_8h" for test in rule) for rule in rules)


def test_it_advises_against_a_drug_that_harms():
    assert set(advice_of(learn_regions(toy_ward(12_000, 1, effect=-0.08)).model)) == {"wait"}


def test_it_stays_silent_when_treatment_does_nothing():
    models = [learn_regions(toy_ward(4000, seed, effect=0), seed=seed).model for seed in range(10)]
    models += [learn_regions(decision_table(simulate_icu(4000, seed, effects=False))).model for seed in range(3)]
    assert all(model.regions for model in models)
    assert sum(bool(advice_of(model)) for model in models) <= 1


def test_confounding_that_is_spread_over_many_features_is_not_taken_for_an_effect():
    wards = [diffuse_ward(6000, seed, 10 + 5 * seed, bent=bent) for seed in range(4) for bent in (False, True)]
    models = [learn_regions(frame).model for frame in wards]
    assert all(any(choice.advantage for choice in model.regions[0].choices) for model in models)
    assert sum(bool(advice_of(model)) for model in models) <= 1
    assert set(advice_of(learn_regions(diffuse_ward(12_000, 0, 20, effect=0.6)).model)) == {"drug"}


def test_a_text_column_is_adjusted_for():
    frame = diffuse_ward(8000, 0, 1)
    bands = pd.qcut(frame.pop("x0"), 12, labels=[f"Band {letter}" for letter in "abcdefghijkl"])
    frame = frame.assign(triage=bands, noise=np.random.default_rng(0).random(len(frame)), seen="01.02.2020")
    assert advice_of(learn_regions(frame.drop(columns="triage")).model) == ["wait"]
    learned = learn_regions(frame)
    assert (advice_of(learned.model), "triage" in learned.adjusted_text) == ([], True)


def test_a_feature_table_that_has_lost_a_column_keeps_its_scope(ward):
    frame = decision_table(ward).frame.drop(columns="weight")
    model = learn_regions(frame).model
    assert (model.can_alert, predict(model, frame)["region"].notna().any()) == (True, True)
    assert predict(model, frame.assign(comfort_care=1))["region"].isna().all()


def test_a_patient_unlike_any_in_training_gets_no_advice(helpful):
    rows = pd.DataFrame({"subject_id": [1, 2, 3], "time": 0, "severity": 0.0, "marker": [1, 50, np.nan], "noise": 0.0})
    answers = predict(helpful, rows).astype(object).fillna("-")
    assert answers["recommendation"].tolist() == ["drug", "-", "-"]
    assert answers["not_assessable"].tolist() == ["-", "-", "a value that a rule needs is not measured"]


def test_the_same_seed_gives_the_same_model_in_any_row_or_column_order():
    frame = toy_ward(600, 0, 0.05)
    assert (
        learn_regions(frame, seed=3).model
        == learn_regions(frame.sample(frac=1, random_state=0).iloc[:, ::-1], seed=3).model
    )


def test_rules_never_overlap_and_never_mix_running_a_vasopressor_with_not(bundle, ward):
    frame = decision_table(ward).frame
    meets = [np.all([c.holds(frame[c.feature].to_numpy()) for c in r.rule], axis=0) for r in bundle.model.regions]
    assert np.sum(meets, axis=0).max() == 1
    region = predict(bundle.model, frame)["region"]
    assert (region.fillna(0) == np.where(frame["action"].notna(), np.arange(1, len(meets) + 1) @ meets, 0)).all()
    assert (frame.groupby(region)["vasopressor_running"].nunique() == 1).all()


def test_a_rule_says_openly_when_it_goes_by_what_was_not_measured():
    frame = toy_ward(1500, 0, 0)
    frame["marker"] = frame["noise"].where(frame["marker"] <= -0.5)
    assert all("marker not measured" in region.words for region in learn_regions(frame).model.regions)


def test_max_regions_is_kept():
    assert len(learn_regions(decision_table(simulate_icu(2000)), RegionsConfig(max_regions=2)).model.regions) == 2


@pytest.mark.parametrize(
    "frame",
    [
        toy_ward(1, 0, 0),
        toy_ward(60, 0, 0.08),
        toy_ward(500, 0, 0).assign(action="wait"),
        toy_ward(500, 0, 0).assign(died=0),
        toy_ward(500, 0, 0).assign(severity=1.0, marker=0.0, noise=np.nan),
    ],
    ids=["one patient", "few patients", "one action", "no deaths", "constant features"],
)
def test_too_little_to_learn_from_gives_a_sound_model_without_advice(frame):
    assert predict(learn_regions(frame).model, frame)["recommendation"].isna().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.drop(columns="died"), "no column named died"),
        (lambda f: f.assign(action=None), "no row has an action"),
        (lambda f: f.assign(ward="4A"), "row 1: ward is '4A'"),
        (lambda f: f.assign(time=0), "two rows for one time"),
        (lambda f: f.assign(died=f["died"] * (f["time"] == 2)), "disagree on died"),
        (
            lambda f: f.assign(action=f["action"].where(f.index % 2 == 0, f["action"].str.title())),
            "look like one",
        ),
        (
            lambda f: f.assign(went_to=np.where(f["died"], np.where(f["severity"] > 0, "morgue", "died"), "home")),
            "went_to gives",
        ),
        (lambda f: f.assign(hadm_id=1.5), "hadm_id is an identifier"),
        (lambda f: f.assign(chart=7 * f["subject_id"] + 1000), "chart is an identifier"),
        (lambda f: f.assign(expired=3 * f["died"] + f["noise"] / 10), "expired gives the outcome away"),
        (lambda f: f.assign(day_of_death=f["noise"].where(f["died"] == 1)), "day_of_death gives the outcome away"),
        (
            lambda f: f.assign(followup=9 + f["severity"].abs(), left=(9 + f["severity"].abs()) / 24),
            "left gives the outcome",
        ),
    ],
)
def test_a_table_that_would_mislead_is_refused(change, message):
    with pytest.raises(ForkpointError, match=message):
        learn_regions(change(toy_ward(200, 0, 0)))


def test_the_icu_labels_may_be_in_any_case():
    frame = toy_ward(60, 0, 0).replace({"drug": "FLUIDS", "wait": "None"})
    frame.loc[0, "action"] = "none"
    assert learn_regions(frame).model.actions == ("none", "fluids")


def test_the_config_can_leave_a_column_out():
    frame = toy_ward(200, 0, 0).assign(hadm_id=1, ward="4A")
    assert learn_regions(frame, RegionsConfig(features=("Marker", "severity"))).candidates == ("marker", "severity")


def test_no_config_can_mix_patients_on_a_vasopressor_with_others(ward):
    regions = learn_regions(decision_table(ward), RegionsConfig(features=("heart_rate",))).model.regions
    assert regions
    assert all(region.words.startswith("MAP") and "vasopressor running" in region.words for region in regions)
