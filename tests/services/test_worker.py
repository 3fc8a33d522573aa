"""The worker against a real Redis, one step at a time."""

import logging
import time
from contextlib import suppress
from datetime import datetime

import pytest
import redis
from hypothesis import given
from hypothesis import strategies as st

from forkpoint.alerting.stay import Outcome, Stay, Track
from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.services import Client, Event
from forkpoint.services.alerts import codec, dead_letters, worker
from forkpoint.services.alerts.keys import (
    ALERTS,
    DEAD_LETTERS,
    FORMAT,
    LIVE,
    REPLAY,
    Shard,
    connect,
    position,
    shards_of,
)
from forkpoint.services.alerts.shard_store import ShardStore
from forkpoint.services.alerts.stay_codec import decode_stay, encode_stay
from forkpoint.services.errors import RefusedRequestError
from forkpoint.v1 import log_pb2
from support.feeds import ago, entering
from support.models import plain_decider
from support.processes import of_kind

SHARD = Shard.of(LIVE, "bed-4")


def regions(client):
    return [alert["region"] for alert in of_kind(client.alerts())]


def test_an_alert_has_the_documented_fields(client, new_worker, redis_server):
    client.publish(entering())
    new_worker().step()
    [(_, fields)], [(cursor, alert)] = redis_server.client.xrange(ALERTS), client.alerts()
    assert list(fields) == [b"id", b"stay_id", b"kind", b"json"]
    assert [fields[name].decode() for name in (b"id", b"stay_id", b"kind")] == [alert["id"], "bed-4", "entered"]
    assert (alert["model"], alert["guidance"]["advice"], alert["simulated"]) == ("m/1", "fluids", False)
    assert alert["values"][0] == {"name": "map", "label": "MAP", "value": 58, "unit": "mmHg"}
    assert list(client.alerts(cursor)) == []


def test_a_successor_carries_on_without_repeating(client, new_worker, redis_server):
    client.publish(entering())
    new_worker().step()
    redis_server.client.delete(SHARD.key("lease"), "forkpoint:workers:live")
    client.publish([Event("bed-4", "map", 57, ago(5))])
    client.publish([Event("bed-4", "map", 50, ago(1))])
    new_worker().step()
    assert regions(client) == [1, 2]


def test_a_commit_is_refused_when_repeated_or_when_the_lease_has_moved(client, redis_server):
    first, second = ShardStore(redis_server.client), ShardStore(redis_server.client)
    first.lease(LIVE)
    attempts = [(store, {SHARD: store.load(SHARD)}) for store in (second, first, first)]
    assert [store.commit(held, {SHARD: b"1-0"}, Outcome(), []) for store, held in attempts] == [False, True, False]


def test_a_worker_that_stalls_past_its_lease_doubles_nothing(client, new_worker, redis_server):
    stalling = plain_decider()
    answer = stalling.look_up

    def after_a_rival_has_come_and_gone(*arguments):
        redis_server.client.delete(SHARD.key("lease"), "forkpoint:workers:live")
        new_worker().step()
        redis_server.client.delete(SHARD.key("lease"))
        return answer(*arguments)

    stalling.look_up = after_a_rival_has_come_and_gone
    client.publish(entering())
    new_worker(stalling).step()
    assert regions(client) == [1]


def test_a_commit_that_cannot_finish_writes_nothing(client, new_worker, redis_server):
    redis_server.client.set(ALERTS, "in the way")
    client.publish(entering())
    running = new_worker()
    with pytest.raises(redis.ResponseError, match="must be a stream"):
        running.step()
    assert not redis_server.client.exists(SHARD.key("stays"), SHARD.key("progress"))
    redis_server.client.delete(ALERTS)
    running.step()
    assert regions(client) == [1]


def test_an_outage_delays_events_and_logs_no_patient_data(client, new_worker, caplog):
    decider = plain_decider()
    running, working = new_worker(decider), decider.assign
    decider.assign = lambda model, features: int("bed-" + str(4))
    client.publish(entering())
    with caplog.at_level(logging.INFO):
        running.step()
    assert (regions(client), "bed-4" in caplog.text, "ValueError" in caplog.text) == ([], False, True)
    decider.assign = working
    running.step()
    assert regions(client) == [1]


def test_two_workers_share_the_shards(redis_server):
    stores = [ShardStore(redis_server.client), ShardStore(redis_server.client)]
    for _ in range(2):
        held = [store.lease(LIVE) for store in stores]
    assert (len(held[0]), sorted(held[0] + held[1])) == (4, shards_of(LIVE))
    stores[0].lease(LIVE, 0)
    assert sorted(stores[1].lease(LIVE)) == shards_of(LIVE)


def test_the_clock_alone_can_raise_an_alert(client, new_worker, monkeypatch):
    monkeypatch.setattr(worker, "TICK_SECONDS", 0)
    due = ago(-1 / 60)
    client.publish([*entering()[:-1], Event("bed-4", "map", 58, due)])
    running = new_worker()
    running.step()
    time.sleep(1.05)
    running.step()
    [(_, alert)] = client.alerts()
    assert datetime.fromisoformat(alert["time"]) >= due


def test_a_discharged_stay_leaves_no_state_and_raises_no_alert(client, new_worker, redis_server):
    running = new_worker()
    for events in ([entering()[0]], [Event("bed-4", "discharge", 1, ago(0))], entering()):
        client.publish(events)
        running.step()
    assert (regions(client), redis_server.client.hlen(SHARD.key("stays"))) == ([], 0)
    [(_, letter)] = redis_server.client.xrange(DEAD_LETTERS)
    assert b"a stay that has ended" in letter[b"reason"]


def test_an_impossible_value_is_reported_and_changes_nothing(client, new_worker, redis_server):
    client.publish([*entering(), Event("bed-4", "map", 7.7, ago(0))])
    new_worker().step()
    [(_, letter)] = redis_server.client.xrange(DEAD_LETTERS)
    assert (regions(client), letter[b"reason"]) == ([1], b"a value of map is outside 10 to 250")


def test_simulated_patients_are_never_on_the_live_feed(client, new_worker, redis_server):
    with Client(redis_server.url, simulated=True) as simulation:
        simulation.publish(entering())
    new_worker().step()
    assert [(alert["feed"], alert["simulated"]) for _, alert in client.alerts()] == [("simulated", True)]
    with pytest.raises(ForkpointError, match="only for real patients"):
        Client(redis_server.url, feed="live", simulated=True)


def test_a_replay_is_never_decided_by_another_registrys_version_of_that_name(new_worker, redis_server):
    pinned = log_pb2.Entry(feed="replay", model="m/1", bundle_hash="another").SerializeToString()
    redis_server.client.xadd(Shard(REPLAY, 0).key("events"), {"entry": pinned})
    new_worker().step()
    assert b"another registry" in redis_server.client.xrange(DEAD_LETTERS)[0][1][b"reason"]


def test_a_worker_for_replays_leaves_live_events_alone(client, new_worker, redis_server):
    client.publish(entering())
    new_worker(model="").step()
    assert not redis_server.client.keys("forkpoint:progress:live:*")
    new_worker().step()
    assert regions(client) == [1]


def test_faults_are_set_aside_and_block_nothing(client, new_worker, redis_server):
    now = int(time.time() * 1e6)
    mixed = log_pb2.Message(
        stay_id="bed-4", concepts=["MAP", "map", "map"], values=[50, 50, 90], times=[now, now, 2 * now]
    )
    client.publish(entering())
    for fields in (
        {"other": "field"},
        {"entry": b"\xff\xff"},
        {"entry": log_pb2.Entry(feed="live", messages=[log_pb2.Message(stay_id="bed-5"), mixed]).SerializeToString()},
    ):
        redis_server.client.xadd(SHARD.key("events"), fields)
    new_worker().step()
    assert regions(client) == [1, 2]
    assert [fields[b"reason"].decode() for _, fields in redis_server.client.xrange(DEAD_LETTERS)] == [
        "it needs a field named entry of at most 4 MiB",
        "it is not a forkpoint.v1.Entry",
        "a message is in the wrong shard for its stay; an event has an unknown concept; "
        "an event is dated before 1900, or more than a day ahead",
    ]


def test_a_version_that_the_services_have_lost_blocks_nothing(client, new_worker, redis_server):
    decider = plain_decider()
    describe = decider.describe

    def lacking(model):
        if model == "gone/1":
            raise NotFoundError(model)
        return describe(model)

    decider.describe = lacking
    redis_server.client.hset(SHARD.key("progress"), "model", "gone/1")
    pinned = log_pb2.Entry(feed="old", model="gone/1").SerializeToString()
    redis_server.client.xadd(Shard(REPLAY, 0).key("events"), {"entry": pinned})
    client.publish(entering())
    new_worker(decider).step()
    assert [alert["model"] for _, alert in client.alerts()] == ["m/1"]
    assert redis_server.client.xlen(DEAD_LETTERS) == 1


@given(st.integers(0, 60), st.binary(max_size=6), st.sampled_from([LIVE, REPLAY]))
def test_decoding_survives_any_damage(place, noise, lane):
    message = log_pb2.Message(
        clock=5, stay_id="bed-4", concepts=["map"], values=[50], times=[5], secondary=[True], statuses=[1], location="a"
    )
    sound = log_pb2.Entry(feed="ward", model="m/1" * (lane == REPLAY), messages=[message]).SerializeToString()
    entry, faults = codec.decode_entry(
        Shard.of(lane, "bed-4"), b"5-0", sound[:place] + noise + sound[place + len(noise) :]
    )
    assert noise or (entry.messages and not faults)
    assert all(len(event) == 5 for found in entry.messages for event in getattr(found, "events", ()))


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (Event("bed-4", "MAP", 60, ago(0)), "is not a concept"),
        (Event("bed-4", "map", 60, datetime(2026, 1, 1)), "with a time zone"),
        (Event("bed-4", "map", 60, ago(-5000)), "more than a day ahead"),
        (Event("bed-4", "map", None, ago(0)), "needs a number"),
        (Event("bed\n4", "map", 60, ago(0)), "printable"),
    ],
)
def test_the_client_refuses_a_faulty_event_and_stores_none_of_its_batch(client, redis_server, event, message):
    with pytest.raises(ForkpointError, match=message):
        client.publish([*entering(), event])
    assert not redis_server.client.keys("forkpoint:events:*")


def test_redis_data_of_a_later_format_is_refused(redis_server):
    redis_server.client.set(FORMAT, 3)
    with pytest.raises(ForkpointError, match="format version 3"):
        connect(redis_server.url)


@given(st.integers(0, 250), st.binary(min_size=1, max_size=6))
def test_a_damaged_state_is_read_or_refused_and_never_crashes(place, noise):
    sound = encode_stay(Stay(Track(b"FPS\x01" + bytes(64), "kind"), location="bed 4"))
    with suppress(ForkpointError):
        assert len(decode_stay(sound[:place] + noise + sound[place + len(noise) :]).champion.features) % 32 in (0, 4)


def test_a_damaged_state_is_made_again_from_the_stays_history(client, new_worker, redis_server):
    client.publish(entering())
    new_worker().step()
    redis_server.client.hset(SHARD.key("stays"), '["live",false,"bed-4"]', b"\xff\xff")
    redis_server.client.delete(SHARD.key("lease"), "forkpoint:workers:live")
    client.publish([Event("bed-4", "map", 50, ago(0))])
    new_worker().step()
    assert regions(client) == [1, 2]


def test_an_entry_that_the_services_refuse_is_set_aside_and_can_be_requeued(client, new_worker, redis_server):
    decider = plain_decider()
    running, extract = new_worker(decider), decider.extract

    def choking(model, states, arrivals):
        if (arrivals.events["value"] == 47).any():
            raise RefusedRequestError("no")
        return extract(model, states, arrivals)

    decider.extract = choking
    for events in (entering(), [Event("bed-4", "map", 47, ago(0))], entering("other"), *[entering()] * 9):
        client.publish(events)
    for _ in range(20):
        running.step()
    [letter] = dead_letters.letters(redis_server.client)
    assert (regions(client), letter.reason, redis_server.client.xlen(SHARD.key("events"))) == ([1, 1], "no", 0)
    decider.extract = extract
    dead_letters.requeue(redis_server.client, letter)
    running.step()
    assert (regions(client), list(dead_letters.letters(redis_server.client))) == ([1, 1, 2], [])


def test_a_merge_crosses_shards_and_a_cancelled_discharge_resumes_the_stay(client, new_worker):
    running, first = new_worker(), entering("old")
    assert Shard.of(LIVE, "old") != SHARD

    def kinds_after(*actions):
        cursor = max([cursor for cursor, _ in client.alerts()], default="0-0", key=lambda it: position(it.encode()))
        for action in actions:
            client.publish(action) if isinstance(action, list) else action()
            running.step()
            running.step()
        return [(alert["stay_id"], alert["kind"], alert["region"]) for _, alert in client.alerts(cursor)]

    assert kinds_after(first[:3], entering()[-1:], lambda: client.merge("old", "bed-4")) == [("bed-4", "entered", 1)]
    assert kinds_after([Event("old", "map", 50, ago(1))]) == [("bed-4", "left", 1), ("bed-4", "entered", 2)]
    assert kinds_after([Event("bed-4", "discharge", 1, ago(0))]) == [("bed-4", "left", 2)]
    undone = Event("bed-4", "discharge", float("nan"), ago(0), status="retracted")
    moves = [undone], [Event("bed-4", "map", 60, ago(0))], [Event("bed-4", "norepinephrine", 0.1, ago(0))]
    assert kinds_after(*moves) == [("bed-4", "entered", 3)]
