"""A regime beside a region model, in a real stack."""

import math
from datetime import UTC, datetime, timedelta

import grpc
import pytest

from forkpoint.cohort import simulate_icu
from forkpoint.features import DecisionTable
from forkpoint.pipelines.training import train_relive
from forkpoint.registry.models import Registry
from forkpoint.registry.promotion import promote, rollback
from forkpoint.registry.references import Alias
from forkpoint.registry.settings import Settings
from forkpoint.relive import ReliveConfig, simulate
from forkpoint.services import Client, Event
from forkpoint.v1 import features_pb2, features_pb2_grpc, policy_pb2, policy_pb2_grpc
from support.models import plain_bundle, promoted
from support.processes import by_id, eventually, refusal, reported, up
from support.regimes import sepsis_bundle


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    registry = Registry(Settings(home=tmp_path_factory.mktemp("regimes") / "home"))
    promoted(registry, "icu", plain_bundle())
    promoted(registry, "sepsis", sepsis_bundle())
    registry.register("sepsis", sepsis_bundle(least_gain=-1), 0)
    config = ReliveConfig(summary="context", decision_times=(0, 3), trees=10)
    train_relive(DecisionTable.of(simulate("aft", 3000)), "aft", config, registry=registry)
    with up(registry.settings.home, options=["--regime=sepsis"]) as running:
        running.registry, running.env = registry, {"FORKPOINT_HOME": str(running.home)}
        yield running


def test_a_live_replay_equals_the_offline_one(stack, tmp_path):
    simulate_icu(8, 4, study="sepsis").save(cohort := tmp_path / "c")
    live, offline = (reported("replay", cohort, *more, env=stack.env)["alerts"] for more in ([], ["--offline"]))
    assert by_id(live) == by_id(offline)
    assert {alert["kind"] for alert in live} == {"entered", "left", "advice", "no_advice"}
    alone = reported("replay", cohort, "--model=sepsis", env=stack.env)["alerts"]
    assert [alert["text"] for alert in alone] == [alert["text"] for alert in live if alert["model"] == "sepsis/1"]


def test_a_live_patient_gets_one_notice_for_a_decision_and_the_worker_follows_a_promotion(stack):
    def notices_after_admitting(stay):
        onset = datetime.now(UTC) - timedelta(hours=4, minutes=5)
        events = [Event(stay, "admission", 1, onset - timedelta(hours=2)), Event(stay, "sepsis_onset", 1, onset)]
        with Client(stack.redis_url, simulated=True) as client:
            client.publish(events)
            client.publish(
                [*events, *(Event(stay, "map", 60, datetime.now(UTC) - timedelta(seconds=n)) for n in range(3))]
            )
            eventually(lambda: any((it["stay_id"], it["kind"]) == (stay, "entered") for _, it in client.alerts()))
            return [it for _, it in client.alerts() if it["stay_id"] == stay and it["model"] != "icu/1"]

    assert [(it["model"], it["episode"]) for it in notices_after_admitting("first")] == [("sepsis/1", 2)]
    promote(stack.registry, stack.registry.resolve("sepsis/2"))
    names = iter(range(10**6))
    [notice] = eventually(
        lambda: [it for it in notices_after_admitting(f"s{next(names)}") if it["model"] == "sepsis/2"]
    )
    assert notice["guidance"]["why_no_advice"].startswith("no gain over observed care")
    rollback(stack.registry, Alias("sepsis", "champion"))


def test_the_services_answer_for_a_history_of_rows_as_predict_does(stack):
    table = simulate("aft", 20, 9)
    rows = table[(table["subject_id"] == table.query("time == 3")["subject_id"].iloc[0]) & (table["time"] <= 3)]
    expected = stack.registry.load(stack.registry.resolve("aft/1")).predict(rows).iloc[-1]
    history = features_pb2.History()
    for row in rows.astype({"action": "str"}).fillna("").to_dict("records"):
        history.rows.add(
            time=row["time"], action=row["action"], values={key: row[key] for key in ("s", "z1", "z2", "z3")}
        )
    features = stack.stub("features", features_pb2_grpc.FeatureServiceStub)
    policy = stack.stub("policy", policy_pb2_grpc.PolicyServiceStub)
    reply = features.Summarise(features_pb2.SummariseRequest(model="aft/1", history=history))
    [summary] = reply.summaries
    assert (summary.stage, "z1:context1" in reply.names) == (1, True)
    request = policy_pb2.AdviseRequest(model="aft/1", stage=1, features={"values": summary.features})
    [answer] = (it.response for it in policy.AdviseStream(iter([policy_pb2.AdviseStreamRequest(request=request)])))
    assert list(answer.q_values) == pytest.approx([expected["q_none"], expected["q_treat"]])
    assert (answer.advice[0], bool(answer.why_no_advice[0])) == ("", True)

    history.rows[0].values["zz"] = 1
    for call, bad, message in (
        (features.Summarise, features_pb2.SummariseRequest(model="aft/1", history=history), "unknown feature"),
        (
            features.Summarise,
            features_pb2.SummariseRequest(model="aft/1", history={"rows": [{"time": math.nan}]}),
            "end at",
        ),
        (features.Summarise, features_pb2.SummariseRequest(model="aft/1", batch={}), "history of rows"),
        (features.Extract, features_pb2.ExtractRequest(model="aft/1"), "is a regime"),
        (policy.Advise, policy_pb2.AdviseRequest(model="aft/1", stage=2), "no stage 2"),
        (policy.Advise, policy_pb2.AdviseRequest(model="aft/1", features={"values": [1]}), "needs 7 features"),
        (policy.Advise, policy_pb2.AdviseRequest(model="icu/1"), "not a regime"),
    ):
        with pytest.raises(grpc.RpcError, match=message) as raised:
            call(bad)
        assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_version_of_the_wrong_kind_is_refused(stack):
    assert "--regime serves beside" in refusal("up", "--model=sepsis", env=stack.env)
    assert "is no regime" in refusal("up", "--model=icu", "--regime=icu", env=stack.env)
    assert "has not passed the gates" in refusal("up", "--model=icu", "--regime=aft/1", env=stack.env)
