import math

import pandas as pd

from forkpoint.features import decision_table
from support.records import at
from support.sources import by_hour, chart, given, read, story, write_tables

LOW = [chart(220052, minute, 58, "mmHg") for minute in (5, 10, 50)]


def download(folder, charted=LOW, inputs=(), carevue=(), system="metavision", born="2090-03-02"):
    def table(rows, like):
        return pd.DataFrame(rows, columns=list(like)).assign(subject_id=10).rename(columns={"stay_id": "icustay_id"})

    stay = {"subject_id": 10, "hadm_id": 20, "icustay_id": 30, "intime": at(0), "outtime": at(720), "dbsource": system}
    tables = {
        "PATIENTS": [{"SUBJECT_ID": 10, "GENDER": "M", "DOB": born, "DOD": at(20_000)}],
        "ADMISSIONS": [{"hadm_id": 20, "dischtime": at(5000), "deathtime": "", "hospital_expire_flag": 0}],
        "ICUSTAYS": [stay],
        "CHARTEVENTS": table(charted, [*chart(0, 0, 0), "error"]),
        "LABEVENTS": table([chart(50813, 20, 2.5)], chart(0, 0, 0)).drop(columns=["icustay_id", "storetime"]),
        "OUTPUTEVENTS": table([], chart(0, 0, 0)),
        "INPUTEVENTS_MV": table(inputs, given(0, 0, 0)),
        "INPUTEVENTS_CV": table(carevue, ["stay_id", "itemid", "charttime", "rate", "rateuom", "amountuom", "stopped"]),
    }
    return read("mimic3", write_tables(folder, tables))


def test_a_stay_has_its_labs_and_a_later_death_is_not_its_outcome(tmp_path):
    assert by_hour(download(tmp_path)).loc[1, ["lactate", "age", "male", "died"]].tolist() == [2.5, 59, 1, 0]


def test_a_patient_born_three_centuries_ago_is_90(tmp_path):
    assert by_hour(download(tmp_path, born="1850-03-01")).loc[1, "age"] == 90


def test_errors_and_rewritten_orders_are_left_out(tmp_path):
    bolus = {"category": "03-IV Fluid Bolus"}
    inputs = [given(225158, 20, 21, 1000, statusdescription="Rewritten", **bolus), given(225158, 20, 21, 500, **bolus)]
    inputs.append(given(226364, 20, 21, 3000, **bolus))
    hour = by_hour(download(tmp_path, [*LOW, chart(220052, 55, 30) | {"error": 1}], inputs)).loc[1]
    assert (hour["map"], hour["fluid_last_hour"]) == (58, 500)


def test_a_chart_row_with_no_stay_finds_its_own(tmp_path):
    rows = [*LOW, chart(223761, 20, 98.6, "?F") | {"stay_id": math.nan}]
    assert by_hour(download(tmp_path, rows)).loc[1, "temperature"] == 37


def test_carevue_rates_stop_or_lapse_and_its_stays_are_left_out_by_name(tmp_path):
    rows = [(60, 0.1, "", ""), (90, None, "mg", ""), (120, 0.1, "", "Stopped"), (200, 0.2, "", "")]
    carevue = [(30, 30120, at(minute), rate, "mcgkgmin", amount, stopped) for minute, rate, amount, stopped in rows]
    cohort = download(tmp_path, [chart(52, minute, 58) for minute in (5, 10, 50)], carevue=carevue, system="carevue")
    assert story(cohort, "norepinephrine") == [(60, 0.1), (120, 0), (200, 0.2), (440, 0)]
    assert [left for rule, left in decision_table(cohort).flow.items() if "CareVue" in rule] == [0]
