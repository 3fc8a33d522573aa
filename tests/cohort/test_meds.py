import pandas as pd
import pytest

from forkpoint.base.errors import ForkpointError
from support.records import at
from support.sources import by_hour, read, story

LIFE = [(None, "GENDER//F"), (-60 * 24 * 366 * 50, "MEDS_BIRTH"), (-90, "HOSPITAL_ADMISSION//EW EMER.//HOME")]
STAY = [(0, "ICU_ADMISSION//Trauma SICU (TSICU)"), (720, "ICU_DISCHARGE//Trauma SICU (TSICU)")]
LOW = [(minute, "LAB//220052//mmHg", 58) for minute in (5, 10, 50)]


def dataset(folder, *rows, **options):
    """Rows are a minute and a code, then perhaps a value and other columns."""
    records = [
        {"subject_id": 10, "time": minute if minute is None else at(minute), "code": code, "numeric_value": None}
        | dict(zip(["numeric_value"], more, strict=False))
        | (more[1] if more[1:] else {})
        for minute, code, *more in rows
    ]
    (folder / "data/train").mkdir(parents=True, exist_ok=True)
    pd.DataFrame(records).astype({"numeric_value": "float32"}).to_parquet(folder / "data/train/0.parquet")
    return read("meds", folder, **options)


def test_the_four_standard_columns_are_enough(tmp_path):
    cohort = dataset(tmp_path, *LIFE, *STAY, *LOW, (20, "LAB//50813//mmol/L", 1.7), (20, "LAB//223835//UNK", 40))
    names = ["stay_id", "age", "male", "surgical_icu", "emergency", "hours_before_icu", "lactate", "fio2", "died"]
    assert by_hour(cohort).loc[1, names].tolist() == ["10-1", 50, 0, 1, 1, 1.5, 1.7, 40, 0]


def test_starts_and_ends_pair_by_order_and_ids_may_be_floats(tmp_path):
    def order(number, item, start, end, rate, amount, unit, kind="Continuous Med"):
        ids = {"icustay_id": 30.0, "order_id": float(number), "ordercategorydescription": kind}
        return [
            (start, f"INFUSION_START//{item}", rate, ids | {"unit": unit}),
            (end, f"INFUSION_END//{item}", amount, ids | {"unit": "ml"}),
        ]

    rows = [(*mark, None, {"icustay_id": 30.0}) for mark in STAY] + [(10, "SUBJECT_WEIGHT_AT_INFUSION//KG", 80)]
    rows += order(1, 221906, 10, 200, 8, 1, "mcg/min") + order(2, 221906, 20, 30, 0.05, 1, "mcg/kg/min")
    rows += order(3, 225158, 40, 41, None, 500, None, "Bolus") + order(4, 225158, 50, 51, None, 250, None, "Drug Push")
    cohort = dataset(tmp_path, *rows)
    assert story(cohort, "norepinephrine") == [(10, 0.1), (20, 0.15), (30, 0.1), (200, 0)]
    assert (story(cohort, "fluid_bolus"), cohort.stays["stay_id"][0]) == ([(40, 500)], "30")


@pytest.mark.parametrize(
    ("place", "death", "died"), [("DIED", 3000, 1), ("HOSPICE", 2400, 0), ("HOME", 9000, 0), ("UNK", 2900, 1)]
)
def test_only_a_death_in_hospital_is_the_outcome(tmp_path, place, death, died):
    """Minute 2400 is the midnight that begins the day of discharge: a date with no time."""
    cohort = dataset(tmp_path, *LIFE, *STAY, *LOW, (3000, f"HOSPITAL_DISCHARGE//{place}"), (death, "MEDS_DEATH"))
    assert by_hour(cohort).loc[1, "died"] == died


def test_with_no_hospital_discharge_a_later_death_counts(tmp_path):
    assert by_hour(dataset(tmp_path, *STAY, *LOW, (730, "MEDS_DEATH"))).loc[1, "died"] == 1


def test_with_no_order_ids_a_rate_holds_until_the_next_start_or_end(tmp_path):
    rates = [(minute, "INFUSION_START//221662", rate, {"unit": "mcg/kg/min"}) for minute, rate in ((10, 5), (20, 8))]
    ends = [(minute, "INFUSION_END//221662") for minute in (1, 90)]
    assert story(dataset(tmp_path, *STAY, *rates, *ends), "dopamine") == [(10, 5), (20, 8), (90, 0)]


def test_another_sites_codes_need_its_map(tmp_path):
    rows = [(0, "Visit/ICU"), (720, "VisitEnd/ICU"), (5, "LOINC/8478-0", 58)]
    with pytest.raises(ForkpointError, match=r"has no code that matches \^ICU_ADMISSION"):
        dataset(tmp_path, *rows)
    (tmp_path / "site.toml").write_text(
        'rules = [{concept = "map", codes = ["LOINC/8478-0"]}]\n'
        'patterns = {icu_admission = "^Visit/ICU", icu_discharge = "^VisitEnd/ICU"}'
    )
    assert story(dataset(tmp_path, *rows, site_map=tmp_path / "site.toml"), "map") == [(5, 58)]


def test_a_cut_off_file_is_named(tmp_path):
    dataset(tmp_path, *STAY)
    (tmp_path / "data/train/1.parquet").write_bytes((tmp_path / "data/train/0.parquet").read_bytes()[:-20])
    with pytest.raises(ForkpointError, match=r"1\.parquet"):
        read("meds", tmp_path)
