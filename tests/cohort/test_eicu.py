import pandas as pd
import pytest

from forkpoint.features import decision_table
from support.sources import read, story, write_tables

STAY = {
    "patientunitstayid": 1,
    "patienthealthsystemstayid": 100,
    "uniquepid": "002-1",
    "hospitalid": 7,
    "age": "> 89",
    "gender": "Female",
    "hospitaladmitoffset": -120,
    "hospitaldischargeoffset": 5000,
    "hospitaldischargestatus": "Expired",
    "unitdischargeoffset": 900,
    "unitdischargestatus": "Alive",
    "admissionweight": 80,
}
INTAKE = "flowsheet|Flowsheet Cell Labels|I&O|Intake (ml)|"


def table(columns, *rows):
    return pd.DataFrame(rows, columns=columns.split()).assign(patientunitstayid=1)


def download(folder, stays=(STAY,), drugs=(("Insulin (units/hr)", 0, 2),), **more):
    cuffs = [
        {"patientunitstayid": stay["patientunitstayid"], "observationoffset": minute, "noninvasivemean": 58}
        for stay in stays
        for minute in (-10, 5, 50)
    ]
    intake = [
        (INTAKE + "Crystalloids (ml)|NS bolus", 70, 75, 500),
        (INTAKE + "Generic Intake (ml)|Feeding Tube Flush/Water Bolus Amt (mL)", 80, 80, 250),
    ]
    tables = {
        "patient": list(stays),
        "vitalAperiodic": cuffs,
        "infusiondrug": table("drugname infusionoffset drugrate", *drugs).assign(patientweight=""),
        "intakeOutput": table("cellpath intakeoutputoffset intakeoutputentryoffset cellvaluenumeric", *intake),
    }
    return read("eicu", write_tables(folder, tables | more))


def test_a_stay_in_minutes_from_admission(tmp_path):
    cohort = download(tmp_path)
    first = decision_table(cohort).frame.iloc[0]
    assert first[["age", "hours_before_icu", "map", "action", "died"]].tolist() == [90, 2, 58, "fluids", 1]
    assert (story(cohort, "fluid_bolus"), first["followup"]) == ([(70, 500)], 5000 / 60)


@pytest.mark.parametrize(
    ("name", "rate", "concept", "dose"),
    [
        ("Norepinephrine STD 4 mg Dextrose 5% 250 ml (mcg/min)", 8, "norepinephrine", 0.1),
        ("EPINEPHrine(Adrenalin)STD 4 mg (mcg/kg/min)", 0.2, "epinephrine", 0.2),
        ("Vasopressin (ml/hr)", 12, "vasopressin", None),
        ("Phenylephrine ()", 20, "phenylephrine", None),
        ("Dopamine (mcg/kg/min)", "ERROR", "dopamine", None),
    ],
)
def test_a_drugs_name_holds_its_unit_and_a_rate_lapses(tmp_path, name, rate, concept, dose):
    assert story(download(tmp_path, drugs=[(name, 30, rate)]), concept) == [(30, dose), (270, 0)]


def test_a_hospital_with_no_infusions_on_record_is_not_one_that_gives_none(tmp_path):
    others = [STAY | {"patientunitstayid": n, "uniquepid": n, "hospitalid": place} for n, place in ((2, 7), (3, 8))]
    assert set(decision_table(download(tmp_path, [STAY, *others])).frame["stay_id"]) == {"1", "2"}


def test_stays_are_ordered_within_a_hospital_stay(tmp_path):
    earlier = STAY | {"patientunitstayid": 2, "hospitaladmitoffset": -5, "unitdischargeoffset": 0}
    assert download(tmp_path, [STAY, earlier]).stays["stay_id"].tolist() == ["2", "1"]


def test_the_tables_that_the_open_demo_lacks(tmp_path):
    labs = [("lactate", 10, 70, 3.1, "mmol/L"), ("platelets x 1000", 10, 10, 90, "K/mcL")]
    labs.append(("Vancomycin - trough", 10, 10, 15, "mcg/mL"))
    nursing = [("Temperature (F)", 20, 25, "100.4"), ("GCS Total", 20, 25, "Unable to score due to medication")]
    orders = [
        ("CEFEPIME 2 G", 30, 20, "IV", "No"),
        ("cefazolin", 40, 20, "IV", "Yes"),
        ("gentamicin", 50, 9, "OU", "No"),
    ]
    cohort = download(
        tmp_path,
        lab=table("labname labresultoffset labresultrevisedoffset labresult labmeasurenamesystem", *labs),
        vitalPeriodic=table("observationoffset heartrate systemicmean", (50, 101, 62), (55, 99, None)),
        nurseCharting=table(
            "nursingchartcelltypevalname nursingchartoffset nursingchartentryoffset nursingchartvalue", *nursing
        ),
        medication=table("drugname drugstartoffset drugorderoffset routeadmin drugordercancelled", *orders),
        carePlanGeneral=table("cplgroup cplitemoffset cplitemvalue", ("Care Limitation", 100, "Comfort measures only")),
    )
    first, second = decision_table(cohort).frame.to_dict("records")[:2]
    assert [first[name] for name in ("map", "heart_rate", "platelets", "temperature")] == [62, 99, 90, 38]
    assert (pd.isna(first["lactate"]), second["lactate"], second["comfort_care"]) == (True, 3.1, 1)
    assert (story(cohort, "antibiotic"), story(cohort, "gcs")) == ([(30, 1)], [])
