"""Regions 1, 3 and 2 have rising death rates. A MAP of 58 is in region 1, and one of 50 in region 2."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forkpoint.alerting import stay_histories
from forkpoint.alerting.amendments import CORRECTED, RETRACTED, standing
from forkpoint.alerting.entry_rule import AlertRules, Presence, step
from forkpoint.alerting.messages import Answer, Entry, ModelChange, Tick
from forkpoint.alerting.reviews import Standing
from forkpoint.alerting.served import LocalDecider, ServedModel
from forkpoint.base.errors import NotFoundError
from forkpoint.base.records import DAY, MINUTE
from forkpoint.features.conditions import Condition
from forkpoint.features.events import EVENT
from forkpoint.features.feature_sets import spec_of
from forkpoint.features.studies import Hypotension
from forkpoint.services.alerts.alert_stream import alert_dict
from support.feeds import DECIDER, ENTERING, FEED, told, watching
from support.models import plain_decider, plain_model

ENTERED = (70, "entered", 1)


def outcome_of(*messages, decider=DECIDER, **rules):
    return watching(decider, rules=AlertRules(**rules)).process([Entry(FEED, "", messages)])


def brief(notices):
    return [(it.time // MINUTE, it.kind, alert_dict(it)["region"]) for it in notices]


def pressures(*readings):
    return [told(minute, (minute, "map", value)) for minute, value in readings]


def test_coming_back_within_the_refractory_period_is_recorded_and_alerts_only_if_it_lasts():
    outcome = outcome_of(ENTERING, *pressures((80, 70), (90, 58), (100, 70), (110, 58), (129, 58), (131, 58)))
    assert brief(outcome.alerts) == [ENTERED, (80, "left", 1), (131, "entered", 1)]
    assert [(it.time // MINUTE, it.reason) for it in outcome.suppressed] == [
        (m, "within the refractory period") for m in (90, 110)
    ]
    assert outcome.alerts[1].refers_to == outcome.alerts[0].id


def test_a_dip_shorter_than_the_dwell_time_is_recorded_and_a_brief_recovery_ends_nothing():
    outcome = outcome_of(ENTERING, *pressures((75, 70), (80, 58), (90, 58), (92, 70), (95, 58)), dwell_minutes=10)
    assert (brief(outcome.alerts), [it.reason for it in outcome.suppressed]) == (
        [(90, "entered", 1)],
        ["left within the dwell time"],
    )


@given(
    st.lists(st.integers(0, 3), max_size=30), st.sampled_from([0, 3, 100]), st.sampled_from([0, 0.1, 24]), st.booleans()
)
def test_no_setting_hides_a_move_to_a_higher_death_rate_and_each_alert_ends_before_the_next(
    path, dwell, quiet, snoozed
):
    risks, rules = [0, 0.1, 0.3, 0.2], AlertRules(dwell_minutes=dwell, refractory_hours=quiet)
    now, standing_alert = Presence(snoozed_until=DAY * snoozed, snoozed_risk=1), None
    for minute, (before, region) in enumerate(pairwise([0, *path])):
        now, moves = step(now, minute * MINUTE, region, "", risks, rules)
        for move in moves:
            if move.kind in ("entered", "left"):
                assert standing_alert == (move.region if move.kind == "left" else None)
                standing_alert = move.region if move.kind == "entered" else None
        if before and risks[region] > risks[before]:
            assert risks[standing_alert or 0] >= risks[region]


def test_silent_mode_records_what_would_have_fired_and_its_end_raises_what_is_owed():
    outcome = outcome_of(ENTERING, ModelChange("m/1"), Tick(71 * MINUTE), silent=True)
    assert (brief(outcome.suppressed), brief(outcome.alerts)) == ([ENTERED], [(71, "entered", 1)])
    assert alert_dict(outcome.suppressed[0])["reason"] == "silent mode"


def test_answers_are_recorded_once_and_a_snooze_holds_back_only_what_is_no_worse():
    [alert] = outcome_of(ENTERING).alerts
    seen, snoozed = (
        Answer(71 * MINUTE, "a", alert.id, kind, "a nurse", minutes=n)
        for kind, n in (("acknowledged", 0), ("snoozed", 60))
    )
    outcome = outcome_of(
        ENTERING, seen, seen, snoozed, *pressures((80, 70), (90, 58), (95, 70), (100, 50)), refractory_hours=0
    )
    assert [it.kind for it in outcome.alerts] == ["entered", "acknowledged", "snoozed", "left", "entered"]
    assert [it.reason for it in outcome.suppressed] == ["snoozed"]


@pytest.mark.parametrize("amendment", [(45, RETRACTED), (math.nan, RETRACTED), (75, CORRECTED)])
def test_an_alert_whose_evidence_is_retracted_is_withdrawn_and_resending_does_not_revive_it(amendment):
    recovered, wrong = pressures((80, 70), (200, 45))
    undone = told(205, (200, "map", amendment[0]), status=amendment[1])
    alerts = outcome_of(ENTERING, recovered, wrong, undone, wrong, undone, Tick(300 * MINUTE)).alerts[2:]
    assert (brief(alerts), alerts[1].refers_to) == ([(200, "entered", 2), (205, "withdrawn", 2)], alerts[0].id)
    assert outcome_of(ENTERING, recovered, undone, wrong, Tick(210 * MINUTE)).alerts[2:] == []


def test_an_alert_that_other_evidence_bears_out_stands_and_one_that_has_ended_can_still_be_withdrawn():
    first, undone = [ENTERING, *pressures((80, 70), (200, 45))], told(220, (200, "map", 45), status=RETRACTED)
    assert brief(outcome_of(*first, *pressures((210, 48)), undone).alerts)[2:] == [(200, "entered", 2)]
    assert brief(outcome_of(*first, *pressures((210, 70)), undone).alerts)[3:] == [
        (210, "left", 2),
        (220, "withdrawn", 2),
    ]


@given(st.randoms(use_true_random=True))
def test_repeats_disorder_and_amendments_leave_what_clean_input_would(random):
    clean = [(minute, random.choice(["map", "fluid_bolus"]), random.randint(40, 90)) for minute in range(8)]
    sent = []
    for minute, concept, value in clean:
        sent += told(0, (minute, concept, value), status=CORRECTED * (is_corrected := random.random() < 0.5)).events
        sent += told(0, (minute, concept, value + 1)).events
        sent += told(0, (minute, concept, value + 1), status=RETRACTED).events * (not is_corrected)
    sent += random.choices(sent, k=6)
    random.shuffle(sent)
    assert set(standing(np.array(sent, EVENT)).tolist()) == set(told(0, *clean).events)


def test_backfill_fires_nothing_on_its_way_and_cannot_hold_an_alert_back_for_ever():
    admitted, lows = told(200, (0, "admission", 1)), [told(200, (minute, "map", 50)) for minute in (150, 155, 160)]
    assert outcome_of(admitted, *lows, told(200, (170, "map", 75)), Tick(201 * MINUTE)).alerts == []
    lagging = [told(200, (161, "map", 50))._replace(clock=200 * MINUTE + n * MINUTE // 12) for n in range(100)]
    assert brief(outcome_of(admitted, *lows, *lagging).alerts) == [(205, "entered", 2)]


def test_a_transfer_changes_only_where_later_alerts_say_the_patient_is():
    alerts = outcome_of(ENTERING._replace(location="bed 1"), told(75, location="bed 2"), *pressures((80, 50))).alerts
    assert [(it.kind, it.whom.location) for it in alerts] == [
        ("entered", "bed 1"),
        ("left", "bed 2"),
        ("entered", "bed 2"),
    ]


def test_a_stay_whose_discharge_never_comes_is_closed_after_a_month():
    assert list(outcome_of(ENTERING, Tick(31 * DAY)).closed) == [(FEED, "a")]


def versions(**others):
    served = {"m/1": plain_model()} | {f"m/{name[1:]}": model for name, model in others.items()}
    served = {name: ServedModel(model, name, from_records=True) for name, model in served.items()}

    def find(name):
        if name not in served:
            raise NotFoundError(name)
        return served[name]

    return LocalDecider(find)


def test_a_promotion_repeats_no_alert_but_says_when_the_advice_no_longer_stands():
    swapped = plain_model().model_copy(update={"regions": plain_model(["fluids"] * 3).regions[1::-1]})
    decider, tick = versions(v2=swapped, v3=plain_model(["both", None, None])), Tick(71 * MINUTE)
    assert brief(outcome_of(ENTERING, ModelChange("m/2"), tick, decider=decider).alerts) == [ENTERED]
    first, revised = outcome_of(ENTERING, ModelChange("m/3"), tick, tick, decider=decider).alerts
    assert (revised.kind, revised.refers_to, revised.guidance.advice) == ("revised", first.id, "both")


def test_a_veto_revises_the_open_alerts_that_gave_that_advice():
    monitor = watching(decider := plain_decider())
    monitor.process([Entry(FEED, "", [ENTERING])])
    decider.served.standing = Standing(1, {1: "vetoed"})
    [revised] = monitor.process([Entry(FEED, "", [ModelChange("m/1", revision=1), Tick(71 * MINUTE)])]).alerts
    assert (revised.kind, revised.guidance.advice, revised.guidance.review) == ("revised", "", "vetoed")


def test_a_version_with_other_features_has_them_made_from_the_whole_stay():
    """The first version's state keeps only three low MAPs, and the second needs six."""
    other = plain_model().model_copy(update={"spec": spec_of(Hypotension(low_readings=6))})
    early = told(30, (0, "admission", 1), *[(minute, "map", 58) for minute in range(24, 30)])
    messages = [early, *pressures((600, 70), (1200, 70), (1300, 58)), ModelChange("m/2"), Tick(1301 * MINUTE)]
    outcome = outcome_of(*messages, decider=versions(v2=other))
    assert brief(outcome.alerts) == [(1300, "entered", 1)]
    assert (outcome.evaluations[-1].model, outcome.evaluations[-1].regions.tolist()) == ("m/2", [1])


def test_a_history_that_is_cut_short_keeps_what_matters(monkeypatch):
    monkeypatch.setattr(stay_histories, "MOST_EVENTS", 200)
    monitor = watching()
    for message in (ENTERING, *(told(71, (71 - n / 1000, "heart_rate", 80)) for n in range(300, 0, -1))):
        monitor.process(
            [Entry(FEED, "", [message._replace(events=[(int(t), int(k), *rest) for t, k, *rest in message.events])])]
        )
    assert monitor.ward.stays[FEED]["a"].history_events <= 200
    outcome = monitor.process([Entry(FEED, "", [told(72, (71, "heart_rate", 80), status=RETRACTED)])])
    assert (outcome.alerts, outcome.evaluations[0].regions.tolist()) == ([], [1])


def test_a_challenger_has_its_own_alerts_and_its_failure_holds_nothing_up():
    narrow = plain_model().regions[0].model_copy(update={"rule": (Condition(feature="map", high=52),)})
    decider = versions(v2=plain_model().model_copy(update={"regions": (narrow,)}))
    later = [*pressures((80, 50))]
    alone = brief(outcome_of(ENTERING, *later).alerts)
    beside = outcome_of(ENTERING, ModelChange("m/1", challenger="m/2"), *later, decider=decider)
    assert (brief(beside.alerts), [(it.model, it.kind) for it in beside.shadow]) == (alone, [("m/2", "entered")])
    broken = outcome_of(ENTERING, ModelChange("m/1", challenger="m/9"), *later, decider=decider)
    assert (brief(broken.alerts), broken.shadow, len(broken.complaints)) == (alone, [], 1)
