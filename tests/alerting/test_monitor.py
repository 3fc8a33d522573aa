import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forkpoint.alerting.amendments import RETRACTED
from forkpoint.alerting.entry_rule import AlertRules
from forkpoint.alerting.messages import Entry, Feed, ModelChange, StayMessage, Tick
from forkpoint.alerting.replay import Replay
from forkpoint.base.records import HOUR, MINUTE
from forkpoint.features import decision_table
from forkpoint.features.engine import Engine
from forkpoint.features.events import EVENT
from forkpoint.features.feature_sets import spec_of
from forkpoint.regions import predict
from forkpoint.services.alerts.stay_codec import decode_stay, encode_stay
from support.feeds import DECIDER, ENTERING, FEED, entries_among, told, watching
from support.models import RULES, plain_decider, plain_model
from support.records import ADMITTED, cohort_of, low_maps

EAGER = AlertRules(refractory_hours=0)


def fired(events, **columns):
    """Each alert's minute and region."""
    alerts = Replay(cohort_of({"a": events}, **columns), "m/1", "hash", rules=EAGER).offline(DECIDER)
    return [((it.time - ADMITTED.value // 1000) // MINUTE, it.guidance.region) for it in entries_among(alerts)]


def alerts_of(*messages, monitor=None):
    return entries_among((monitor or watching(rules=EAGER)).process([Entry(FEED, "", messages)]).alerts)


def test_it_fires_on_entry_and_not_while_the_patient_stays():
    assert fired(low_maps(12)) == [(60, 1)]


def test_it_fires_on_moving_between_regions_and_on_coming_back():
    events = [*low_maps(1), (70, "map", 50), (80, "map", 70), (90, "map", 60), (100, "norepinephrine", 0.1)]
    assert fired(events) == [(60, 1), (70, 2), (90, 1), (100, 3)]


def test_a_stale_map_ends_the_episode():
    assert fired([*low_maps(1), (410, "map", 58)]) == [(60, 1), (410, 1)]


def test_a_stale_map_never_fires():
    assert fired([*low_maps(1), (400, "norepinephrine", 0.1)]) == [(60, 1)]


def test_a_result_acts_from_when_it_is_available():
    assert fired([*low_maps(4, 50), (20, "lactate", 1.0), (80, "lactate", 4.0, 137)]) == [(137, 2)]


@pytest.mark.parametrize(
    ("events", "columns"),
    [
        ([*low_maps(12), (30, "comfort_care", 1)], {}),
        (low_maps(12), {"age": 16}),
        ([(minute, "map", 58) for minute in (700, 710, 720, 725)], {}),
        ([(minute, "map", 58) for minute in (4400, 4410, 4420)], {"hours": 100}),
        ([(minute, "map", 5) for minute in (70, 80, 90)], {}),
    ],
    ids=["comfort care", "child", "discharged", "after the model's hours", "artefacts"],
)
def test_no_alert(events, columns):
    assert fired(events, **columns) == []


def test_an_alert_gives_the_rule_the_values_the_practice_and_the_advice():
    first, second = alerts_of(ENTERING, told(75, (75, "map", 48.5)))
    assert first.text.splitlines() == [
        "Region 1: MAP at least 55 and under 65 mmHg, no vasopressor running",
        "Now: MAP 58 mmHg, no vasopressor running",
        "What colleagues gave next, in 120 such patients: none 25%, fluids 25%, vasopressors 25%, both 25%",
        "Advice: fluids (survival +3.0 points, 95% interval +1.0 to +5.0)",
        "No clinician has reviewed this advice",
    ]
    assert "lactate at least 2 mmol/L or not measured" in second.rule
    assert "MAP 48.5 mmHg, no vasopressor running, lactate not measured" in second.text
    assert first.id != second.id


def test_events_wait_for_their_admission():
    assert [alert.time for alert in alerts_of(told(70, *low_maps(1)), told(75, (0, "admission", 1)))] == [75 * MINUTE]


def test_repeats_and_late_data_fire_nothing_for_the_past():
    recovered = told(80, (80, "map", 75))
    assert len(alerts_of(ENTERING, ENTERING, recovered, told(90, (75, "map", 50)), ENTERING)) == 1


def test_an_event_from_the_future_does_not_silence_a_patient():
    assert len(alerts_of(told(1, (1000, "map", 90)), ENTERING)) == 1


def test_a_discharged_stay_is_forgotten_and_cannot_come_back():
    outcome = watching().process([Entry(FEED, "", [ENTERING, told(80, (80, "discharge", 1)), ENTERING])])
    assert [(it.kind, it.time // MINUTE) for it in outcome.alerts] == [("entered", 70), ("left", 80)]
    assert (outcome.changed, outcome.appended, len(outcome.unwatched)) == ({}, {}, 1)


def test_one_feeds_clock_does_not_age_anothers_patients():
    entries = [Entry(FEED, "", [ENTERING]), Entry(Feed("other", False), "", [Tick(10**6 * MINUTE)])]
    assert len(entries_among(watching().process([*entries, Entry(FEED, "", [told(80, (80, "map", 50))])]).alerts)) == 2


def test_a_large_backlog_is_sent_in_parts():
    decider, sizes = plain_decider(), []
    extract = decider.extract
    decider.extract = lambda *asked: sizes.append(asked[2].events.nbytes) or extract(*asked)
    flood = told(70, *[(60, "heart_rate", 80)] * 100_000)
    assert len(alerts_of(*[flood] * 12, ENTERING, monitor=watching(decider))) == 1
    assert max(sizes) < sum(sizes) / 3


def test_a_change_of_model_applies_from_its_place_in_the_log():
    assert [
        alert.model for alert in alerts_of(ENTERING, ModelChange("m/2"), Tick(71 * MINUTE), told(72, (72, "map", 50)))
    ] == ["m/1", "m/2"]


@settings(max_examples=10)
@given(st.randoms(use_true_random=True), st.integers(0, 100))
def test_batching_changes_nothing(ward, random, stays_dropped):
    log = Replay(ward.select(ward.stays[stays_dropped % 30 :][:10]), "m/1", "hash")
    messages = [message for entry in log.entries() for message in entry.messages]
    for _ in range(100):
        messages.insert(random.randrange(len(messages)), messages.pop(random.randrange(len(messages))))
    for place in random.sample(range(len(messages)), 40):
        if isinstance(message := messages[place], StayMessage):
            wrong = [(*event[:4], event[4] | RETRACTED) for event in message.events[-1:]]
            messages.insert(place + random.randrange(30), message._replace(events=wrong))
    rules = AlertRules(dwell_minutes=random.choice([0, 20]), grid_only=random.random() < 0.3)
    whole, monitor, found = watching(rules=rules).process([Entry(FEED, "", messages)]), watching(rules=rules), []
    while messages:
        size = random.randint(1, 60)
        outcome = monitor.process([Entry(FEED, "", messages[:size])])
        messages, found = messages[size:], found + outcome.alerts + outcome.suppressed
        kept = monitor.ward.stays.get(FEED, {})
        monitor.ward.stays[FEED] = {key: decode_stay(encode_stay(stay)) for key, stay in kept.items()}
    assert sorted((a.id, a.text) for a in found) == sorted((a.id, a.text) for a in whole.alerts + whole.suppressed)


def test_on_the_training_grid_the_bedside_sees_what_predict_does(ward):
    answers = predict(plain_model(), decision_table(ward)).fillna({"region": 0})
    moved = answers["region"] != answers.groupby("stay_id")["region"].shift(fill_value=0)
    expected = answers.loc[moved & (answers["region"] > 0), ["stay_id", "time", "region"]].to_numpy().tolist()
    admitted = dict(zip(ward.stays["stay_id"], ward.admitted, strict=True))
    alerts = Replay(ward, "m/1", "", rules=AlertRules(refractory_hours=0, grid_only=True)).offline(DECIDER)
    found = [[it.stay_id, (it.time - admitted[it.stay_id]) / HOUR, it.guidance.region] for it in entries_among(alerts)]
    assert sorted(found) == sorted(expected) != []


def test_on_the_grid_a_promotion_hides_no_later_move_to_a_worse_region():
    rules = AlertRules(grid_only=True)
    changed = [ModelChange("m/2", rules=rules), Tick(125 * MINUTE)]
    messages = [ENTERING, Tick(121 * MINUTE), *changed, told(150, (150, "map", 45)), Tick(181 * MINUTE)]
    alerts = entries_among(watching(rules=rules).process([Entry(FEED, "", messages)]).alerts)
    assert [(it.model, it.guidance.region) for it in alerts] == [("m/1", 1), ("m/2", 2)]


def test_a_replay_equals_its_slow_twin(ward):
    """The twin keeps no state: it works each moment out from all of the stay's events so far."""
    spec = spec_of()
    engine = Engine(spec, plain_model().inputs)
    log = Replay(ward.select(ward.stays[:20]), "m/1", "hash", rules=EAGER)
    events, regions, expected = {}, {}, []
    for message in (message for entry in log.entries() for message in entry.messages):
        if isinstance(message, StayMessage):
            events.setdefault(message.stay_id, []).extend(message.events)
        for stay in list(events) if isinstance(message, Tick) else [message.stay_id]:
            history = engine.history(np.array(events[stay], EVENT), [0, len(events[stay])], [message.clock], [0, 1])
            features = dict(zip(engine.names, engine.matrix(history)[0], strict=True))
            tests = [[*rule, *(requirement.condition for requirement in spec.scope)] for rule in RULES]
            met = [all(c.holds(np.array(features[c.feature])) for c in conditions) for conditions in tests]
            region = met.index(True) + 1 if any(met) else 0
            if region and region != regions.get(stay):
                expected.append((message.clock, stay, region))
            regions[stay] = region
    assert len(expected) > 20
    assert [
        (alert.time, alert.stay_id, alert.guidance.region) for alert in entries_among(log.offline(DECIDER))
    ] == sorted(expected)
