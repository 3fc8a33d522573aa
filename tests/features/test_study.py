import pandas as pd
import pytest

from forkpoint.cohort import Cohort
from forkpoint.features import hypotension_table, study
from support.records import at, cohort_of, low_maps


def actions(events):
    return hypotension_table(cohort_of({"a": events}, hours=7)).frame["action"].astype("str").fillna("-").tolist()


def test_a_state_is_paired_with_the_next_hours_action():
    treatments = [
        (70, "fluid_bolus", 500),
        (190, "norepinephrine", 0.1),
        (250, "fluid_bolus", 250),
        (300, "norepinephrine", 0),
    ]
    assert actions(low_maps(7) + treatments) == ["fluids", "none", "vasopressors", "both", "none", "none"]


def test_a_treatment_on_the_hour_closes_that_hour():
    treatments = [(120, "fluid_bolus", 500), (240, "norepinephrine", 0.1)]
    assert actions(low_maps(7) + treatments)[:4] == ["fluids", "none", "vasopressors", "vasopressors"]


def test_small_boluses_count_only_if_the_hour_adds_up_to_200():
    boluses = [(70, "fluid_bolus", 100), (80, "fluid_bolus", 100), (130, "fluid_bolus", 199)]
    assert actions(low_maps(7) + boluses)[:2] == ["fluids", "none"]


def test_a_bolus_charted_late_is_an_action_at_once_but_no_feature_until_known():
    frame = hypotension_table(cohort_of({"a": [*low_maps(7), (70, "fluid_bolus", 500, 200)]})).frame
    assert frame["action"][0] == "fluids"
    assert frame["fluid_last_8h"][:4].tolist() == [0, 0, 0, 500]


def test_a_low_map_followed_by_silence_goes_stale():
    assert actions(low_maps(1, value=55)) == ["none", "none", "-", "-", "-", "-"]


def test_decisions_begin_only_once_the_third_low_map_is_known():
    assert actions([(minute, "map", 58) for minute in range(50, 420, 60)])[:4] == ["-", "-", "none", "none"]


def test_the_flow_table_counts_each_rule():
    stays = {"first": low_maps(3), "second": low_maps(3), "child": low_maps(3), "well": [(50, "map", 80)]}
    table = hypotension_table(cohort_of(stays, subject_id=["p", "p", "q", "r"], age=[60, 60, 15, 60]))
    assert list(table.flow.values()) == [4, 3, 2, 1]
    assert set(table.frame["stay_id"]) == {"first"}


@pytest.mark.parametrize(
    ("died_hour", "rows", "died", "followup"), [(4.5, 4, 1, 4.5), (700, 11, 1, 700), (721, 11, 0, 720)]
)
def test_the_outcome_is_death_within_30_days_and_the_dead_have_no_rows(died_hour, rows, died, followup):
    frame = hypotension_table(cohort_of({"a": low_maps(12)}, died_at=at(60 * died_hour))).frame
    assert (len(frame), *frame[["died", "followup"]].iloc[0]) == (rows, died, followup)


def test_the_number_of_stays_done_at_once_changes_nothing(ward, monkeypatch):
    whole = hypotension_table(ward)
    monkeypatch.setattr(study, "STAYS_AT_ONCE", 3)
    pd.testing.assert_frame_equal(hypotension_table(ward).frame, whole.frame)
    assert list(whole.flow.values())[-1] == whole.frame["stay_id"].nunique()


def test_shuffling_a_cohort_changes_nothing(ward):
    stays, events = (table.sample(frac=1, random_state=0) for table in (ward.stays, ward.events))
    shuffled = Cohort.build(stays, events, source="", simulated=True)
    pd.testing.assert_frame_equal(hypotension_table(shuffled).frame, hypotension_table(ward).frame)
