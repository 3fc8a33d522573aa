import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forkpoint.alerting.messages import StayMessage
from forkpoint.alerting.replay import Replay
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import MINUTE, NO_TIME
from forkpoint.cohort import simulate_icu
from forkpoint.features import Sepsis, decision_table
from forkpoint.features.feature_sets import spec_of
from forkpoint.features.onset import sepsis_onsets
from forkpoint.features.studies import study_of
from support.records import at, cohort_of
from support.slow_features import Seen, slow_features

H = 60
ILL = [(0, "platelets", 90)]
TOLD = [(30, "sepsis_onset", 1)]


def onset(events, study=None, hours=200):
    """In minutes. Another stay has the kinds of event without which a cohort is refused."""
    cohort = cohort_of({"a": events, "b": [(0, "antibiotic", 1), (0, "culture", 1)]}, hours=hours)
    found = sepsis_onsets(cohort, spec_of(study or Sepsis()))[0][0]
    return None if found == NO_TIME else (found - cohort.admitted[0]) / MINUTE


def sofa(events, hour=0):
    frame = decision_table(cohort_of({"a": [(hour * H + 30, "sepsis_onset", 1), *events]}, hours=50), "sepsis").frame
    return frame["sofa"][0]


@pytest.mark.parametrize(
    ("events", "points"),
    [
        ([], 0),
        ([("platelets", 150)], 0),
        ([("platelets", 19)], 4),
        ([("bilirubin", 1.2)], 1),
        ([("bilirubin", 11.9)], 3),
        ([("creatinine", 3.4)], 2),
        ([("gcs", 13)], 1),
        ([("gcs", 6)], 3),
        ([("map", 69)], 1),
        ([("map", 69), ("dobutamine", 1)], 2),
        ([("dopamine", 15)], 3),
        ([("norepinephrine", 0.1)], 3),
        ([("norepinephrine", np.nan)], 3),
        ([("epinephrine", 0.11)], 4),
        ([("po2", 84)], 0),
        ([("fio2", 100), ("po2", 90)], 2),
        ([("fio2", 100), ("po2", 90), ("ventilation", 1)], 4),
        ([("platelets", 99), ("creatinine", 5), ("gcs", 12), ("map", 60)], 9),
    ],
)
def test_sofa_follows_the_published_table(events, points):
    assert sofa([(10, *event) for event in events]) == points


def test_sofa_takes_the_worst_of_a_day_and_judges_urine_only_after_one():
    recovering = [(H, "platelets", 40), (5 * H, "platelets", 200)]
    assert (sofa(recovering, 24), sofa(recovering, 25)) == (3, 0)
    assert (sofa([(10 * H, "urine", 150)], 23), sofa([(10 * H, "urine", 150)], 24)) == (0, 4)


@pytest.mark.parametrize(
    ("antibiotic", "culture", "found"), [(1, 25, 25), (1, 25.1, None), (73, 1, 73), (73.1, 1, None), (-5, -9, 0)]
)
def test_suspicion_needs_an_antibiotic_and_a_culture_close_in_time(antibiotic, culture, found):
    assert onset([*ILL, (antibiotic * H, "antibiotic", 1), (culture * H, "culture", 1)]) == (found and found * H)


@pytest.mark.parametrize(
    ("drawn", "known", "found"), [(28, 29, None), (29, 30, 100), (120, 124, 124), (120, 125, None)]
)
def test_the_sofa_must_be_high_near_the_suspicion_and_time_zero_waits_for_its_result(drawn, known, found):
    events = [(100 * H, "antibiotic", 1), (100 * H, "culture", 1), (drawn * H, "platelets", 90, known * H)]
    assert onset(events) == (found and found * H)


def test_the_paper_preset_starts_a_day_early_but_not_before_admission():
    paper = study_of("sepsis", "paper")
    assert [onset([(hour * H, "sepsis_onset", 1)], paper) for hour in (30, 10)] == [6 * H, 0]


def test_a_recorded_onset_is_taken_as_it_is():
    assert (
        onset([*ILL, (0, "antibiotic", 1), (0, "culture", 1), (90, "sepsis_onset", 1), (200, "sepsis_onset", 1)]) == 90
    )


def test_a_cohort_with_no_cultures_needs_the_setting():
    cohort = cohort_of({"a": [*ILL, (60, "antibiotic", 1)]})
    with pytest.raises(ForkpointError, match="require_culture = false"):
        decision_table(cohort, "sepsis")
    assert decision_table(cohort, Sepsis(require_culture=False)).frame["hours_in_icu"][0] == 1


evidence = st.builds(
    lambda hour, what, delay: (hour * 6 * H, *what, (hour + delay) * 6 * H),
    st.integers(0, 16),
    st.sampled_from([("antibiotic", 1), ("culture", 1)] * 2 + [("map", 60), ("gcs", 14), ("urine", 300)]),
    st.sampled_from([0, 0, 1]),
)


@settings(max_examples=60)
@given(st.lists(evidence, min_size=4, max_size=12))
def test_the_onset_equals_a_search_of_every_moment(events):
    seen = [Seen(0, 0, "admission", 1, False), *(Seen(time, known, what, v, False) for time, what, v, known in events)]
    ill = [now for now in range(0, 121 * H, 6 * H) if slow_features(seen, now)["sofa"] >= 2]
    drugs, cultures = ([event for event in seen if event.concept == name] for name in ("antibiotic", "culture"))
    candidates = [
        max(now, drug.known, culture.known)
        for drug in drugs
        for culture in cultures
        for now in ill
        if -72 * H <= culture.time - drug.time <= 24 * H and -48 * H <= now - min(drug.time, culture.time) <= 24 * H
    ]
    assert onset(events) == min(candidates, default=None)


def test_rows_count_from_the_onset_and_the_action_is_the_next_four_hours():
    events = [*TOLD, (5 * H, "norepinephrine", 0.1), (9 * H, "norepinephrine", 0), (17 * H, "comfort_care", 1)]
    frame = decision_table(cohort_of({"a": events}, hours=60), "sepsis").frame
    assert frame["time"].tolist() == list(range(0, 37, 4))
    assert frame["action"].dropna().tolist() == ["none", "vasopressors", "vasopressors", "none", "none"]
    assert frame[["died", "followup"]].iloc[0].tolist() == [0, 40]


def test_a_patient_who_leaves_the_icu_stays_at_risk_with_no_decisions():
    frame = decision_table(cohort_of({"a": TOLD}, hours=6, died_at=at(18 * H + 30)), "sepsis").frame
    assert (frame["time"].tolist(), frame["action"].count()) == ([0, 4, 8, 12, 16], 2)
    assert frame[["died", "followup"]].iloc[0].tolist() == [1, 18]


def test_the_paper_preset_has_its_one_baseline_and_13_other_covariates():
    assert len(decision_table(cohort_of({"a": TOLD}), study_of("sepsis", "paper")).features) == 14


def test_sepsis_3_finds_the_moment_at_which_the_simulated_team_acted():
    cohort = simulate_icu(400, 2)
    cultured = cohort.events[cohort.events["concept"] == "culture"].set_index("stay_id")["time"]
    onsets = pd.Series(sepsis_onsets(cohort, spec_of(Sepsis()))[0].view("datetime64[us]"), cohort.stays["stay_id"])
    assert len(cultured) > 100
    assert onsets.dropna().to_dict() == cultured.to_dict()


def test_a_replay_for_a_sepsis_model_sends_the_onset():
    cohort = cohort_of({"a": [*ILL, (60, "antibiotic", 1), (90, "culture", 1)]})
    messages = [
        message for entry in Replay(cohort, "m/1", "", spec_of(Sepsis())).entries() for message in entry.messages
    ]
    told = [message.clock for message in messages if isinstance(message, StayMessage) and message.has("sepsis_onset")]
    assert told == [cohort.admitted[0] + 90 * MINUTE]
