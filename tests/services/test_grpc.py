"""The three services, as separate processes."""

import shutil
import subprocess
import sys

import grpc
import psutil
import pytest
from google.protobuf.json_format import ParseDict
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest as Asked
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

from forkpoint.alerting.replay import Replay
from forkpoint.alerting.served import LocalDecider
from forkpoint.features import decision_table
from forkpoint.pipelines.training import train_regions
from forkpoint.registry.models import Registry
from forkpoint.registry.settings import Settings
from forkpoint.services.alerts.alert_stream import alert_dict
from forkpoint.services.rpc.channels import open_channel
from forkpoint.v1.features_pb2 import ExtractRequest, ExtractStreamRequest, NamedFeatures, StayBatch
from forkpoint.v1.features_pb2_grpc import FeatureServiceStub
from forkpoint.v1.policy_pb2 import LookUpRequest, LookUpStreamRequest
from forkpoint.v1.policy_pb2_grpc import PolicyServiceStub
from forkpoint.v1.regions_pb2 import AssignRequest, AssignStreamRequest
from forkpoint.v1.regions_pb2_grpc import RegionServiceStub
from support.models import plain_bundle
from support.processes import refusal, up
from support.records import cohort_of, low_maps

SERVICES = {"features": "FeatureService", "regions": "RegionService", "policy": "PolicyService"}


@pytest.fixture(scope="module")
def stack(trained_home, tmp_path_factory):
    home = shutil.copytree(trained_home, tmp_path_factory.mktemp("grpc") / "home")
    with up(home) as stack:
        stack.registry = Registry(Settings(home=home))
        stack.registry.register("plain", plain_bundle(origin="simulated"), 0)
        stack.features = stack.stub("features", FeatureServiceStub)
        stack.regions = stack.stub("regions", RegionServiceStub)
        stack.policy = stack.stub("policy", PolicyServiceStub)
        yield stack


def one_patient(now="10:30", concept="map"):
    events = [{"concept": "admission", "value": 1, "time": "2030-01-01T08:00:00Z"}]
    events += [{"concept": concept, "value": 58, "time": f"2030-01-01T10:{minute}:00Z"} for minute in (10, 20, 30)]
    return ParseDict(
        {"model": "plain/1", "stay": {"events": events, "time": f"2030-01-01T{now}:00Z"}}, ExtractRequest()
    )


@pytest.mark.parametrize("name", SERVICES)
def test_each_is_its_own_process_on_loopback_with_health_and_reflection(stack, name):
    service, port = f"forkpoint.v1.{SERVICES[name]}", getattr(stack.ports, name)
    listeners = [c.laddr for c in stack.child(name).net_connections() if c.status == psutil.CONN_LISTEN]
    assert {(ip.removeprefix("::ffff:"), at) for ip, at in listeners} == {
        ("127.0.0.1", at) for at in (port, stack.metrics[name])
    }
    with open_channel(f"127.0.0.1:{port}", stack.security) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
        reflection = stack.stub(name, ServerReflectionStub).ServerReflectionInfo
        listed, described = reflection(iter([Asked(list_services=""), Asked(file_containing_symbol=service)]))
        assert health.status == health_pb2.HealthCheckResponse.SERVING
        assert service in str(listed)
        assert f"forkpoint/v1/{name}.proto" in str(described)


@pytest.mark.parametrize("name", [*SERVICES, "alerts"])
def test_no_service_imports_the_training_libraries(name):
    heavy = {"ray", "torch", "sklearn", "mlflow", "pandas"}
    script = f"import sys, forkpoint.services.{name}.service; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_one_patient_by_name_through_all_three(stack):
    extracted = stack.features.Extract(one_patient())
    assert (extracted.model, extracted.named.values["map"], "lactate" in extracted.named.values) == (
        "plain/1",
        58,
        False,
    )
    assigned = stack.regions.Assign(AssignRequest(model="plain/1", named=extracted.named))
    assert (assigned.model, assigned.regions) == ("plain/1", [1])
    real, simulated = (
        stack.policy.LookUp(LookUpRequest(model="plain/1", regions=[1, 0, 1], simulated_feed=flag))
        for flag in (False, True)
    )
    assert (simulated.answers, simulated.guidance[0].advice) == ([0, 1, 0], "fluids")
    assert (real.guidance[0].advice, real.guidance[1].why_no_advice) == ("", "not in a decision region")


def test_streams_answer_in_order_and_say_why_a_patient_cannot_be_assessed(stack):
    asked = (ExtractStreamRequest(request=one_patient(time)) for time in ("07:00", "09:30", "10:30", "16:30"))
    extracted = stack.features.ExtractStream(asked)
    asked = (AssignStreamRequest(request={"model": "plain/1", "named": it.response.named}) for it in extracted)
    assigned = [it.response for it in stack.regions.AssignStream(asked)]
    reasons = [reply.obstacle_names[reply.obstacles[0]] if reply.obstacles[0] else None for reply in assigned]
    assert reasons == ["not in the ICU", "no MAP yet", None, "stale MAP"]
    looked_up = stack.policy.LookUpStream(
        LookUpStreamRequest(request={"model": "plain/1", "regions": reply.regions}) for reply in assigned
    )
    assert [reply.response.guidance[0].region for reply in looked_up] == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("call", "code", "message"),
    [
        (
            lambda s: s.features.Extract(one_patient(concept="MAP")),
            "INVALID_ARGUMENT",
            "event 2 has an unknown concept",
        ),
        (lambda s: s.features.Extract(ExtractRequest(model="icu/1")), "INVALID_ARGUMENT", "needs a stay or a batch"),
        (
            lambda s: s.features.Extract(ExtractRequest(model="icu/1", batch=StayBatch(values=b"x"))),
            "INVALID_ARGUMENT",
            "values has 1 bytes",
        ),
        (
            lambda s: s.features.Extract(ExtractRequest(model="icu/1", batch=StayBatch())),
            "INVALID_ARGUMENT",
            "not grouped",
        ),
        (lambda s: s.regions.Assign(AssignRequest(model="icu/9", matrix=b"")), "NOT_FOUND", "no model icu/9"),
        (lambda s: s.regions.Assign(AssignRequest(model="icu@champion")), "INVALID_ARGUMENT", "not a model version"),
        (
            lambda s: s.regions.Assign(AssignRequest(model="icu/1", matrix=bytes(8))),
            "INVALID_ARGUMENT",
            "whole number of rows",
        ),
        (
            lambda s: s.regions.Assign(AssignRequest(model="icu/1", named=NamedFeatures(values={"MAP": 1}))),
            "INVALID_ARGUMENT",
            "no feature 'MAP'",
        ),
        (
            lambda s: list(
                s.policy.LookUpStream(iter([LookUpStreamRequest(request={"model": "icu/1", "regions": [99]})]))
            ),
            "INVALID_ARGUMENT",
            "no region 99",
        ),
    ],
)
def test_a_bad_request_gets_a_status_that_names_the_cause(stack, call, code, message):
    with pytest.raises(grpc.RpcError) as caught:
        call(stack)
    assert (caught.value.code().name, message in caught.value.details()) == (code, True)


def test_the_services_answer_as_the_library_does(stack, bundle, ward):
    log, served = (
        Replay(ward, "icu/1", bundle.hash),
        bundle.served(stack.registry.standing(stack.registry.resolve("icu"))),
    )
    with stack.decider() as remote:
        alerts = [
            list(map(alert_dict, log.offline(decider))) for decider in (remote, LocalDecider(lambda model: served))
        ]
    assert alerts[0] == alerts[1]
    assert any(alert["guidance"]["advice"] for alert in alerts[0])


def test_four_stays_keep_their_action_names_from_training_to_the_alert(stack):
    def boluses(hours):
        return [(60 * hour + 10, "fluid_bolus", 500) for hour in range(hours)]

    # Each stay has as many decisions as its action's position, plus one, so that a swap would show.
    pressor = [(30, "norepinephrine", 0.1)]
    treatments = {"none": [], "fluids": boluses(3), "vasopressors": pressor, "both": pressor + boluses(5)}
    cohort = cohort_of(
        {
            name: [*low_maps(hours), (60 * hours + 5, "map", 80), *given]
            for hours, (name, given) in enumerate(treatments.items(), 1)
        }
    )
    version, bundle = train_regions(decision_table(cohort), "four", registry=stack.registry, use_ray=False)
    with stack.decider() as remote:
        alerts = list(map(alert_dict, Replay(cohort, str(version), bundle.hash).offline(remote)))
    shown = {c["action"]: c["decisions"] for alert in alerts for c in alert["guidance"]["choices"] if c["decisions"]}
    assert shown == {"none": 1, "fluids": 2, "vasopressors": 3, "both": 4}


def test_starting_a_service_twice_on_one_port_fails_clearly(stack):
    assert f"port {stack.ports.policy}: it is already in use" in refusal(
        "serve", "policy", "--port", stack.ports.policy
    )
