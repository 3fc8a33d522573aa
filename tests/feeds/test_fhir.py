import json
import math
from datetime import timedelta

import pytest
from fhir.resources.R4B.bundle import Bundle

from forkpoint.alerting.amendments import CORRECTED, RETRACTED
from support.messages import (
    NOON,
    RXNORM,
    administration,
    bundle_of,
    checked,
    coded,
    encounter,
    events_of,
    observation,
    quantity,
    standing_in,
    why_not,
)

A_MAP, ONE = [("p1", "map", 58, 0, 0)], NOON + timedelta(hours=1)
RATE = {"rateQuantity": quantity(0.1, "ug/kg/min")}


def test_the_tests_own_resources_are_valid_fhir():
    valid = Bundle.model_validate(bundle_of(observation(), administration(RATE, end=ONE), encounter()))
    assert len(valid.entry) == 3


def test_one_resource_a_bundle_and_ndjson_are_alike():
    both = [observation(), observation(70, ONE)]
    assert events_of(json.dumps(both[0], indent=2).encode()) == A_MAP
    assert events_of(*both) == events_of(bundle_of(*both)) == [*A_MAP, ("p1", "map", 70, 60, 0)]


def test_blood_pressure_comes_as_components():
    parts = [{"code": coded("8480-6"), "valueQuantity": quantity(85, "mm[Hg]")}]
    parts += [{"code": coded("8462-4"), "dataAbsentReason": {"text": "not done"}}]
    parts += [{"code": coded("8478-0"), "valueQuantity": quantity(58, "mm[Hg]")}]
    panel = observation(code="85354-9", valueQuantity=None, component=parts)
    assert events_of(panel) == [("p1", "systolic", 85, 0, 0), *A_MAP]


def test_a_result_counts_from_when_it_was_issued_in_the_concepts_unit():
    found = checked(observation(18, code="14118-4", unit="mg/dL", issued=ONE.isoformat()))
    [(time, known, value, *_)] = found.messages[0].events
    assert (known - time, value) == (3600 * 10**6, pytest.approx(2, abs=0.01))


def test_statuses():
    flags = [events_of(observation(status=it))[0][4] for it in ("preliminary", "corrected", "entered-in-error")]
    assert flags == [0, CORRECTED, RETRACTED]


@pytest.mark.parametrize(
    ("resource", "why"),
    [
        (observation(status="done"), "refused: its status 'done'"),
        (observation(status="cancelled"), "ignored"),
        (observation(effectiveDateTime="2026-03-01"), "no time of day"),
        (observation(effectiveDateTime="2026-03-01T12:00:00"), "no offset"),
        (observation(valueQuantity=quantity(30, "mm[Hg]") | {"comparator": "<"}), "only a bound"),
        (observation(valueQuantity={"value": "58"}), "valueQuantity"),
        (observation(subject={"reference": "Device/1"}), "a patient's id"),
        (observation(modifierExtension=[{"url": "x"}]), "modifierExtension"),
        (administration(RATE, status="not-done"), "ignored: it was not given"),
        (administration(RATE, status="stopped"), "does not say since when"),
        (administration({"dose": quantity(100, "ug")}, end=NOON, code="8163"), "is no infusion"),
        ({"resourceType": "Condition"}, "ignored: Condition"),
        (b'{"resourceType": "Observation"', "not JSON"),
        (b'{"a":' * 100_000, "recursion limit"),
    ],
    ids=range(14),
)
def test_what_is_left_out_has_its_reason(resource, why):
    assert why in why_not(resource)


def test_an_infusion_runs_until_it_is_stopped_and_its_drug_may_be_contained():
    drug = {"resourceType": "Medication", "id": "m", "code": coded("7512", RXNORM)}
    named = {"medicationCodeableConcept": None, "medicationReference": {"reference": "#m"}, "contained": [drug]}
    found = events_of(administration(RATE, **named), administration(RATE, end=ONE, status="stopped"))
    assert [it[1:4] for it in found] == [("norepinephrine", 0.1, 0), ("norepinephrine", 0, 60)]


def test_a_vasopressor_whose_dose_cannot_be_worked_out_still_runs():
    [(_, concept, value, *_)] = events_of(administration({"rateQuantity": quantity(5, "mL/h")}))
    assert (concept, math.isnan(value)) == ("norepinephrine", True)


def test_an_encounter_and_its_patient_make_a_stay():
    person = {"resourceType": "Patient", "id": "p1", "gender": "male", "birthDate": "1956-03-01"}
    found = {it[1]: it[2:4] for it in events_of(person, encounter(), encounter(end=ONE))}
    assert found == {"admission": (1, 0), "age": (pytest.approx(70, abs=0.01), 0), "male": (1, 0), "discharge": (1, 60)}
    assert "is an ICU" in why_not(encounter(place="7 West"))


def test_an_update_replaces_its_own_record_and_a_dose_may_be_a_rate():
    earlier = administration(RATE, NOON - timedelta(hours=1), ONE, id="x")
    rates = standing_in(administration(RATE, id="x"), earlier)
    assert {minute: rate for (_, minute), rate in rates.items()} == {-60: 0.1, 0: 0.1, 60: 0}
    charted = {"dose": RATE["rateQuantity"], "rateQuantity": quantity(7.5, "mL/h")}
    change = administration(charted, status="completed", effectivePeriod=None, effectiveDateTime=NOON.isoformat())
    assert standing_in(change) == {("norepinephrine", 0): 0.1}


def test_a_stay_ends_where_the_next_location_begins_and_by_no_other_encounter():
    moved = encounter() | {"id": "icu"}
    scan = encounter(end=NOON + timedelta(minutes=5), place="Radiology") | {"id": "scan"}
    moved["location"].append({"location": {"display": "Ward 5"}, "period": {"start": ONE.isoformat()}})
    assert standing_in(encounter() | {"id": "icu"}, scan, moved) == {("admission", 0): 1, ("discharge", 60): 1}
