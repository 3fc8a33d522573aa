import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from forkpoint.base.errors import ForkpointError
from forkpoint.regions import DecisionRegions
from support.decisions import decisions_of


def table_of(treated, died, **columns):
    keys = {"subject_id": range(len(died)), "time": 0, "followup": 9}
    return pd.DataFrame(keys | {"action": np.where(treated, "treat", "wait"), "died": 1 * died} | columns)


def wards(count, seed=0, patients=8000):
    """Treatment does nothing, and wards with sicker patients give more of it."""
    random = np.random.default_rng(seed)
    ward = random.integers(count, size=patients)
    severity, draws = random.normal(size=count)[ward], random.random((3, patients))
    return table_of(draws[0] < expit(1.2 * severity), draws[1] < expit(1.2 * severity - 1), ward=ward, x=draws[2])


@pytest.mark.parametrize("table", [wards(40), wards(150).assign(ward=lambda it: "w" + it["ward"].astype(str))])
def test_many_categories_are_adjusted_for_whether_they_are_codes_or_words(table):
    assert DecisionRegions().fit(table).predict(table).isna().all()


def test_a_quantity_in_whole_numbers_is_no_code():
    random = np.random.default_rng(0)
    age = random.integers(18, 95, 20_000)
    table = table_of(random.random(len(age)) < expit((age - 60) / 8), random.random(len(age)) < 0.2, age=age)
    assert decisions_of(table).level_columns == ()


def test_rare_values_are_refused_only_if_they_confound():
    table = wards(1500).assign(ward=lambda it: "w" + it["ward"].astype(str))
    with pytest.raises(ForkpointError, match="ward bears on both treatment and survival"):
        decisions_of(table)
    assert len(decisions_of(table.assign(ward=table["ward"].sample(frac=1, random_state=0).to_numpy()))) == len(table)


@pytest.mark.parametrize(("words", "others_advised"), [(("Yes", "no"), True), (("penicillin", "no known"), False)])
def test_nobody_is_advised_what_a_column_of_words_rules_out(words, others_advised):
    random = np.random.default_rng(0)
    draws = random.random((4, 12_000))
    allergic = draws[0] < 0.15
    treated = draws[1] < np.where(allergic, 0.002, 0.5)
    died = draws[2] < expit(treated * np.where(allergic, 3, -0.7) - 1)
    table = table_of(treated, died, x=draws[3], allergy=np.where(allergic, *words))
    fitted = DecisionRegions().fit(table)
    advised = (fitted.predict(table) == "treat").to_numpy()
    assert (advised[allergic].any(), advised[~allergic].any()) == (False, others_advised)
    assert others_advised or any("allergy" in region.why_no_advice for region in fitted.model_.regions)


def test_an_evaluation_needs_new_patients_and_every_confounder():
    table, new = wards(10, patients=600), wards(10, 1, 600)
    fitted = DecisionRegions().fit(table)
    assert list(fitted.evaluate(new.assign(action=new["action"].str.title())).policies)[2:] == [
        "always:treat",
        "always:wait",
    ]
    for unfit, reason in ((table[::-1], "was trained on"), (new.assign(ward=np.nan), "no values of ward")):
        with pytest.raises(ForkpointError, match=reason):
            fitted.evaluate(unfit)
