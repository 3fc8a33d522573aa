"""The token, TLS, deadlines and logs, against real listeners."""

import json
import shutil
import signal
import subprocess
from datetime import UTC, datetime

import grpc
import numpy as np
import pandas as pd
import pytest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

from forkpoint.base.errors import ForkpointError
from forkpoint.registry.models import Registry
from forkpoint.registry.settings import Settings
from forkpoint.services import Client, Event, RetryError, Stays
from forkpoint.services.alerts.keys import connect
from forkpoint.services.rpc.channels import open_channel
from forkpoint.v1.alerts_pb2 import SubscribeRequest
from forkpoint.v1.alerts_pb2_grpc import AlertServiceStub
from forkpoint.v1.policy_pb2 import LookUpRequest
from forkpoint.v1.policy_pb2_grpc import PolicyServiceStub
from support.feeds import ago, entering
from support.models import plain_bundle, promoted
from support.processes import certificate, free_port, refusal, up


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """With mutual TLS."""
    folder = tmp_path_factory.mktemp("tls")
    cert, key = certificate(folder)
    env = {"HOME": folder / "home", "TLS_CERT": cert, "TLS_KEY": key, "TLS_CLIENT_CA": cert, "LOG_LEVEL": "debug"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in env.items():
            patch.setenv(f"FORKPOINT_{name}", str(value))
        promoted(Registry(Settings()), "icu", plain_bundle())
        with up(folder / "home") as running:
            yield running


@pytest.fixture
def client(stack, monkeypatch):
    monkeypatch.setenv("FORKPOINT_HOME", str(stack.home))
    with Client(timeout=2) as client:
        yield client


def code_of(call):
    with pytest.raises(grpc.RpcError) as caught:
        call()
    return caught.value.code().name


def test_one_decision_has_one_request_id_in_all_three_logs_and_no_patient_data(stack, client):
    decision = client.decide(entering("secret-stay"))
    assert (decision.model, decision.region, decision.guidance.advice, decision.features["map"]) == (
        "icu/1",
        1,
        "fluids",
        58,
    )
    for name in ("features", "regions", "policy"):
        text = (stack.home / f"logs/{name}.log").read_text()
        [line] = [it for it in map(json.loads, text.splitlines()) if it.get("request_id") == decision.request_id]
        assert (line["code"], line["model"], "secret" in text) == ("OK", "icu/1", False)


def test_a_batch_equals_its_stays_one_by_one_whether_given_as_events_or_as_a_frame(client):
    events, now = [*entering("a"), *entering("b")[1:], *entering("c"), Event("a", "map", 50, ago(1))], datetime.now(UTC)
    frame = pd.DataFrame(events).drop(columns=["status", "available"])
    alone = [client.decide([it for it in events if it.stay_id == stay], at=now)[:-1] for stay in "abc"]
    for batch in (events, Stays.from_frame(frame)):
        assert [decision[:-1] for decision in client.decide_batch(batch, at=now)] == alone
    assert [(it[2], it[4]) for it in alone] == [(2, None), (None, "not in the ICU"), (1, None)]
    assignment = client.assign(version := client.version("icu"), client.decide_batch(events).features)
    guidance, answers = client.look_up(version, assignment)
    assert [guidance[n].region for n in answers] == [2, 0, 1]
    with pytest.raises(ForkpointError, match="each row needs the 8 inputs"):
        client.assign(version, np.zeros((8, 2)))


def test_alerts_stream_over_grpc_and_resume(stack, client):
    subscribe = stack.stub("alerts", AlertServiceStub).Subscribe
    first = subscribe(SubscribeRequest(after="$", feed="live"), timeout=60)
    first.initial_metadata()
    client.publish(entering("one"))
    seen = next(first)
    first.cancel()
    client.publish(entering("two"))
    assert (seen.alert.stay_id, next(subscribe(SubscribeRequest(after=seen.cursor), timeout=60)).alert.stay_id) == (
        "one",
        "two",
    )
    assert code_of(lambda: next(subscribe(SubscribeRequest(after="soon")))) == "INVALID_ARGUMENT"


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Bearer "])
def test_nothing_but_health_is_answered_without_the_token(stack, header):
    metadata, asked = [("authorization", header)] * bool(header), LookUpRequest(model="icu/1")
    for name in ("features", "regions", "policy", "alerts"):
        with open_channel(stack.security.address(getattr(stack.ports, name)), stack.security) as channel:
            calls = [lambda: next(ServerReflectionStub(channel).ServerReflectionInfo(iter([]), metadata=metadata))]
            calls += [lambda: PolicyServiceStub(channel).LookUp(asked, metadata=metadata)] * (name == "policy")
            calls += [lambda: next(AlertServiceStub(channel).Subscribe(SubscribeRequest(), metadata=metadata))] * (
                name == "alerts"
            )
            assert set(map(code_of, calls)) == {"UNAUTHENTICATED"}


def test_the_token_is_not_enough_without_tls_or_without_a_certificate(stack):
    address, trusting = (
        stack.security.address(stack.ports.policy),
        grpc.ssl_channel_credentials(stack.security.trusted.read_bytes()),
    )
    direct = [("grpc.enable_http_proxy", 0)]
    for channel in (grpc.insecure_channel(address, direct), grpc.secure_channel(address, trusting, direct)):
        with channel, pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            PolicyServiceStub(channel).LookUp(
                LookUpRequest(model="icu/1"), metadata=[("authorization", stack.security.header)]
            )


def test_a_call_to_a_stalled_service_ends_at_its_deadline_and_the_next_is_not_given_its_reply(stack, client):
    client.decide(entering())
    stack.child("regions").send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(RetryError, match="DEADLINE_EXCEEDED"):
            client.decide(entering())
    finally:
        stack.child("regions").send_signal(signal.SIGCONT)
    assert client.decide([*entering(), Event("bed-4", "map", 50, ago(0))]).region == 2


def test_a_client_moves_on_to_the_next_address(stack, monkeypatch, client):
    monkeypatch.setenv("FORKPOINT_POLICY_ADDRESS", f"127.0.0.1:{free_port()}, localhost:{stack.ports.policy}")
    with Client() as roaming:
        assert roaming.decide(entering()).region == 1


def test_plain_text_beyond_loopback_is_refused_before_any_socket_is_opened(monkeypatch):
    for name in ("CERT", "KEY", "CLIENT_CA"):
        monkeypatch.delenv(f"FORKPOINT_TLS_{name}", raising=False)
    assert "will not listen on 0.0.0.0 without TLS" in refusal("serve", "regions", env={"FORKPOINT_HOST": "0.0.0.0"})
    # Were either guard to fail, this address would still reach only this machine.
    monkeypatch.setenv("FORKPOINT_FEATURES_ADDRESS", f"0.0.0.0:{free_port()}")
    with pytest.raises(ForkpointError, match="without TLS"):
        Client().decide(entering(), "icu/1")
    with pytest.raises(ForkpointError, match="has no TLS"):
        connect(f"redis://0.0.0.0:{free_port()}")


@pytest.mark.skipif(not shutil.which("buf"), reason="needs buf")
def test_the_protos_pass_buf_lint(request):
    assert subprocess.run(["buf", "lint"], cwd=request.config.rootpath / "protos").returncode == 0
