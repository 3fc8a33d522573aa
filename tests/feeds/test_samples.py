"""Messages that others wrote."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from forkpoint.feeds.config import FeedConfig
from forkpoint.feeds.files import check_file
from support.messages import NOON, events_in, obx, oru
from support.processes import forkpoint, reported
from support.sources import open_demo

BOSTON = ZoneInfo("America/New_York")
READINGS = {
    "valid-bp-continua-wan": [("systolic", 120), ("diastolic", 80), ("map", 100)],
    "valid-glucose-continua-wan": [("glucose", 37.5)],
    "valid-oximeter-continua-wan": [("spo2", 80.5)],
    "valid-pcd01-request2": [("heart_rate", 60), ("map", 92), ("systolic", 120), ("diastolic", 80), ("heart_rate", 60)],
    "valid-scale-continua-wan": [("weight", 80), ("weight", 80)],
    "valid-thermometer-continua-wan": [("temperature", 37)],
    "LAB-ORU-1": [("haematocrit", 40.1)],
    "LRI_2.0-NG_CBC_Typ_Message": [("haematocrit", 41), ("wbc", 105.6), ("platelets", 210)],
    "ORU-R01-RMGEAD": [("glucose", 182)],
    "Observation-f001": [("glucose", 113.5)],
    "Observation-f003": [("pco2", 46.5)],
    "Observation-f005": [("haemoglobin", 7.2)],
    "Observation-gcs-qa": [("gcs", 13)],
    "Observation-glasgow": [("gcs", 13)],
    "Observation-satO2": [("spo2", 95)],
}
ITEMS = {"norepinephrine": [221906], "epinephrine": [221289], "dopamine": [221662], "vasopressin": [222315]}
ITEMS["phenylephrine"] = [221749, 229630, 229631, 229632]


def test_every_sample_gives_its_events_or_a_reason():
    paths = [*open_demo("hl7").glob("*/*.hl7*"), *open_demo("fhir").glob("*.json")]
    for path in paths:
        found = check_file(path, FeedConfig())
        assert [(it[1], round(it[2], 1)) for it in events_in(found)] == READINGS.get(path.stem, []), path.name
        assert found.messages or found.left_out or path.stem == "Patient-example"
    assert len(paths) > 50


def test_the_fhir_demos_vasopressors_run_when_and_as_fast_as_the_csv_demos(mimic_demo):
    folder = open_demo("fhir demo") / "fhir"
    people = pd.read_json(folder / "MimicPatient.ndjson.gz", lines=True)
    subjects = {it.id: int(it.identifier[0]["value"]) for it in people.itertuples()}
    found = check_file(folder / "MimicMedicationAdministrationICU.ndjson.gz", FeedConfig())
    steps = {}
    for patient, drug, rate, minute, is_correction in events_in(found):
        own = steps.setdefault((subjects[patient], drug), {})
        own[minute] = rate if is_correction else max(rate, own.get(minute, 0))
    rows = pd.read_csv(mimic_demo / "icu/inputevents.csv.gz", parse_dates=["starttime", "endtime"])
    for name in ("starttime", "endtime"):
        # The FHIR demo's offsets are New York's.
        rows[name] = rows[name].map(lambda it: (it.to_pydatetime().replace(tzinfo=BOSTON) - NOON).total_seconds() / 60)
    rows["rate"] /= np.where(rows["rateuom"] == "units/hour", 60, 1)
    compared = set()
    for drug, items in ITEMS.items():
        for subject, given in rows[rows["itemid"].isin(items)].groupby("subject_id"):
            own, middles = pd.Series(steps[subject, drug]).sort_index(), (given["starttime"] + given["endtime"]) / 2
            expected = [given["rate"][(given["starttime"] <= it) & (it < given["endtime"])].sum() for it in middles]
            assert list(own.asof(list(middles))) == pytest.approx(expected, abs=1e-3)
            assert own.iloc[-1] == 0
            compared.add((subject, drug))
    assert compared == {key for key in steps if key[1] in ITEMS}


def test_the_command_shows_what_was_accepted_unmapped_and_refused(tmp_path, home):
    (path := tmp_path / "feed.hl7").write_bytes(oru(obx(), obx(code="X1^^L"), obx(unit="cm")))
    found = reported("check-feed", path)
    assert [(it["concept"], it["value"], it["time"]) for it in found["events"]] == [("map", 58, NOON.isoformat())]
    assert [it["place"] for it in found["unmapped"] + found["refused"]] == [
        f"message 1, segment {n} (OBX)" for n in "45"
    ]
    assert "1 events; 1 unmapped, 0 ignored, 1 refused" in forkpoint("check-feed", path).stdout
    assert not home.exists()
