"""HL7 v2 and FHIR, as hospital systems would write them."""

import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from forkpoint.alerting.amendments import standing
from forkpoint.features.events import EVENT, concept_names
from forkpoint.feeds.config import FeedConfig
from forkpoint.feeds.files import check_file

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
LOINC, UCUM, RXNORM = "http://loinc.org", "http://unitsofmeasure.org", "http://www.nlm.nih.gov/research/umls/rxnorm"
MAP = "8478-0^Mean blood pressure^LN"


def stamp(when):
    return when if isinstance(when, str) else f"{when:%Y%m%d%H%M%S%z}"


def hl7(kind, *segments, patient="p1", sent=NOON, sender="MONITOR", control="1", mode="P"):
    header = f"MSH|^~\\&|{sender}|ICU|FORKPOINT||{stamp(sent)}||{kind}|{control}|{mode}|2.6"
    return "\r".join([header, f"PID|||{patient}", *segments, ""]).encode()


def obx(value=58, when=NOON, code=MAP, unit="mm[Hg]", status="F", kind="NM"):
    return f"OBX|1|{kind}|{code}||{value}|{unit}|||||{status}|||{stamp(when)}"


def oru(*segments, **header):
    return hl7("ORU^R01", *segments, **header)


def adt(trigger, when=NOON, place="MICU^1^4", more=(), **header):
    return hl7(f"ADT^{trigger}", f"EVN|{trigger}|{stamp(when)}", f"PV1||I|{place}", *more, **header)


def rxa(amount, unit, start=NOON, end="", code="7512^norepinephrine^RXNORM", per="", action=""):
    return f"RXA|0|1|{stamp(start)}|{stamp(end)}|{code}|{amount}|{unit}|||||{per}||||||||CP|{action}"


def coded(code, system=LOINC):
    return {"coding": [{"system": system, "code": code}]}


def quantity(value, unit):
    return {"value": value, "system": UCUM, "code": unit}


def observation(value=58, when=NOON, code="8478-0", unit="mm[Hg]", patient="p1", **more):
    about = {"resourceType": "Observation", "status": "final", "subject": {"reference": f"Patient/{patient}"}}
    about |= {"code": coded(code), "effectiveDateTime": when.isoformat(), "valueQuantity": quantity(value, unit)}
    return {key: it for key, it in (about | more).items() if it is not None}


def administration(dosage, start=NOON, end=None, code="7512", patient="p1", **more):
    period = {"start": start.isoformat()} | ({"end": end.isoformat()} if end else {})
    about = {"resourceType": "MedicationAdministration", "subject": {"reference": f"Patient/{patient}"}}
    about |= {"status": "completed" if end else "in-progress", "medicationCodeableConcept": coded(code, RXNORM)}
    return {key: it for key, it in (about | {"effectivePeriod": period, "dosage": dosage} | more).items() if it}


def encounter(start=NOON, end=None, patient="p1", place="MICU bed 4"):
    period = {"start": start.isoformat()} | ({"end": end.isoformat()} if end else {})
    about = {"resourceType": "Encounter", "status": "finished" if end else "in-progress", "class": {"code": "IMP"}}
    where = [{"location": {"display": place}}]
    return about | {"subject": {"reference": f"Patient/{patient}"}, "period": period, "location": where}


def bundle_of(*resources, kind="collection"):
    return {"resourceType": "Bundle", "type": kind, "entry": [{"resource": it} for it in resources]}


def checked(*messages, **config):
    data = b"\n".join(it if isinstance(it, bytes) else json.dumps(it).encode() for it in messages)
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch) / "feed").write_bytes(data)
        return check_file(path, FeedConfig(**config))


def events_in(found):
    """Each as its stay, concept, value, minutes after noon and flags."""
    return [
        (it.stay_id, concept_names()[concept], round(value, 4), (time / 1e6 - NOON.timestamp()) / 60, flags)
        for it in found.messages
        for time, _, value, concept, flags in it.events
    ]


def events_of(*messages, **config):
    found = checked(*messages, **config)
    assert not [it for it in found.left_out if it.kind == "refused"]
    return events_in(found)


def standing_in(*messages):
    """The value of each concept at each minute, once every amendment has been applied."""
    rows = standing(np.array([event for it in checked(*messages).messages for event in it.events], EVENT)).tolist()
    found = {}
    for time, _, value, concept, _ in rows:
        key = concept_names()[concept], (time / 1e6 - NOON.timestamp()) / 60
        assert not found.get(key) or not value
        found[key] = found.get(key) or (None if np.isnan(value) else round(value, 4))
    return found


def why_not(*messages, **config):
    [part] = (found := checked(*messages, **config)).left_out
    assert not events_in(found)
    return f"{part.kind}: {part.why}"
