"""Promotions, reviews and a challenger, against one running stack under load."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pandas as pd
import pytest

from forkpoint.alerting.messages import ModelChange
from forkpoint.features.conditions import Condition
from forkpoint.features.feature_sets import spec_of
from forkpoint.features.studies import Hypotension
from forkpoint.registry.history import Grounds
from forkpoint.registry.models import Registry
from forkpoint.registry.promotion import promote, review, rollback
from forkpoint.registry.references import Alias
from forkpoint.registry.settings import Settings
from forkpoint.services import Client, Event
from forkpoint.services.alerts.keys import LIVE, connect, shards_of
from forkpoint.services.alerts.shard_store import serving_in
from support.feeds import ago, entering
from support.models import plain_bundle, plain_model, promoted
from support.processes import eventually, forkpoint, of_kind, reported, up

CHAMPION, WARD = Alias("icu", "champion"), [f"bed-{number}" for number in range(30)]


def other_features():
    """Its region 2 is the first version's region 1, by another feature of another spec."""
    model = plain_model(["fluids", None, None])
    rule = (*model.regions[0].rule, Condition(feature="heart_rate", low=0, missing=True))
    regions = (
        model.regions[1].model_copy(update={"number": 1}),
        model.regions[0].model_copy(update={"number": 2, "rule": rule}),
    )
    return plain_bundle(regions=regions, inputs=("heart_rate", *model.inputs), spec=spec_of(Hypotension(last_hour=96)))


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    registry = Registry(Settings(home=tmp_path_factory.mktemp("reload") / "home"))
    promoted(registry, "icu", plain_bundle(["fluids", None, "fluids"]))
    with up(registry.settings.home) as running, connect(running.redis_url) as store:
        running.registry, running.store = registry, store
        yield running


@pytest.fixture
def client(stack, monkeypatch):
    monkeypatch.setenv("FORKPOINT_HOME", str(stack.home))
    with Client() as client:
        yield client


def serving(stack):
    found = {serving_in(stack.store.hgetall(shard.key("progress"))) for shard in shards_of(LIVE)}
    return found.pop() if len(found) == 1 else ModelChange("")


@contextmanager
def under_load(client):
    """Events and decisions without pause. Any call that fails, fails the test."""
    stop, answers = threading.Event(), []

    def load():
        while not stop.wait(0.002):
            client.publish(Event(stay, "map", 58, ago(0)) for stay in WARD)
            answers.append(client.decide(entering()))

    with ThreadPoolExecutor() as pool:
        running = pool.submit(load)
        try:
            yield answers
        finally:
            stop.set()
        running.result()


def test_a_promotion_and_its_rollback_fail_no_call_mix_no_versions_and_repeat_no_alert(stack, client):
    client.publish(event for stay in WARD for event in entering(stay))
    eventually(lambda: len(list(client.alerts())) == len(WARD))
    with under_load(client) as answers:
        second = str(promoted(stack.registry, "icu", other_features()))
        eventually(lambda: serving(stack).model == answers[-1].model == second)
        rollback(stack.registry, CHAMPION)
        eventually(lambda: serving(stack).model == answers[-1].model == "icu/1")
    assert {(it.model, it.region, it.guidance.advice) for it in answers} == {
        ("icu/1", 1, "fluids"),
        (second, 2, "fluids"),
    }
    assert [alert["kind"] for _, alert in client.alerts()] == ["entered"] * len(WARD)
    assert all(json.loads(line)["level"] == "info" for log in stack.home.glob("logs/[afp]*") for line in log.open())


def test_a_corrupt_version_leaves_the_old_one_serving(stack, client):
    registry, stored = stack.registry, set(stack.home.glob("registry/**/manifest.json"))
    version = registry.register("icu", bundle := plain_bundle(["both", None, None]), 0)
    for manifest in set(stack.home.glob("registry/**/manifest.json")) - stored:
        manifest.write_text("{}")
    with under_load(client) as answers:
        registry.ledger.move(CHAMPION, version, bundle.hash, registry.ledger.history().last[CHAMPION], Grounds())
        eventually(lambda: f"{version} is not served" in (stack.home / "logs/alerts.log").read_text())
        time.sleep(0.6)
    assert {serving(stack).model} == {it.model for it in answers} == {"icu/1"}
    rollback(registry, CHAMPION)


def test_an_approval_releases_reserved_advice_and_a_veto_takes_it_back(stack, client):
    events, first = (
        [*entering("on-drug"), Event("on-drug", "norepinephrine", 0.1, ago(5))],
        stack.registry.resolve("icu/1"),
    )
    before = client.decide(events).guidance
    assert (before.advice, before.review) == ("", "unreviewed")
    forkpoint("models", "review", "icu", "--region=3", "--approve", "--by=A doctor")
    eventually(lambda: client.decide(events).guidance.advice == "fluids")
    client.publish(events)
    [alert] = eventually(lambda: [it for it in of_kind(client.alerts()) if it["stay_id"] == "on-drug"])
    assert (alert["guidance"]["review"], alert["guidance"]["review_revision"]) == (
        "approved",
        stack.registry.standing(first).revision,
    )
    review(stack.registry, first, [3], "vetoed", "Another doctor")
    [revised] = eventually(lambda: of_kind(client.alerts(), "revised"))
    assert (revised["refers_to"], revised["guidance"]["advice"], client.decide(events).guidance.review) == (
        alert["id"],
        "",
        "vetoed",
    )

    forkpoint("answer", "override", alert["id"][:10], "--by=A nurse", "--reason=fluid overload")
    [answer] = eventually(lambda: of_kind(client.alerts(), "overridden"))
    assert (answer["refers_to"], answer["by"], answer["reason"]) == (alert["id"], "A nurse", "fluid overload")


def test_a_challenger_runs_in_shadow_and_is_compared_with_the_champion(stack, client, tmp_path):
    challenger = stack.registry.register("icu", plain_bundle(["both", None, None]), 0)
    promote(stack.registry, challenger, "challenger")
    eventually(lambda: serving(stack).challenger == str(challenger))
    client.publish(entering("shadowed"))
    for stream, advice in (("alerts", "fluids"), ("shadow", "both")):
        [alert] = eventually(
            lambda stream=stream: [
                it for _, it in client.alerts(stream=f"forkpoint:{stream}") if it["stay_id"] == "shadowed"
            ]
        )
        assert alert["guidance"]["advice"] == advice
    found = reported("models", "shadow", "icu")
    assert (found["advice"][0]["first"], found["advice"][0]["second"], found["alerts"]["first"]) == (
        "fluids",
        "both",
        1,
    )
    forkpoint("decisions", "--stay=shadowed", "--out", tmp_path / "d.csv")
    assert pd.read_csv(tmp_path / "d.csv").loc[0, ["model", "region", "challenger"]].tolist() == [
        "icu/1",
        1,
        str(challenger),
    ]
