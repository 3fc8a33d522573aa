import pandas as pd
import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.cohort import Cohort
from forkpoint.features import Hypotension, decision_table, parts
from forkpoint.features.studies import study_of
from support.records import at, cohort_of, low_maps


def actions(events):
    return decision_table(cohort_of({"a": events}, hours=7)).frame["action"].astype("str").fillna("-").tolist()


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
    frame = decision_table(cohort_of({"a": [*low_maps(7), (70, "fluid_bolus", 500, 200)]})).frame
    assert frame["action"][0] == "fluids"
    assert frame["fluid_last_8h"][:4].tolist() == [0, 0, 0, 500]


def test_a_low_map_followed_by_silence_goes_stale():
    assert actions(low_maps(1, value=55)) == ["none", "none", "-", "-", "-", "-"]


def test_decisions_begin_only_once_the_third_low_map_is_known():
    assert actions([(minute, "map", 58) for minute in range(50, 420, 60)])[:4] == ["-", "-", "none", "none"]


def test_the_flow_table_counts_each_rule():
    stays = {"first": low_maps(3), "second": low_maps(3), "child": low_maps(3), "well": [(50, "map", 80)]}
    table = decision_table(cohort_of(stays, subject_id=["p", "p", "q", "r"], age=[60, 60, 15, 60]))
    assert list(table.flow.values()) == [4, 3, 2, 1]
    assert set(table.frame["stay_id"]) == {"first"}


@pytest.mark.parametrize(
    ("died_hour", "rows", "died", "followup"), [(4.5, 4, 1, 4.5), (700, 11, 1, 700), (721, 11, 0, 720)]
)
def test_the_outcome_is_death_within_30_days_and_the_dead_have_no_rows(died_hour, rows, died, followup):
    frame = decision_table(cohort_of({"a": low_maps(12)}, died_at=at(60 * died_hour))).frame
    assert (len(frame), *frame[["died", "followup"]].iloc[0]) == (rows, died, followup)


def test_the_number_of_stays_done_at_once_changes_nothing(ward, monkeypatch):
    whole = decision_table(ward)
    monkeypatch.setattr(parts, "STAYS_AT_ONCE", 3)
    pd.testing.assert_frame_equal(decision_table(ward).frame, whole.frame)
    assert list(whole.flow.values())[-1] == whole.frame["stay_id"].nunique()


def test_shuffling_a_cohort_changes_nothing(ward):
    stays, events = (table.sample(frac=1, random_state=0) for table in (ward.stays, ward.events))
    shuffled = Cohort.build(stays, events, source="", simulated=True)
    pd.testing.assert_frame_equal(decision_table(shuffled).frame, decision_table(ward).frame)


def test_cutting_a_cohort_changes_no_earlier_row(ward):
    whole = decision_table(ward).frame.set_index(["stay_id", "time"])
    admitted = ward.events["stay_id"].map(ward.stays.set_index("stay_id")["admitted"]).astype("datetime64[us]")
    for hours in (2, 7, 30):
        cut_at = ward.stays["admitted"] + pd.Timedelta(hours=hours, seconds=1)
        stays = ward.stays.assign(discharged=ward.stays["discharged"].clip(upper=cut_at), died_at=pd.NaT)
        events = ward.events[ward.events["available"] <= admitted + pd.Timedelta(hours=hours)]
        cut = decision_table(Cohort.build(stays, events, source="", simulated=True))
        rows = cut.frame.set_index(["stay_id", "time"])
        assert rows["action"].count() > 20
        pd.testing.assert_frame_equal(rows[cut.spec.names], whole.loc[rows.index, cut.spec.names])
        assert rows["action"].count() == whole.query("time <= @hours")["action"].count()


def test_the_paper_preset_has_the_papers_123_features():
    table = decision_table(cohort_of({"a": low_maps(13)}, hours=13), study_of("hypotension", "paper"))
    ours = {"urine_last_hour", "urine_last_8h", "vasopressor_running", "vasopressor_rate", "hours_off_vasopressor"}
    assert len(set(table.features) - ours) == 123


def test_ethnicity_is_no_input_unless_asked_for():
    cohort = cohort_of({"a": low_maps(3)}, ethnicity="ASIAN")
    table = decision_table(cohort)
    assert (table.frame["ethnicity"][0], table.text_columns, "not_white" in table.frame) == ("ASIAN", [], False)
    assert decision_table(cohort, Hypotension(ethnicity_is_feature=True)).frame["not_white"][0] == 1


def test_the_paper_preset_selects_on_the_future_and_uses_its_own_doses():
    events = [(minute, "map", 58) for minute in (50, 400, 500)]
    events += [(30, "phenylephrine", 1), (30, "angiotensin_ii", 0.02), (70, "operating_room_blood", 300)]
    ours, paper = (decision_table(cohort_of({"a": events}), study_of("hypotension", p)) for p in (None, "paper"))
    assert (ours.frame["action"].first_valid_index(), paper.frame["action"][0]) == (8, "both")
    assert [table.frame["vasopressor_rate"][0] for table in (ours, paper)] == pytest.approx([0.3, 0.45])
    assert decision_table(cohort_of({"a": events}, hours=11.9), study_of("hypotension", "paper")).frame.empty


def test_the_grid_the_threshold_and_the_bolus_are_settings():
    events = [*low_maps(12, value=68), (130, "fluid_bolus", 250), (230, "fluid_bolus", 250), (300, "fluid_bolus", 250)]
    study = Hypotension(step_hours=2, last_hour=6, low_map=70, least_bolus_ml=500)
    frame = decision_table(cohort_of({"a": events}), study).frame
    assert (frame["time"].tolist(), frame["action"].tolist()) == ([2, 4, 6], ["fluids", "none", "none"])


def test_a_setting_that_names_no_treatment_is_refused():
    with pytest.raises(ForkpointError, match="vasopressors name 'lactate'"):
        decision_table(cohort_of({"a": low_maps(3)}), Hypotension(vasopressors={"lactate": 1}))


def test_dobutamine_is_no_vasopressor():
    assert actions([*low_maps(7), (30, "dobutamine", 5)])[0] == "none"


def test_the_treatment_history_of_a_worked_example():
    events = [*low_maps(2), (125, "fluid_bolus", 500), (170, "map", 66), (200, "norepinephrine", 0.1)]
    events += [(230, "map", 70), (270, "norepinephrine", 0)]
    frame = decision_table(cohort_of({"a": events})).frame.set_index("time")
    names = ["hours_since_treatment", "fluid_when_last_treated", "vasopressor_when_last_treated", "map_response"]
    assert frame.loc[2, names].fillna(-1).tolist() == [-1, 0, 0, -1]
    assert frame.loc[3, names].tolist() == pytest.approx([55 / 60, 500, 0, 8])
    assert frame.loc[6, names].tolist() == pytest.approx([1.5, 0, 6, 4])


@pytest.mark.parametrize(("sex", "creatinine", "gfr"), [("F", 0.7, 99), ("M", 1.0, 86), ("M", 3.0, 23)])
def test_gfr_follows_ckd_epi_2021(sex, creatinine, gfr):
    frame = decision_table(cohort_of({"a": [*low_maps(2), (1, "creatinine", creatinine)]}, sex=sex)).frame
    assert round(frame["gfr"][0]) == gfr


def test_stays_whose_treatments_or_outcome_went_unrecorded_are_left_out():
    gaps = {
        f"{kind}_recorded": [n != m for m in range(4)] for n, kind in enumerate(["outcome", "infusions", "boluses"])
    }
    table = decision_table(cohort_of(dict.fromkeys("abcd", low_maps(3)), **gaps))
    assert (list(table.flow.values()), set(table.frame["stay_id"])) == ([4, 4, 4, 3, 2, 1, 1], {"d"})


def test_there_are_no_decisions_after_the_outcome_is_settled():
    assert decision_table(cohort_of({"a": low_maps(12)}), Hypotension(outcome_hours=4)).frame["time"].max() == 3


def test_one_changed_equivalent_leaves_the_presets_others():
    factors = study_of("hypotension", "paper", {"vasopressors": {"dopamine": 0.02}}).vasopressors
    assert (factors["dopamine"], factors["phenylephrine"]) == (0.02, 0.45)
