import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forkpoint.alerting.messages import Entry, Feed, ModelChange, StayMessage, Tick
from forkpoint.alerting.monitor import Monitor
from forkpoint.alerting.replay import Replay
from forkpoint.base.records import MINUTE
from forkpoint.features.engine import Engine
from forkpoint.features.events import EVENT, concept_id
from forkpoint.features.feature_sets import spec_of
from support.models import RULES, plain_decider, plain_model
from support.records import ADMITTED, cohort_of, low_maps

FEED = Feed("ward", False)
DECIDER = plain_decider()


def fired(events, **columns):
    """Each alert's minute and region."""
    alerts = Replay(cohort_of({"a": events}, **columns), "m/1", "hash").offline(DECIDER)
    return [((alert.time - ADMITTED.value // 1000) // MINUTE, alert.guidance.region) for alert in alerts]


def told(clock, *events, stay="a"):
    rows = [(minute * MINUTE, minute * MINUTE, value, concept_id(concept), 0) for minute, concept, value in events]
    return StayMessage(clock * MINUTE, stay, rows)


def alerts_of(*messages, monitor=None):
    return (monitor or Monitor(DECIDER, "m/1")).process([Entry(FEED, "", messages)]).alerts


ENTERING = told(70, (0, "admission", 1), *low_maps(1))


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
    monitor = Monitor(DECIDER, "m/1")
    closed = monitor.process([Entry(FEED, "", [ENTERING, told(80, (80, "discharge", 1))])]).closed
    assert monitor.process([Entry(FEED, "", [ENTERING])], closed).alerts == []
    assert monitor.stays == {}


def test_one_feeds_clock_does_not_age_anothers_patients():
    entries = [Entry(FEED, "", [ENTERING]), Entry(Feed("other", False), "", [Tick(10**6 * MINUTE)])]
    assert len(Monitor(DECIDER, "m/1").process([*entries, Entry(FEED, "", [told(80, (80, "map", 50))])]).alerts) == 2


def test_a_large_backlog_is_sent_in_parts():
    decider, sizes = plain_decider(), []
    extract = decider.extract
    decider.extract = lambda *asked: sizes.append(asked[2].events.nbytes) or extract(*asked)
    flood = told(70, *[(60, "heart_rate", 80)] * 100_000)
    assert len(alerts_of(*[flood] * 12, ENTERING, monitor=Monitor(decider, "m/1"))) == 1
    assert max(sizes) < sum(sizes) / 3


def test_a_change_of_model_applies_from_its_place_in_the_log():
    assert [alert.model for alert in alerts_of(ENTERING, ModelChange("m/2"), Tick(71 * MINUTE))] == ["m/1", "m/2"]


@settings(max_examples=20)
@given(st.randoms(use_true_random=True), st.integers(0, 100))
def test_batching_changes_nothing(ward, random, stays_dropped):
    log = Replay(ward.select(ward.stays[stays_dropped % 30 :][:10]), "m/1", "hash")
    messages = [message for entry in log.entries() for message in entry.messages]
    for _ in range(100):
        messages.insert(random.randrange(len(messages)), messages.pop(random.randrange(len(messages))))
    whole = Monitor(DECIDER).process([Entry(FEED, "m/1", messages)])
    monitor, closed, alerts = Monitor(DECIDER), set(), []
    while messages:
        size = random.randint(1, 60)
        outcome = monitor.process([Entry(FEED, "m/1", messages[:size])], closed)
        messages, closed, alerts = messages[size:], closed | outcome.closed, alerts + outcome.alerts
    assert sorted((a.id, a.text) for a in alerts) == sorted((a.id, a.text) for a in whole.alerts)


def test_a_replay_equals_its_slow_twin(ward):
    """The twin keeps no state: it works each moment out from all of the stay's events so far."""
    spec = spec_of()
    engine = Engine(spec, plain_model().inputs)
    log = Replay(ward.select(ward.stays[:20]), "m/1", "hash")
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
    assert [(alert.time, alert.stay_id, alert.guidance.region) for alert in log.offline(DECIDER)] == sorted(expected)
