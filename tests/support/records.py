"""Made-up records, written by the minute since admission."""

import gzip
import math

import pandas as pd

from forkpoint.cohort import Cohort

ADMITTED = pd.Timestamp("2150-03-01 08:00")


def at(minutes):
    return ADMITTED + pd.Timedelta(minutes=minutes)


def cohort_of(events_by_stay, hours=12, **columns):
    """Events are (minute, concept, value), then perhaps the minute available and whether secondary."""
    names = list(events_by_stay)
    stays = {"stay_id": names, "subject_id": names, "admitted": ADMITTED, "discharged": at(60 * hours)}
    stays |= {"died_at": pd.NaT, "last_seen": pd.NaT, "age": 60.0, "sex": "F", **columns}
    rows = [
        (stay, at(minute), at(more[0] if more else minute), concept, value, len(more) > 1 and more[1])
        for stay, events in events_by_stay.items()
        for minute, concept, value, *more in events
    ]
    events = pd.DataFrame(rows, columns=["stay_id", "time", "available", "concept", "value", "secondary"])
    return Cohort.build(pd.DataFrame(stays), events, source="test", simulated=False)


def low_maps(until_hour, value=58):
    """Three early low readings, then one each hour."""
    return [(minute, "map", value) for minute in (5, 10, *range(50, 60 * until_hour, 60))]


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


def write_mimic4(folder, charted=(), labs=(), inputs=(), outputs=()):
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
    for name, table in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.csv.gz").write_bytes(gzip.compress(table.to_csv(index=False).encode()))
    return folder
