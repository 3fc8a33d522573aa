import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from forkpoint.regions import RegionsConfig, learn_regions, predict
from forkpoint.regions.additive import fit_logistic
from forkpoint.regions.advantage import Advantage, estimate_advantages
from forkpoint.regions.advice import Findings, choose_advice
from forkpoint.regions.course import Course
from forkpoint.regions.leads import Lead
from forkpoint.regions.nuisance import Nuisance
from support.decisions import decisions_of, known
from support.toy_ward import toy_ward


def advice(leads, *findings):
    def advantages(z):
        return {} if z is None else {0: Advantage(z / 100, 0.01, np.tile([0.001, -0.001], 50))}

    found = [Findings(advantages(outcome), advantages(course), advantages(outcome)) for outcome, course in findings]
    planned = [Lead(None, 0, worth) if worth else Lead(None, None) for worth in leads]
    return [it and it.basis for it in choose_advice(planned, found, 0.04, np.random.default_rng(0))]


def test_the_regression_equals_scikit_learns():
    random = np.random.default_rng(0)
    terms = (random.normal(size=(3000, 6)) @ random.normal(size=(6, 6))).astype(np.float32)
    classes = (terms[:, :3] + random.gumbel(size=(3000, 3)) + [2, 0, -1]).argmax(axis=1)
    slopes, _ = fit_logistic(terms, classes, 20)
    expected = LogisticRegression(C=1 / 20, tol=1e-8).fit(terms, classes).coef_
    np.testing.assert_allclose(slopes.T - slopes.mean(axis=1), expected, atol=0.01)


def test_advantage_intervals_cover_the_truth_despite_confounding_and_a_useless_outcome_model():
    covered = 0
    for seed in range(100):
        decisions = decisions_of(toy_ward(800, seed, 0.05))
        region = decisions.take(decisions.column("marker") > -0.5)
        drug = estimate_advantages(region, known(region), [region.survived])[0][0].interval
        covered += drug.low <= 0.05 * np.mean(region.action != 0) <= drug.high
    assert covered >= 90


def test_an_action_that_helps_those_who_often_get_it_but_harms_the_many_who_do_not_has_no_advantage():
    random = np.random.default_rng(1)
    frame = toy_ward(20_000, 0, 0).query("time == 0").reset_index(drop=True)
    often = (frame["severity"] > 0.7).to_numpy()
    chance = np.where(often, 0.5, 0.04)
    treated = random.random(len(frame)) < chance
    died = random.random(len(frame)) < 0.3 + treated * np.where(often, -0.1, 0.15)
    decisions = decisions_of(frame.assign(action=np.where(treated, "drug", "wait"), died=died))
    nuisance = Nuisance(np.column_stack([chance, 1 - chance])[decisions.row], np.full(len(frame), 0.7))
    assert estimate_advantages(decisions, nuisance, [decisions.survived])[0][0].value < 0


def test_an_action_that_many_patients_could_never_get_is_not_judged():
    decisions = decisions_of(toy_ward(800, 0, 0.05))
    assert 0 not in estimate_advantages(decisions, known(decisions), [decisions.survived])[0]


def test_the_bar_rises_with_the_number_of_comparisons_and_is_lowest_for_a_lead():
    assert advice([0], (2.2, None)) == ["outcomes"]
    assert advice([0] * 10, (2.2, None), *[(0, None)] * 9) == [None] * 10
    assert advice([5, 0], (2.2, None), (2.2, None)) == ["outcomes", None]


@pytest.mark.parametrize(
    ("worth", "outcome", "basis"), [(1, 1.5, "course"), (1, 1.0, None), (1, -1, None), (0, 1.5, None)]
)
def test_the_course_supports_only_a_lead_and_only_if_outcomes_agree(worth, outcome, basis):
    assert advice([worth], (outcome, 9)) == [basis]


def test_outcomes_bear_the_course_out_over_all_regions_but_may_contradict_it_in_none():
    assert advice([1, 1, 1], (1.8, 9), (1.0, 9), (-0.1, 9)) == ["course", "course", None]
    assert advice([1, 1], (1.0, 9), (0.3, 9)) == [None, None]


def test_the_course_is_blind_to_a_column_that_records_the_last_action():
    frame = toy_ward(2000, 0, 0)
    frame["doses"] = (frame["action"] == "drug").groupby(frame["subject_id"]).transform(lambda it: it.cumsum() - it)
    decisions = decisions_of(frame)
    assert Course(decisions, known(decisions), 1).names == ["marker", "noise", "severity"]


def many_states(stays, seed, effect):
    """In each of 40 states one of three actions adds `effect`, and clinicians have a favourite of their own."""
    random = np.random.default_rng(seed)
    state = random.integers(40, size=stays)
    action = np.where(random.random(stays) < 0.3 + state % 2 / 10, state // 2 % 3, random.integers(3, size=stays))
    died = random.random(stays) > expit((state - 20) / 20) * 0.8 + effect * (action == state * 7 // 3 % 3)
    columns = {"row": state // 8, "column": state % 8, "action": action, "died": died}
    return pd.DataFrame(columns).rename(columns={"row": "line"}).assign(subject_id=range(stays), time=0, followup=1)


def test_one_test_of_the_whole_policy_finds_many_small_effects_and_none_where_there_are_none():
    config = RegionsConfig(evidence="policy", max_regions=60)
    frame = many_states(12_000, 0, 0.15)
    model = learn_regions(frame, config).model
    helping = (8 * frame["line"] + frame["column"]) * 7 // 3 % 3
    assert (predict(model, frame)["recommendation"] == helping.astype("str")).mean() > 0.8
    assert {region.basis for region in model.regions if region.advice} == {"whole policy"}
    idle = [learn_regions(many_states(4000, seed, 0), config).model for seed in range(4)]
    assert not any(region.advice for model in idle for region in model.regions)
