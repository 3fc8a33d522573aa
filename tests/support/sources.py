"""Made-up downloads and exports, and PhysioNet's open demos."""

import gzip
import math
import os
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from forkpoint.cohort import Cohort, ingest
from forkpoint.features import decision_table
from support.records import at

DEMOS = {
    "mimic3": "mimiciii-demo-1.4",
    "mimic4": "mimic-iv-demo-2.2",
    "meds": "mimic-iv-demo-meds-0.0.1",
    "eicu": "eicu-crd-demo-2.0.1",
}
SAMPLES = {
    "fhir demo": "mimic-iv-fhir-demo-2.1.0",
    "hl7": "hl7v2-samples",
    "fhir": "fhir-r4-examples",
    "cds": "cds-hooks-2.0.1",
}


def open_demo(kind):
    folder = Path(os.environ.get("FORKPOINT_TEST_DATA", "no data")) / (name := (DEMOS | SAMPLES)[kind])
    if not folder.is_dir():
        pytest.skip(f"set FORKPOINT_TEST_DATA to a folder that holds {name}")
    return folder.resolve()


def read(kind, folder, **options):
    with tempfile.TemporaryDirectory() as scratch:
        ingest(kind, folder, Path(scratch) / "cohort", **options)
        return Cohort.load(Path(scratch) / "cohort")


def by_hour(cohort, study="hypotension"):
    return decision_table(cohort, study).frame.set_index("time")


def story(cohort, concept):
    """One concept's events, as (minutes since the first admission, value). An unknown dose is None."""
    events = cohort.events[cohort.events["concept"] == concept].sort_values("time")
    minutes = (events["time"] - cohort.stays["admitted"][0]).dt.total_seconds() / 60
    return [
        (minute, None if math.isnan(value) else value) for minute, value in zip(minutes, events["value"], strict=True)
    ]


def write_tables(folder, tables):
    for name, table in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.csv.gz").write_bytes(gzip.compress(pd.DataFrame(table).to_csv(index=False).encode()))
    return folder


def write_plain(folder, stays, events):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (("stays", stays), ("events", events)):
        (folder / f"{name}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def chart(item, minute, value, unit="", stored=None, text=None):
    return {
        "stay_id": 30,
        "subject_id": 10,
        "itemid": item,
        "charttime": at(minute),
        "storetime": "" if stored is None else at(stored),
        "value": text or value,
        "valuenum": value,
        "valueuom": unit,
    }


def given(item, start, end, amount=math.nan, rate=math.nan, rate_unit="", category="01-Drips", **more):
    return {
        "stay_id": 30,
        "itemid": item,
        "starttime": at(start),
        "endtime": at(end),
        "amount": amount,
        "amountuom": "ml",
        "rate": rate,
        "rateuom": rate_unit,
        "orderid": 1,
        "patientweight": 80,
        "ordercategoryname": category,
        "statusdescription": "FinishedRunning",
        **more,
    }


def write_mimic4(folder, charted=(), labs=(), inputs=(), outputs=(), **more):
    """One patient's 12-hour stay, in MIMIC-IV's layout."""
    tables = {
        "hosp/patients": pd.DataFrame([{"subject_id": 10, "gender": "F", "anchor_age": 60, "anchor_year": 2148}]),
        "hosp/admissions": pd.DataFrame(
            [{"hadm_id": 20, "dischtime": at(5000), "deathtime": "", "hospital_expire_flag": 0}]
        ),
        "icu/icustays": pd.DataFrame(
            [{"subject_id": 10, "hadm_id": 20, "stay_id": 30, "intime": at(0), "outtime": at(720)}]
        ),
        "icu/chartevents": pd.DataFrame(charted, columns=list(chart(0, 0, 0))),
        "hosp/labevents": pd.DataFrame(labs, columns=list(chart(0, 0, 0))).drop(columns="stay_id"),
        "icu/outputevents": pd.DataFrame(outputs, columns=list(chart(0, 0, 0))),
        "icu/inputevents": pd.DataFrame(inputs, columns=list(given(0, 0, 0))),
    }
    return write_tables(folder, tables | more)
