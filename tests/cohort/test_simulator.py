import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from forkpoint.base.errors import ForkpointError
from forkpoint.cohort import Cohort, simulate_icu
from forkpoint.cohort.concepts import catalogue
from forkpoint.cohort.simulator.runs import write_simulated_icu
from forkpoint.features import decision_table


@pytest.fixture(scope="module")
def paper_size():
    return simulate_icu(15_653, seed=3)


@pytest.fixture(scope="module")
def decisions(paper_size):
    return decision_table(paper_size).frame.dropna(subset="action")


def test_it_follows_its_seed_in_memory_and_on_disk(tmp_path):
    write_simulated_icu(tmp_path / "c", 20, 3)
    pd.testing.assert_frame_equal(Cohort.load(tmp_path / "c").events, simulate_icu(20, 3).events)
    assert not simulate_icu(20, 3).events["value"].equals(simulate_icu(20, 4).events["value"])


def test_it_has_the_papers_scale(decisions):
    shares = decisions["action"].value_counts(normalize=True, sort=False)
    assert shares.tolist() == pytest.approx([0.83, 0.03, 0.12, 0.02], abs=0.01)
    assert len(decisions) == pytest.approx(137_000, rel=0.03)
    assert decisions.groupby("stay_id")["died"].first().mean() == pytest.approx(0.11, abs=0.01)


def test_its_events_are_possible_and_its_labs_irregular_and_late(paper_size):
    events = paper_size.events
    for name, extremes in events.groupby("concept")["value"].agg(["min", "max"]).iterrows():
        low, high = catalogue().concepts[name].range
        assert low <= extremes["min"] <= extremes["max"] <= high
    assert (events["time"].to_numpy().view(int) < paper_size.left[events["stay_id"].cat.codes]).all()
    labs = events[events["concept"] == "creatinine"]
    delay, gap = labs["available"] - labs["time"], labs.groupby("stay_id")["time"].diff()
    assert delay.quantile(0.1) < pd.Timedelta(hours=1) < pd.Timedelta(minutes=90) < delay.quantile(0.9)
    assert gap.quantile(0.9) > 5 * gap.quantile(0.1)


def test_its_clinicians_agree_on_most_patients_and_differ_on_some(decisions):
    untreated = decisions[decisions["vasopressor_running"] == 0]
    seen = untreated[["map", "heart_rate", "lactate", "spo2"]]
    usual = HistGradientBoostingClassifier(max_iter=30).fit(seen, untreated["action"]).predict_proba(seen).max(axis=1)
    assert (usual > 0.9).mean() > 0.7
    assert (usual < 0.7).mean() > 0.02


def test_with_no_effects_the_treated_still_die_more():
    deaths = decision_table(simulate_icu(4000, 0, effects=False)).frame.groupby("action")["died"].mean()
    assert min(deaths["fluids"], deaths["vasopressors"]) > deaths["none"] + 0.05


def test_nearly_all_of_the_sepsis_mix_has_sepsis():
    frame = decision_table(simulate_icu(2000, 0, study="sepsis"), "sepsis").frame
    assert frame["stay_id"].nunique() > 1950
    assert frame.drop(columns=["action", "hours_in_icu"]).notna().mean().min() > 0.25
    assert frame.groupby("died")["sofa"].mean().diff()[1] > 0.5


def test_too_many_patients_are_refused():
    with pytest.raises(ForkpointError, match="from 1 to 1,000,000"):
        simulate_icu(10**9)


def test_in_the_sepsis_mix_a_vasopressor_starts_only_just_after_a_row():
    frame = decision_table(cohort := simulate_icu(500, 0, study="sepsis"), "sepsis").frame
    onset = cohort.events[cohort.events["concept"] == "culture"].set_index("stay_id")["time"]
    rates = cohort.events[cohort.events["concept"] == "norepinephrine"]
    starts = rates[rates.groupby("stay_id")["value"].shift(fill_value=0) == 0].set_index("stay_id")["time"]
    hours = (starts - onset.reindex(starts.index)).dt.total_seconds() / 3600
    assert (hours[hours > 0] % 4 < 0.5).all()
    assert (frame.query("vasopressor_running == 0")["action"] == "vasopressors").sum() > 50
