import time

import pandas as pd
import pytest

from forkpoint.services import Event, GapError, RetryError
from forkpoint.services.alerts import decision_log
from forkpoint.services.alerts.keys import ALERTS, DECISIONS
from forkpoint.services.alerts.retention import Retention, tidy
from support.feeds import ago, entering
from support.processes import of_kind


def test_every_evaluation_reaches_the_decision_log_once_though_a_spool_is_cut_short(
    client, new_worker, redis_server, tmp_path, monkeypatch
):
    for events in (entering()[1:], entering()[:1], [Event("bed-4", "map", 70, ago(0))]):
        client.publish(events)
    new_worker().step()
    written = decision_log.staged

    def dying(target):
        monkeypatch.setattr(decision_log, "staged", written)
        target.parent.mkdir(parents=True)
        target.write_bytes(b"half a file")
        raise KeyboardInterrupt

    monkeypatch.setattr(decision_log, "staged", dying)
    with pytest.raises(KeyboardInterrupt):
        decision_log.spool(redis_server.client, tmp_path / "log")
    for _ in range(2):
        decision_log.spool(redis_server.client, tmp_path / "log")
    rows = pd.read_parquet(tmp_path / "log")
    assert rows[["outcome", "why", "model"]].fillna("").to_numpy().tolist() == [
        ["not assessable", "not in the ICU", "m/1"],
        ["in a region", "", "m/1"],
        ["in no region", "", "m/1"],
    ]
    assert redis_server.client.xlen(DECISIONS) == 0


def test_a_subscriber_that_was_away_too_long_is_told_of_its_gap(client, redis_server, tmp_path):
    now = int(1000 * time.time())
    for days in (10, 9, 1):
        redis_server.client.xadd(ALERTS, {"json": f'{{"days": {days}}}'}, f"{now - days * 86_400_000}-0")
    cursors = [cursor for cursor, _ in client.alerts()]
    tidy(redis_server.client, tmp_path, Retention())
    with pytest.raises(GapError) as caught:
        next(client.subscribe(cursors[0]))
    assert caught.value.resume_after == cursors[1]
    assert [alert for _, alert in client.alerts(cursors[1])] == [alert for _, alert in client.alerts()] == [{"days": 1}]


def test_a_full_redis_refuses_producers_until_the_worker_has_drained_it(client, new_worker, redis_server, tmp_path):
    now = ago(0)
    client.publish(entering())
    redis_server.client.config_set("maxmemory", redis_server.client.info()["used_memory"] + 2_000_000)

    def flood():
        for stay in range(10_000):
            client.publish([*[Event(f"s{stay}", "heart_rate", 80, now)] * 400, Event(f"s{stay}", "discharge", 1, now)])

    with pytest.raises(RetryError, match="is full"):
        flood()
    running = new_worker()
    for _ in range(5):
        running.step()
    tidy(redis_server.client, tmp_path, Retention())
    client.publish(entering("next"))
    running.step()
    assert [alert["stay_id"] for alert in of_kind(client.alerts())] == ["bed-4", "next"]


def test_a_discharged_stay_leaves_only_what_expires(client, new_worker, redis_server):
    running = new_worker()
    for events in (entering(), [Event("bed-4", "discharge", 1, ago(0))]):
        client.publish(events)
        running.step()
    store = redis_server.client
    [former] = store.keys("*bed-4*")
    assert 0 < store.ttl(former) <= 6 * 3600
    assert not any(map(store.xlen, store.keys("forkpoint:events:*")))
