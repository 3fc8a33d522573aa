import numpy as np
import pandas as pd
import pytest

from forkpoint.alerting.amendments import RETRACTED
from forkpoint.alerting.messages import Entry, Feed, ModelChange, StayMessage, Tick
from forkpoint.alerting.offline import Offline
from forkpoint.alerting.replay import Replay
from forkpoint.alerting.served import LocalDecider
from forkpoint.base.records import HOUR, MINUTE
from forkpoint.cohort import simulate_icu
from forkpoint.features import decision_table
from forkpoint.features.events import concept_id
from forkpoint.services.alerts.stay_codec import decode_stay, encode_stay
from support.models import plain_bundle
from support.regimes import sepsis_bundle


@pytest.fixture(scope="module")
def septic():
    return simulate_icu(25, 4, study="sepsis")


def replay_of(cohort, bundle):
    served = {"m/1": plain_bundle().served(), "r/1": bundle.served()}
    return Replay(cohort, "m/1", "", bundle.spec, ("r/1", "")), LocalDecider(served.__getitem__)


def notices(cohort, bundle, feed=None):
    log, decider = replay_of(cohort, bundle)
    log.feed = feed or log.feed
    return [alert for alert in log.offline(decider) if alert.model == "r/1"]


def test_the_bedside_gets_what_predict_gives_at_every_decision_and_at_no_other_time(septic):
    bundle, table = sepsis_bundle(), decision_table(septic, "sepsis")
    expected = bundle.predict(table)[table.decided].set_index(["stay_id", "time"])
    found = notices(septic, bundle)
    assert sorted((it.stay_id, it.hours) for it in found) == sorted(expected.index)
    advised = [it for it in found if it.kind == "advice"]
    assert len(advised) > 30
    for notice in advised:
        row = expected.loc[notice.stay_id, notice.hours]
        assert notice.advice == row["recommendation"]
        assert notice.q_values == pytest.approx({arm: row[f"q_{arm}"] for arm in ("none", "vasopressors")})


def test_region_alerts_are_the_same_beside_a_regime_and_batching_and_storage_change_nothing(septic):
    log, decider = replay_of(septic.select(septic.stays[:4]), sepsis_bundle())
    messages = [message for entry in log.entries() for message in entry.messages]
    whole = Offline(decider, ModelChange("m/1", "r/1")).process([Entry(log.feed, "", messages)]).alerts
    alone = Offline(decider, ModelChange("m/1")).process([Entry(log.feed, "", messages)]).alerts
    assert [it.id for it in whole if it.model == "m/1"] == [it.id for it in alone] != []
    monitor, found = Offline(decider, ModelChange("m/1", "r/1")), []
    for first in range(0, len(messages), 3):
        found += monitor.process([Entry(log.feed, "", messages[first : first + 3])]).alerts
        kept = monitor.ward.stays.get(log.feed, {})
        monitor.ward.stays[log.feed] = {key: decode_stay(encode_stay(stay)) for key, stay in kept.items()}
    assert sorted((it.id, it.text) for it in found) == sorted((it.id, it.text) for it in whole)


def test_a_regime_that_is_served_midway_through_a_stay_knows_all_of_its_history(septic):
    log, decider = replay_of(septic.select(septic.stays[:1]), sepsis_bundle())
    messages = [message for entry in log.entries() for message in entry.messages]
    onset = next(n for n, message in enumerate(messages) if hasattr(message, "has") and message.has("sepsis_onset"))
    messages.insert(onset + 9, ModelChange("m/1", "r/1"))
    whole = {it.id: it.text for it in notices(septic.select(septic.stays[:1]), sepsis_bundle())}
    late = Offline(decider, ModelChange("m/1")).process([Entry(log.feed, "", messages)]).alerts
    found = {it.id: it.text for it in late if it.model == "r/1"}
    assert 1 < len(found) < len(whole)
    assert found.items() <= whole.items()


@pytest.mark.parametrize(
    ("bundle", "feed", "reason"),
    [({"least_gain": -0.1}, None, "no gain over observed care is shown"), ({}, Feed("live", False), "real records")],
)
def test_advice_is_withheld_without_a_gain_and_from_real_patients_if_learned_from_simulated_ones(
    septic, bundle, feed, reason
):
    found = notices(septic, sepsis_bundle(**bundle), feed)
    assert {(it.kind, it.advice, len(it.q_values)) for it in found} == {("no_advice", "", 0)}
    assert sum(reason in it.text for it in found) > 30


def test_advice_to_stop_a_vasopressor_or_to_leave_a_very_low_map_is_withheld(septic):
    bundle, table = sepsis_bundle(origin="records"), decision_table(septic, "sepsis")
    served, first = bundle.served(), table.frame[table.frame["time"] == 0].reset_index(drop=True)
    row = first.iloc[(bundle.predict(first)["recommendation"] == "none").argmax()]
    summaries = [row[name.partition(":")[0]] for name in served.names(0)[:-3]]
    features = np.array([[*summaries, *now] for now in ((0, 70, 0), (1, 70, 0), (0, 50, 0), (0, np.nan, 0))], float)
    counsel = served.advise(0, features, simulated_feed=False)
    assert counsel.advice == ["none", "", "", ""]
    assert pd.Series(counsel.why_no_advice).str.extract("(stop|under 55)")[0].tolist()[1:] == [
        "stop",
        "under 55",
        "under 55",
    ]


def after_onset(septic, script, batched=True):
    """The notices for one stay. `script` makes its log from messages up to the onset, of the onset, and of others."""
    log, decider = replay_of(septic.select(septic.stays[:1]), sepsis_bundle())
    events = [event for entry in log.entries() for it in entry.messages for event in getattr(it, "events", ())]
    onset = next(event for event in events if event[3] == concept_id("sepsis_onset"))
    past, zero = [event for event in events if event[1] <= onset[1] and event != onset], onset[1]

    def at(minutes, *known, **values):
        clock = zero + minutes * MINUTE
        return StayMessage(clock, "s", [*known, *((clock, clock, v, concept_id(k), 0) for k, v in values.items())])

    monitor, messages = Offline(decider, ModelChange("m/1", "r/1")), script(at, past, onset, zero)
    batches = [messages] if batched else [[message] for message in messages]
    alerts = [alert for batch in batches for alert in monitor.process([Entry(log.feed, "", batch)]).alerts]
    return [alert for alert in alerts if alert.model == "r/1"]


def test_a_late_notice_goes_by_the_patient_as_they_are_now(septic):
    def late(**values):
        return after_onset(septic, lambda at, past, onset, _: [at(0, *past), at(20, **values), at(40, onset)])

    assert [notice.advice for notice in late(heart_rate=90)] == ["none"]
    assert "stop a running vasopressor" in late(norepinephrine=0.3)[0].why_no_advice
    assert late(comfort_care=1) == []


def test_a_silent_feed_gets_no_advice(septic):
    found = after_onset(septic, lambda at, past, onset, zero: [at(0, *past, onset), Tick(zero + 4 * HOUR)])
    assert [notice.kind for notice in found] == ["advice", "no_advice"]
    assert "no MAP from the last 2 hours" in found[1].why_no_advice


@pytest.mark.parametrize("batched", [True, False])
def test_one_notice_is_given_though_the_admission_comes_late_and_the_regime_goes_off_and_on(septic, batched):
    def script(at, past, onset, zero):
        admission = [event for event in past if event[3] == concept_id("admission")]
        first = [at(0, *(event for event in past if event not in admission), onset), at(1, *admission)]
        return [*first, ModelChange("m/1"), Tick(zero + 2 * MINUTE), ModelChange("m/1", "r/1"), Tick(zero + 3 * MINUTE)]

    assert [notice.episode for notice in after_onset(septic, script, batched)] == [1]


def test_advice_is_withdrawn_if_it_rested_on_what_is_retracted(septic):
    def script(at, past, onset, zero):
        pressures = [(*event[:4], event[4] + RETRACTED) for event in past if event[3] == concept_id("map")]
        return [at(0, *past, onset), at(5, *pressures)]

    advice, withdrawn = after_onset(septic, script)
    assert (advice.kind, withdrawn.kind, withdrawn.refers_to) == ("advice", "withdrawn", advice.id)
