import gzip
import math

import pandas as pd
import pytest

from forkpoint.base.errors import ForkpointError
from support.records import at
from support.sources import by_hour, chart, given, read, story, write_mimic4

LOW = [chart(220052, minute, 58, "mmHg") for minute in (5, 10, 50)]
BOLUS = "03-IV Fluid Bolus"


def features(tmp_path, charted=(), **rows):
    return by_hour(read("mimic4", write_mimic4(tmp_path, charted=[*LOW, *charted], **rows)))


@pytest.mark.parametrize(
    ("item", "rate", "unit", "equivalent"),
    [
        (222315, 2.4, "units/hour", 0.1),
        (222315, 0.04, "units/min", 0.1),
        (221906, 8, "mcg/min", 0.1),
        (221749, 1, "mcg/kg/min", 0.1),
        (229709, 10, "ng/kg/min", 0.1),
    ],
)
def test_doses_become_norepinephrine_equivalents(tmp_path, item, rate, unit, equivalent):
    hours = features(tmp_path, inputs=[given(item, 30, 90, rate=rate, rate_unit=unit)])
    assert hours.loc[[1, 2], "vasopressor_rate"].tolist() == pytest.approx([equivalent, 0])


@pytest.mark.parametrize(("unit", "weight"), [("mL/hour", 80), ("mcg/min", math.nan), ("", 80)])
def test_an_infusion_whose_dose_cannot_be_converted_is_still_running(tmp_path, unit, weight):
    hour = features(tmp_path, inputs=[given(221906, 30, 90, rate=5, rate_unit=unit, patientweight=weight)]).loc[1]
    assert (hour["vasopressor_running"], hour["action"]) == (1, "vasopressors")
    assert math.isnan(hour["vasopressor_rate"])


def test_overlapping_orders_add_and_a_rate_change_leaves_no_gap(tmp_path):
    orders = [(30, 120, 0.1), (120, 250, 0.2), (150, 200, 0.05)]
    hours = features(
        tmp_path, inputs=[given(221906, *span, rate=rate, rate_unit="mcg/kg/min") for *span, rate in orders]
    )
    assert hours.loc[1:5, "vasopressor_rate"].tolist() == [0.1, 0.2, 0.25, 0.2, 0]


def test_only_real_boluses_count(tmp_path):
    inputs = [
        given(225158, 20, 21, 500, category=BOLUS),
        given(225158, 20, 21, 1000, category=BOLUS, statusdescription="Rewritten"),
        given(225158, 25, 26, 100, category="08-Antibiotics (IV)"),
        given(226364, 25, 26, 3000, category=BOLUS),
        given(225168, 30, 200, 350, category="07-Blood Products"),
    ]
    assert features(tmp_path, inputs=inputs).loc[1, "fluid_last_hour"] == 500


def test_two_like_orders_both_count_but_a_repeated_row_does_not(tmp_path):
    inputs = [given(225828, 20, 21, 500, category=BOLUS, orderid=order) for order in (1, 2, 2)]
    hour = features(tmp_path, inputs=inputs, outputs=[chart(226559, 30, 40, "ml")] * 2).loc[1]
    assert (hour["fluid_last_hour"], hour["urine_last_hour"]) == (1000, 40)


def test_a_transfusion_is_an_action_when_it_starts_but_its_volume_is_known_only_when_it_ends(tmp_path):
    hours = features(tmp_path, inputs=[given(225168, 100, 150, 350, category="07-Blood Products")])
    assert (hours.loc[1, "action"], *hours.loc[2:3, "fluid_last_8h"]) == ("fluids", 0, 350)


def test_a_result_counts_from_when_it_was_stored_but_never_before_it_was_taken(tmp_path):
    hours = features(
        tmp_path, [chart(220045, 121, 99, "bpm", stored=110)], labs=[chart(50813, 120, 4.2, "mmol/L", stored=200)]
    )
    assert hours.loc[2:4, "lactate"].fillna(0).tolist() == [0, 0, 4.2]
    assert hours.loc[2:3, "heart_rate"].fillna(0).tolist() == [0, 99]


@pytest.mark.parametrize("order", [1, -1])
def test_the_arterial_line_beats_the_cuff_in_any_row_order(tmp_path, order):
    assert (
        features(tmp_path, [chart(220181, 55, 50, "mmHg"), chart(220052, 55, 62, "mmHg")][::order]).loc[1, "map"] == 62
    )


def test_units_are_converted(tmp_path):
    hour = features(tmp_path, [chart(223761, 20, 98.6, "°F"), chart(223835, 20, 0.4)]).loc[1]
    assert (hour["temperature"], hour["fio2"], hour["age"]) == (37, 40, 62)


def test_artefacts_are_dropped_and_counted_but_a_very_low_map_is_kept(tmp_path):
    rows = [chart(220052, minute, value, "mmHg") for minute, value in ((1, -27), (2, 801), (3, 34))]
    cohort = read("mimic4", write_mimic4(tmp_path, [*rows, chart(220052, 4, 90, "cmH2O")]))
    assert cohort.events["value"].tolist() == [34]
    assert cohort.about.notes == {"map: dropped, impossible value": 2, "map: dropped, unknown unit 'cmH2O'": 1}


def test_comfort_care_ends_decisions(tmp_path):
    status = [chart(223758, 20, math.nan, text="Full code"), chart(223758, 70, math.nan, text="Comfort measures only")]
    assert features(tmp_path, status).loc[1:2, "action"].notna().tolist() == [True, False]


def rewrite(path, change):
    path.write_bytes(gzip.compress(change(gzip.decompress(path.read_bytes()).decode()).encode()))


def test_a_stay_with_no_end_lasts_until_the_hospital_discharge(tmp_path):
    rewrite(write_mimic4(tmp_path, LOW) / "icu/icustays.csv.gz", lambda text: text.replace(str(at(720)), ""))
    assert read("mimic4", tmp_path).stays["discharged"].tolist() == [at(5000)]


def test_headers_may_be_in_upper_case_and_the_folder_may_have_any_name(tmp_path):
    folder = write_mimic4(tmp_path / "o'neil [v2] *", LOW)
    rewrite(folder / "icu/icustays.csv.gz", str.upper)
    assert read("mimic4", folder).stays["admitted"].tolist() == [at(0)]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("icu/chartevents", lambda text: text.replace("valuenum", "number"), "has no column named valuenum"),
        ("icu/chartevents", lambda text: text[:-12], r"chartevents.csv.gz line 4: \d fields where the header has 8"),
        (
            "icu/chartevents",
            lambda text: text.replace("2150-03-01 08:10", "01/03/2150 08:10"),
            "line 3: charttime is .* ambiguous",
        ),
        ("hosp/admissions", lambda text: text.replace("\n20,", "\n21,"), "no row in the admissions"),
        ("hosp/patients", lambda text: "", "is empty"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, name, change, message):
    rewrite(write_mimic4(tmp_path, LOW) / f"{name}.csv.gz", change)
    with pytest.raises(ForkpointError, match=message):
        read("mimic4", tmp_path)


def test_a_cut_off_download_is_an_error_not_a_smaller_cohort(tmp_path):
    path = write_mimic4(tmp_path, [chart(220052, minute / 10, 70) for minute in range(5000)]) / "icu/chartevents.csv.gz"
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ForkpointError, match=r"chartevents\.csv\.gz is .*damaged"):
        read("mimic4", tmp_path)


def test_a_gcs_is_the_sum_of_one_moments_three_parts(tmp_path):
    parts = [chart(220739, 20, 3), chart(223900, 20, 4, stored=70), chart(223901, 20, 6), chart(220739, 130, 1)]
    assert features(tmp_path, parts).loc[1:3, "gcs"].fillna(0).tolist() == [0, 13, 13]


def test_a_venous_gas_gives_no_po2(tmp_path):
    labs = [chart(50821, 10, 95, "mm Hg"), chart(52033, 10, math.nan, text="ART.")]
    labs += [chart(50821, 30, 38, "mm Hg"), chart(52033, 30, math.nan, text="CENTRAL VENOUS.")]
    assert features(tmp_path, labs=labs).loc[1, "po2"] == 95


def test_a_stored_199_99999_is_a_bolus_of_200(tmp_path):
    bag = given(220970, 70, 100, 199.99999523162842, category="07-Blood Products")
    assert features(tmp_path, inputs=[bag]).loc[1, "action"] == "fluids"


def test_unmapped_and_converted_rows_are_counted(tmp_path):
    rows = [chart(224697, 1, 12), chart(224697, 2, 12), chart(223761, 3, 98.6, "°F"), chart(220052, -2000, 60)]
    assert read("mimic4", write_mimic4(tmp_path, rows)).about.notes == {
        "chartevents code 224697: unmapped": 2,
        "temperature: converted from °F": 1,
        "map: dropped, outside the stay": 1,
    }


def test_only_systemic_antibiotics_and_real_cultures_count(tmp_path):
    drugs = [("CefePIME", "IV"), ("Erythromycin", "BOTH EYES"), ("Vancomycin Enema", "PR"), ("Heparin", "IV")]
    orders = [{"subject_id": 10, "starttime": at(n), "drug": drug, "route": way} for n, (drug, way) in enumerate(drugs)]
    specimens = [("BLOOD CULTURE", at(5)), ("MRSA SCREEN", at(6)), ("URINE", "")]
    cultures = [
        {"subject_id": 10, "spec_type_desc": kind, "charttime": time, "chartdate": "2150-03-01"}
        for kind, time in specimens
    ]
    more = {"hosp/prescriptions": orders, "hosp/microbiologyevents": cultures}
    cohort = read("mimic4", write_mimic4(tmp_path, **more))
    assert story(cohort, "antibiotic") == [(0, 1)]
    known = cohort.events.loc[cohort.events["concept"] == "culture", "available"]
    assert known.tolist() == [at(5), pd.Timestamp("2150-03-02")]


def test_a_result_between_two_stays_belongs_to_both(tmp_path):
    stays = [
        {"subject_id": 10, "hadm_id": 20, "stay_id": stay, "intime": at(start), "outtime": at(start + 720)}
        for stay, start in ((30, 0), (31, 1000))
    ]
    cohort = read("mimic4", write_mimic4(tmp_path, labs=[chart(50813, 700, 3)], **{"icu/icustays": stays}))
    assert cohort.events["stay_id"].tolist() == ["30", "31"]
    assert cohort.stays["readmission"].tolist() == [0, 1]
