"""HL7 and FHIR, into a running stack."""

import random
import signal
import time
from datetime import timedelta

import pandas as pd
import pytest
from fhir.resources.R4B.operationoutcome import OperationOutcome
from hl7 import parse
from hl7.client import MLLPClient

from forkpoint.cohort import Cohort
from forkpoint.services.alerts.keys import connect
from support.feeds import ago
from support.gateway import acknowledgements, framed, hypotensive
from support.messages import (
    administration,
    adt,
    bundle_of,
    encounter,
    hl7,
    observation,
    obx,
    oru,
    quantity,
    rxa,
)
from support.processes import eventually, reported


def a_map(patient, value=58, minutes=0, **header):
    return oru(obx(value, ago(minutes)), patient=patient, **header)


def maps_of(gateway, patient):
    with gateway.opened(f"/api/stays/{patient}") as reply:
        return reply.status == 200 and [it["value"] for it in gateway.ask(f"/api/stays/{patient}")["map"]]


def test_an_independent_client_raises_an_alert(gateway):
    with MLLPClient("127.0.0.1", gateway.stack.ports.mllp) as client:
        for message in (adt("A01", ago(120), patient="a"), *(a_map("a", minutes=n, control=n) for n in (3, 2, 1))):
            reply = parse(client.send_message(message).strip(b"\x0b\x1c\r").decode())
    assert (reply["MSA.1"], reply["MSA.2"], reply["MSH.5"]) == ("AA", "1", "MONITOR")
    [alert] = eventually(lambda: gateway.alerts("a"))
    assert (alert["feed"], alert["location"], alert["guidance"]["advice"]) == ("live", "MICU 1 4", "fluids")


def test_frames_may_come_together_or_byte_by_byte_with_the_same_control_id(gateway):
    gateway.send(adt("A01", ago(120), patient="b"))
    with gateway.mllp() as connection:
        connection.sendall(b"\0".join(framed(a_map("b", 70 + n, 9 - n)) for n in range(3)) + b"\0\0")
        for byte in framed(a_map("b", 73)):
            connection.sendall(bytes([byte]))
        assert acknowledgements(connection, 4) == ["MSA|AA|1\r"] * 4
    eventually(lambda: maps_of(gateway, "b") == [70, 71, 72, 73])


def test_a_bad_message_is_refused_with_its_reason_and_stops_nothing(gateway):
    bad = [
        b"hello",
        oru(obx(unit="cm")),
        hl7("ORM^O01"),
        a_map("c", minutes=-3000),
        b"MSH|^~\\&|MONITOR" + b"|" * (2 << 20),
    ]
    bad += [a_map("c", sender="STRANGER"), a_map("c", sender="ELSEWHERE")]
    replies = gateway.send(*bad, a_map("c"))
    assert [it[4:6] for it in replies] == ["AR", "AE", "AR", "AE", "AR", "AR", "AR", "AA"]
    for reply, why in zip(replies, ["MSH", "'cm'", "ORM", "future", "1 MiB", "senders", "senders"], strict=False):
        assert why in reply.split("\rERR|")[1]


def test_every_damaged_message_is_answered(gateway):
    chance, damaged = random.Random(1), []
    for _ in range(2000):
        data = bytearray(
            chance.choice([a_map("f"), adt("A02", patient="f"), hl7("RAS^O17", rxa(1, "ug/min"), patient="f")])
        )
        for _ in range(chance.randint(1, 4)):
            data[chance.randrange(20, len(data))] = chance.choice(b"|^~\\&\r\n09.-+\xff\0")
        damaged.append(bytes(data))
    replies = [it for first in range(0, 2000, 200) for it in gateway.send(*damaged[first : first + 200])]
    assert {it[4:6] for it in replies} == {"AA", "AE", "AR"}
    assert not [it for it in replies if "internal error;" in it or "could not be stored" in it]
    assert gateway.alerted("after-damage")


def test_nothing_is_acknowledged_before_it_is_stored(gateway):
    (server := gateway.stack.child("redis")).send_signal(signal.SIGSTOP)
    with gateway.mllp() as connection:
        try:
            connection.sendall(framed(a_map("d")))
            connection.settimeout(1)
            with pytest.raises(TimeoutError):
                connection.recv(1)
        finally:
            server.send_signal(signal.SIGCONT)
        connection.settimeout(30)
        assert acknowledgements(connection, 1) == ["MSA|AA|1\r"]


def test_a_full_redis_is_a_refusal_that_can_be_retried(gateway):
    with connect(gateway.stack.redis_url) as client:
        before = client.config_get("maxmemory")["maxmemory"]
        client.config_set("maxmemory", 1)
        try:
            assert "AR|1|the message: it could not be stored; send it again" in gateway.send(a_map("e"))[0]
            assert gateway.ask("/fhir", hypotensive("e"), 503)["issue"][0]["code"] == "transient"
        finally:
            client.config_set("maxmemory", before)
    assert gateway.alerted("e")


def test_test_traffic_never_reaches_the_live_feed(gateway):
    gateway.send(adt("A01", ago(120), patient="t", mode="T"), *(a_map("t", minutes=n, mode="T") for n in range(3)))
    assert [(it["feed"], it["simulated"]) for it in eventually(lambda: gateway.alerts("t"))] == [("test", True)]
    gateway.ask("/api/stays/t", status=404)


def test_fhir_says_what_it_refused_and_a_transaction_is_whole_or_nothing(gateway):
    parts = [encounter(ago(60), patient="g"), observation(80, ago(2), patient="g"), observation(unit="cm", patient="g")]
    refused = OperationOutcome.model_validate(gateway.ask("/fhir", bundle_of(*parts, kind="transaction"), 422))
    assert [(it.severity, it.diagnostics[:15]) for it in refused.issue] == [("error", "Bundle.entry[2]")]
    parts[1]["valueQuantity"]["value"] = 81
    assert [it["severity"] for it in gateway.ask("/fhir", bundle_of(*parts))["issue"]] == ["information", "error"]
    eventually(lambda: maps_of(gateway, "g") == [81])


def test_an_alert_on_a_value_in_error_is_withdrawn_and_not_revived(gateway):
    gateway.ask("/fhir", hypotensive("h", 62))
    gateway.ask("/fhir/Observation", observation(80, ago(0), patient="h"))
    gateway.ask("/fhir/Observation", wrong := observation(45, ago(0), patient="h"))
    eventually(lambda: len(gateway.alerts("h", "entered")) == 2)
    gateway.ask("/fhir/Observation/1", wrong | {"status": "entered-in-error"}, method="PUT")
    gateway.ask("/fhir/Observation", wrong)
    gateway.ask("/fhir/Observation", observation(81, ago(0), patient="h"))
    eventually(lambda: maps_of(gateway, "h")[-2:] == [80, 81])
    assert [it["kind"] for it in gateway.alerts("h")] == ["entered", "left", "entered", "withdrawn"]


def test_one_stay_gives_the_same_alerts_as_hl7_as_fhir_and_by_replay(gateway, tmp_path):
    start, admitted = ago(12).replace(microsecond=0), ago(180).replace(microsecond=0)
    course = [("map", 62), ("map", 61), ("lactate", 3), ("map", 60), ("norepinephrine", 0.1), ("map", 59)]
    course += [("norepinephrine", 0), ("map", 50), ("map", 80)]
    timed = [(concept, value, start + timedelta(minutes=n)) for n, (concept, value) in enumerate(course)]
    gateway.send(adt("A01", admitted, patient="by-hl7"))
    gateway.ask("/fhir", encounter(admitted, patient="by-fhir"))
    for concept, value, when in timed:
        if concept == "norepinephrine":
            gateway.send(hl7("RAS^O17", rxa(value, "ug/kg/min", when), patient="by-hl7"))
            gateway.ask(
                "/fhir", administration({"rateQuantity": quantity(value, "ug/kg/min")}, when, patient="by-fhir")
            )
        else:
            code, unit = {"map": ("8478-0", "mm[Hg]"), "lactate": ("2524-7", "mmol/L")}[concept]
            gateway.send(oru(obx(value, when, code, unit), patient="by-hl7"))
            gateway.ask("/fhir", observation(value, when, code, unit, "by-fhir"))
    events = pd.DataFrame(timed, columns=["concept", "value", "time"]).assign(stay_id="s")
    events["time"] = events["time"].dt.tz_localize(None)
    events = events.assign(available=events["time"], secondary=False)
    stay = {
        "stay_id": ["s"],
        "subject_id": "s",
        "admitted": admitted.replace(tzinfo=None),
        "discharged": ago(0).replace(tzinfo=None),
    }
    Cohort.build(pd.DataFrame(stay), events, source="csv", simulated=False).save(tmp_path / "cohort")
    replayed = reported("replay", tmp_path / "cohort", env={"FORKPOINT_HOME": str(gateway.stack.home)})["alerts"]

    def said(alerts):
        return [(it["kind"], it["region"], it["text"]) for it in alerts]

    assert [it["region"] for it in replayed if it["kind"] == "entered"] == [1, 3, 2]
    for patient in ("by-hl7", "by-fhir"):
        eventually(lambda patient=patient: len(gateway.alerts(patient)) >= len(replayed))
        assert said(gateway.alerts(patient)) == said(replayed)


def test_a_vasopressor_runs_on_through_a_trip_to_the_scanner(gateway):
    started = hl7("RAS^O17", rxa(0.1, "ug/kg/min", ago(100), ago(-3000)), patient="k")
    gateway.send(adt("A01", ago(200), patient="k"), started, adt("A02", ago(14), "CT", patient="k"))
    gateway.send(a_map("k", minutes=12), adt("A02", ago(10), patient="k"), a_map("k", minutes=2), a_map("k"))
    assert [it["region"] for it in eventually(lambda: gateway.alerts("k"))] == [3]


def test_a_patient_who_was_never_admitted_is_counted_and_hides_no_dead_feed(gateway):
    def health():
        return gateway.ask("/api/ward")["health"]

    time.sleep(1)
    before = health()
    gateway.send(a_map("never-admitted"))
    eventually(lambda: health()["not_admitted"] == before["not_admitted"] + 1)
    assert health()["last_event"] == before["last_event"]


def test_no_log_names_a_patient(gateway):
    gateway.send(oru(obx(unit="cm"), patient="SECRET"), a_map("SECRET", sender="STRANGER"))
    gateway.ask("/api/stays/SECRET", status=404)
    assert not any("SECRET" in log.read_text() for log in (gateway.stack.home / "logs").iterdir())
