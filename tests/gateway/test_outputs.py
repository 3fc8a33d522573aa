"""CDS Hooks, the API, its stream and the webhook."""

import base64
import hmac
import json
import re
from itertools import pairwise

import pytest

from support.feeds import ago
from support.gateway import KEY
from support.messages import bundle_of, encounter, observation
from support.processes import eventually, fetched
from support.sources import open_demo

SERVICE = "/cds-services/forkpoint"


def cards(gateway, patient):
    return gateway.ask(SERVICE, {"hook": "patient-view", "hookInstance": "1", "context": {"patientId": patient}})[
        "cards"
    ]


def delivered(gateway):
    return [headers["webhook-id"] for _, headers, _ in gateway.receiver.received]


def test_a_card_shows_the_present_and_its_feedback_is_recorded_with_the_alert(gateway):
    assert [(it["id"], it["hook"]) for it in gateway.ask("/cds-services")["services"]] == [
        ("forkpoint", "patient-view")
    ]
    alert = gateway.alerted("a")
    [card] = cards(gateway, "a")
    assert (card["summary"], card["indicator"]) == ("MAP 58: consider fluids", "warning")
    why = {"reason": {"code": "already-done"}, "userComment": "an hour ago"}
    gateway.ask(
        f"{SERVICE}/feedback", {"feedback": [{"card": card["uuid"], "outcome": "overridden", "overrideReason": why}]}
    )
    [answer] = eventually(lambda: gateway.alerts("a", "overridden"))
    assert (answer["refers_to"], answer["reason"]) == (alert["id"], "Already done; an hour ago")
    assert cards(gateway, "a")[0]["indicator"] == "info"
    gateway.ask("/fhir", observation(80, ago(0), patient="a"))
    eventually(lambda: cards(gateway, "a") == cards(gateway, "nobody") == [])


def test_a_patient_who_cannot_be_assessed_is_not_shown_as_well(gateway):
    gateway.ask("/fhir", bundle_of(encounter(ago(300), patient="b"), observation(58, ago(200), patient="b")))
    assert "stale MAP" in eventually(lambda: cards(gateway, "b"))[0]["summary"]


def test_the_specifications_own_requests_are_understood(gateway):
    folder, uuid = open_demo("cds"), gateway.alerted("c")["id"]
    call = json.loads((folder / "02-request-example.json").read_text())
    del call["fhirServer"]
    assert gateway.ask(SERVICE, call) == {"cards": []}
    for path in sorted(folder.glob("*-example-[os]*")):
        gateway.ask(
            f"{SERVICE}/feedback",
            {"feedback": [it | {"card": uuid} for it in json.loads(path.read_text())["feedback"]]},
        )
    eventually(lambda: [it["kind"] for it in gateway.alerts("c")][1:] == ["acknowledged", "overridden", "overridden"])


def test_reading_consumes_nothing_and_a_stream_resumes(gateway):
    def next_event(reply):
        before, line = next(it for it in pairwise(reply) if it[1].startswith(b"data: "))
        return before.removeprefix(b"id: ").strip().decode(), json.loads(line[6:])

    with gateway.opened("/api/alerts/stream") as reply:
        first = gateway.alerted("d")
        cursor, event = next_event(reply)
    second = gateway.alerted("e")
    with gateway.opened("/api/alerts/stream", headers={"Last-Event-ID": cursor}) as reply:
        assert (event["id"], next_event(reply)[1]["id"]) == (first["id"], second["id"])
    for _ in range(2):
        assert [it["id"] for it in gateway.ask(f"/api/alerts?after={cursor}")["alerts"]] == [second["id"]]
    gateway.ask("/api/alerts?after=yesterday", status=400)


def test_an_override_needs_its_reason(gateway):
    path = f"/api/alerts/{gateway.alerted('f')['id']}/answers"
    assert "reason" in gateway.ask(path, {"kind": "overridden", "by": "a nurse"}, 400)["error"]
    gateway.ask("/api/alerts/0/answers", {"kind": "acknowledged", "by": "a nurse"}, 404)


def test_a_webhook_is_signed_and_retried_and_follows_no_redirect(gateway):
    receiver, last = gateway.receiver, gateway.alerted("g")
    eventually(lambda: last["id"] in delivered(gateway))
    receiver.received.clear()
    receiver.statuses += [500, 307]
    alert = gateway.alerted("h")
    eventually(lambda: len(receiver.received) == 3)
    for path, headers, body in receiver.received:
        signed = f"{alert['id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(hmac.digest(KEY.encode(), signed, "sha256")).decode()
        assert (path, headers["webhook-id"], headers["webhook-signature"]) == (
            "/alerts",
            alert["id"],
            f"v1,{signature}",
        )
        assert json.loads(body) == alert


def test_a_webhook_misses_nothing_while_the_gateway_is_down(gateway):
    gateway.receiver.statuses += [503] * 100
    alert = gateway.alerted("i")
    (process := gateway.stack.child("gateway")).terminate()
    eventually(lambda: not process.is_running())
    gateway.receiver.statuses.clear()
    gateway.receiver.received.clear()
    eventually(lambda: alert["id"] in delivered(gateway))
    eventually(lambda: fetched(gateway.stack.ports.gateway, "/healthz"))


def test_without_the_token_nothing_is_read_or_written(gateway):
    gateway.alerted("j")
    paths = gateway.ask("/openapi.json", headers={"Authorization": ""})["paths"]
    guarded = [(method, re.sub("{.*?}", "j", path)) for path in paths for method in paths[path] if path != "/healthz"]
    for method, path in guarded:
        for header in ("", f"Bearer {gateway.token[:-1]}"):
            gateway.ask(path, {}, 401, headers={"Authorization": header}, method=method.upper())
    assert len(guarded) >= 12


@pytest.mark.parametrize("path", ["/fhir", SERVICE, "/api/alerts/0/answers"])
def test_oversized_and_deeply_nested_input_is_refused(gateway, path):
    gateway.ask(path, b"", 413, headers={"Content-Length": str(1 << 30)})
    with gateway.opened(path, b'{"a":[' * 100_000) as reply:
        assert reply.status in (400, 422)
