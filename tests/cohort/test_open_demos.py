"""PhysioNet's open demos, against counts taken from their raw files."""

import shutil
from functools import cache

import pandas as pd
import pytest

from forkpoint.features import Sepsis, decision_table
from forkpoint.features.studies import study_of
from forkpoint.regions import learn_regions
from support.sources import DEMOS, open_demo, read

PRESSORS = ["norepinephrine", "epinephrine", "dopamine", "phenylephrine", "vasopressin"]


@cache
def demo(kind):
    return read(kind, open_demo(kind))


@pytest.mark.parametrize(
    ("kind", "stays", "hypotensive", "on_vasopressors", "deaths"),
    [
        ("mimic3", 136, 88, 47, 40),
        ("mimic4", 140, 87, 52, 15),
        ("meds", 140, 87, 52, 15),
        ("eicu", 2520, 1176, 243, 212),
    ],
)
def test_the_counts_of_stays(kind, stays, hypotensive, on_vasopressors, deaths):
    """In eICU, four more stays have a third low MAP that is an artefact or is outside the stay."""
    cohort = demo(kind)
    events, died = cohort.events, cohort.stays["died_at"]
    lows = events[(events["concept"] == "map") & (events["value"] < 65)]["stay_id"].value_counts()
    assert (len(cohort.stays), (lows >= 3).sum()) == (stays, hypotensive)
    assert events[events["concept"].isin(PRESSORS)]["stay_id"].nunique() == on_vasopressors
    assert (died.count() if kind == "eicu" else died.nunique()) == deaths


def test_every_map_row_is_kept_or_counted():
    raw = pd.read_csv(open_demo("mimic4") / "icu/chartevents.csv.gz", usecols=["itemid"])["itemid"]
    cohort = demo("mimic4")
    dropped = sum(count for note, count in cohort.about.notes.items() if note.startswith("map: dropped"))
    assert (cohort.events["concept"] == "map").sum() + dropped == raw.isin([220052, 225312, 220181]).sum()


def test_the_papers_rules_leave_31_stays_of_mimic_3():
    assert decision_table(demo("mimic3"), study_of("hypotension", "paper")).frame["stay_id"].nunique() == 31


@pytest.mark.parametrize("kind", DEMOS)
@pytest.mark.parametrize("study", ["hypotension", "sepsis"])
def test_each_demo_gives_a_table_that_trains_and_earns_no_advice(kind, study):
    table = decision_table(demo(kind), Sepsis(require_culture=kind != "meds") if study == "sepsis" else study)
    assert table.frame["action"].count() > 200
    model = learn_regions(table).model
    assert model.can_alert
    assert not any(region.advice for region in model.regions)


def test_meds_differs_from_the_csv_form_only_by_having_no_result_times(tmp_path):
    meds, csv = (decision_table(demo(kind)).frame for kind in ("meds", "mimic4"))
    same = [name for name in csv if "map" in name or "vasopressor" in name or "fluid" in name]
    same += ["stay_id", "time", "action", "died", "followup"]
    pd.testing.assert_frame_equal(meds[same], csv[same], rtol=1e-5)
    assert 0 < (meds["lactate"].fillna(0) != csv["lactate"].fillna(0)).mean() < 0.005

    shutil.copytree(open_demo("mimic4"), tmp_path / "copy", copy_function=shutil.copyfile)
    labs = tmp_path / "copy/hosp/labevents.csv.gz"
    pd.read_csv(labs, dtype=str).assign(storetime="").to_csv(labs, index=False)
    undelayed = decision_table(read("mimic4", tmp_path / "copy")).frame
    pd.testing.assert_frame_equal(meds.filter(like="lactate"), undelayed.filter(like="lactate"))
