import gzip
import io
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forkpoint.base import table_file
from forkpoint.base.errors import ForkpointError
from forkpoint.cohort import ingest
from forkpoint.cohort.concepts import catalogue
from forkpoint.cohort.sources import codes
from forkpoint.features import decision_table
from support.sources import by_hour, read, story, write_plain

STAYS = """stay_id,subject_id,admitted,discharged,died_at,age,sex,weight_kg
007,p1,2024-03-21 08:00,2024-03-21 20:00,,61,F,80
8,p2,2024-03-22 08:00,2024-03-22 20:00,2024-03-25 03:30,70,M,72.5
"""
HEADER = "stay_id,time,concept,value,unit,end,available\n"
EVENTS = f"""{HEADER}007,2024-03-21 08:05,map,58,mmHg,,
007,2024-03-21 08:10,map,57.5,mmHg,,
007,2024-03-21 08:50,map,56,mmHg,,
007,2024-03-21 10:00,lactate,4.2,mmol/L,,2024-03-21 11:20
007,2024-03-21 08:30,norepinephrine,8,mcg/min,2024-03-21 10:30,
007,2024-03-21 09:10,fluid_bolus,1000,mL,,
8,2024-03-22 13:15,temperature,98.6,degF,,
"""
ISO = r"(\d{4})-(\d\d)-(\d\d) "


def cohort(tmp_path, *rows, stays=STAYS, events=EVENTS, **options):
    """More `rows` are of the first stay, and begin with the clock time."""
    added = "".join(f"007,2024-03-21 {row}{',' * (5 - row.count(','))}\n" for row in rows)
    return read("csv", write_plain(tmp_path / "in", stays, events + added if added else events), **options)


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.stays, other.stays)
    pd.testing.assert_frame_equal(one.events, other.events)


def test_the_clean_files(tmp_path):
    hours = by_hour(cohort(tmp_path))
    assert hours.loc[1, ["stay_id", "map", "vasopressor_rate", "weight", "action"]].tolist() == [
        "007",
        56,
        0.1,
        80,
        "both",
    ]
    assert hours.loc[3:4, "lactate"].fillna(0).tolist() == [0, 4.2]
    assert hours.loc[2:3, "vasopressor_running"].tolist() == [1, 0]


def first_line(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


SAVED = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d)", r'"\1,\2"', text),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2),
    "no last line end": str.rstrip,
    "header case and spaces": first_line(lambda line: line.title().replace("_", " ").replace(",", " , ")),
    "padded cells": lambda text: text.replace(",", " , "),
    "empty rows": lambda text: text.replace("\n8", "\n\n  \n,,,,,,\n8") + "\n\n",
    "title": lambda text: 'ICU export, "March"\n\n' + text,
    "extra column": lambda text: text.replace("\n", ",\n"),
    "NA": lambda text: text.replace(",,", ",NA,"),
    "day first": lambda text: re.sub(ISO, r"\3/\2/\1 ", text),
    "month first": lambda text: re.sub(ISO, r"\2/\3/\1 ", text),
    "UTC": lambda text: re.sub(r" (\d\d:\d\d)", r"T\1:00Z", text),
    "concepts in words": lambda text: text.replace(",map,", ",MAP,").replace("fluid_bolus", "Fluid Bolus"),
    "British names": lambda text: text.replace("norepinephrine", "Noradrenaline").replace(",F,", ",female,"),
    "UCUM": lambda text: text.replace("mmHg", "mm[Hg]").replace("degF", "[degF]").replace("mcg", "ug"),
    "symbols": lambda text: text.replace("mmHg", "mm Hg").replace("degF", "°F").replace("mcg", "\N{MICRO SIGN}g"),
    "every row twice": lambda text: text + text.partition("\n")[2],
}


@pytest.mark.parametrize("how", SAVED)
def test_files_as_people_save_them_give_the_clean_result(tmp_path, how):
    saved = cohort(tmp_path, stays=SAVED[how](STAYS), events=SAVED[how](EVENTS))
    pd.testing.assert_frame_equal(by_hour(saved), by_hour(clean := cohort(tmp_path)))
    pd.testing.assert_frame_equal(saved.events.drop_duplicates(ignore_index=True), clean.events)
    pd.testing.assert_frame_equal(saved.stays, clean.stays)


def test_gzip_and_parquet_give_the_same(tmp_path):
    (tmp_path / "Stays.CSV.gz").write_bytes(gzip.compress(STAYS.encode()))
    events = pd.read_csv(io.StringIO(EVENTS), dtype={"stay_id": "str", "value": "float32"}).astype(
        {"stay_id": "category"}
    )
    events.astype(dict.fromkeys(["time", "end", "available"], "datetime64[ns]")).to_parquet(tmp_path / "events.parquet")
    assert_same(read("csv", tmp_path), cohort(tmp_path))


@pytest.mark.parametrize(
    ("concept", "value", "unit", "stored"),
    [
        ("temperature", 38.5, "ºC", 38.5),
        ("map", 8, "kPa", 60.005),
        ("map", 60, "", 60),
        ("heart_rate", 90, "{beats}/min", 90),
        ("lactate", 36.03, "mg/dL", 4),
        ("creatinine", 176.84, "\N{GREEK SMALL LETTER MU}mol/l", 2),
        ("glucose", 10, "mmol/L", 180.16),
        ("haemoglobin", 95, "g/L", 9.5),
        ("platelets", 150, "\N{MULTIPLICATION SIGN}10⁹/L", 150),
        ("wbc", 12000, "/µL", 12),
        ("alt", 40, "IU/L", 40),
        ("fio2", 0.4, "", 40),
        ("urine", 0.25, "L", 250),
        ("vasopressin", 2.4, "U/hr", 0.04),
        ("epinephrine", 0.48, "mg per hour", 0.1),
        ("epinephrine", 12, "mL/h", None),
        ("epinephrine", "", "", None),
        ("bilirubin", "<0.2", "mg/dL", 0.2),
        ("comfort_care", "", "", 1),
        ("sepsis_onset", "TRUE", "", 1),
    ],
)
def test_values_and_units(tmp_path, concept, value, unit, stored):
    found = dict(story(cohort(tmp_path, f"12:00,{concept},{value},{unit}"), concept))
    assert found[240] == (stored and pytest.approx(stored, rel=1e-4))


def test_no_two_spellings_of_a_concepts_units_are_confused():
    for name in catalogue().concepts:
        for way in catalogue().conversions_for(name):
            for written in way.written:
                found = catalogue().conversion(name, written)
                assert found.model_dump(exclude={"written"}) == way.model_dump(exclude={"written"}), (name, written)


def test_a_rate_with_no_end_holds_until_the_next_row_and_closes_an_earlier_order(tmp_path):
    rows = ["09:00,dopamine,5,mcg/kg/min", "10:00,dopamine,8,mcg/kg/min,2024-03-21 15:00", "11:00,dopamine,0,"]
    assert story(cohort(tmp_path, *rows), "dopamine") == [(60, 5), (120, 8), (180, 0)]


def test_an_infusion_charted_late_is_an_action_at_once_but_no_feature_until_known(tmp_path):
    late = EVENTS.replace("10:30,", "10:30,2024-03-21 09:30")
    hours = by_hour(cohort(tmp_path, events=late))
    assert (hours.loc[1, "action"], *hours.loc[1:2, "vasopressor_rate"]) == ("both", 0, 0.1)


def test_a_dose_never_uses_a_later_weighing(tmp_path):
    rows = ["08:40,weight,100,kg", "11:00,norepinephrine,8,mcg/min"]
    unweighed = cohort(tmp_path, *rows, stays=STAYS.replace(",F,80", ",F,"))
    assert story(unweighed, "norepinephrine") == [(30, None), (150, 0), (180, 0.08)]


order = st.tuples(st.integers(0, 8), st.one_of(st.none(), st.integers(1, 4)), st.sampled_from([0, 1, 2.5]))


@settings(max_examples=25)
@given(st.lists(order, min_size=1, max_size=7, unique_by=lambda order: order[0]))
def test_orders_become_the_rate_that_an_hourly_walk_finds(tmp_path_factory, orders):
    rows = [
        f"{8 + start:02}:00,dopamine,{rate},mcg/kg/min,{f'2024-03-21 {8 + start + hours:02}:00' if hours else ''}"
        for start, hours, rate in orders
    ]
    changes = story(cohort(tmp_path_factory.mktemp("orders"), *rows), "dopamine")
    running = []
    for hour in range(13):
        for start, hours, rate in orders:
            if start == hour:
                running = [*(it for it in running if hours and it[0]), (hours and start + hours, rate)]
        running = [it for it in running if it[0] != hour]
        assert [0, *(rate for minute, rate in changes if minute <= 60 * hour)][-1] == sum(rate for _, rate in running)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("events", ("58,mmHg", "58,psi"), 'events.csv line 2: map in "psi" cannot be converted; use mmHg'),
        ("events", ("norepinephrine,8,mcg/min", "vasopressin,8,mg/h"), "line 6: .* use units/min or units/h"),
        ("events", ("4.2,mmol/L", "4.2,"), "line 5: lactate has no unit"),
        ("events", ("57.5", "high"), "line 3: value is 'high'"),
        ("events", ("1000", '"1,000"'), "line 7: .* decimals or thousands"),
        ("events", ("57.5", "57,5"), "line 3: 8 fields where the header has 7"),
        ("events", ("98.6,degF,,\n", "98"), "line 8: 4 fields where the header has 7; it may be cut short"),
        ("events", ("58,mmHg,,", '58,mmHg,,"'), "line 2: a quotation mark is not closed"),
        ("events", ("2024-03-21 08:10", "01/03/2024 08:10"), "events.csv line 3: time is .* ambiguous"),
        ("events", ("2024-03-21 08:10", ""), "line 3: no time"),
        ("events", (" 10:30", " 08:00"), "line 6: the end is before the time"),
        ("events", ("\n8,", "\n9,"), "line 8: there is no stay '9'"),
        ("events", ("2024-", "2025-"), "7 of 7 rows are dated outside their stay"),
        ("events", ("norepinephrine", "norepinefrine"), "is like norepinephrine"),
        ("events", (",unit,", ",uom,"), "events.csv has no column named unit"),
        ("stays", ("\n8,", "\n007,"), "stays.csv line 3: this stay_id is on an earlier row too"),
        ("stays", ("22 20:00", "22 07:00"), "line 3: discharged is before admitted"),
        ("stays", (" 08:00", ""), "line 2: admitted has a date but no time of day"),
        ("stays", ("died_at", "hospital_death"), "has a column hospital_death but none named died_at"),
        ("events", (",end,", ",End Time,"), "has a column end_time but none named end"),
        ("events", ("norepinephrine,8,", "norepinephrine,-,"), "line 6: the value may mean no"),
        ("stays", (",F,", ",2,"), "line 2: sex must be"),
    ],
)
def test_a_fault_is_named_by_file_and_line_and_leaves_nothing_behind(tmp_path, name, change, message):
    files = {"stays": STAYS, "events": EVENTS}
    source = write_plain(tmp_path / "in", **files | {name: files[name].replace(*change)})
    with pytest.raises(ForkpointError, match=message):
        ingest("csv", source, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_thousands_comma_between_semicolons_is_not_taken_for_a_decimal(tmp_path):
    events = f"{HEADER}007,2024-03-21 09:00,map,60,,,\n007,2024-03-21 09:10,fluid_bolus,1.000,mL,,\n"
    with pytest.raises(ForkpointError, match="line 3: value is '1,000'"):
        cohort(tmp_path, events=events.replace(",", ";").replace(".", ","))


def test_stray_quotes_in_a_note_cannot_swallow_rows_but_a_note_may_have_two_lines(tmp_path):
    def noted(*notes):
        rows = (f"{note},007,2024-03-21 09:0{n},map,{'x' if n == 3 else 60},,,\n" for n, note in enumerate(notes))
        return "note," + HEADER + "".join(rows)

    with pytest.raises(ForkpointError, match="line 2: a quotation mark is not closed"):
        cohort(tmp_path, events=noted('"a', "b", '"c'))
    with pytest.raises(ForkpointError, match="line 6: value is 'x'"):
        cohort(tmp_path, events=noted('"a\nb"', "", "", ""))


def test_a_stop_that_takes_no_time_still_stops(tmp_path):
    rows = ["09:00,dopamine,5,mcg/kg/min", "11:00,dopamine,0,mcg/kg/min,2024-03-21 11:00"]
    assert story(cohort(tmp_path, *rows), "dopamine") == [(60, 5), (180, 0)]


def test_a_row_sent_again_later_or_under_another_name_counts_once(tmp_path):
    again = "08:30,noradrenaline,8,mcg/min,2024-03-21 10:30,2024-03-21 09:00"
    assert story(cohort(tmp_path, again), "norepinephrine") == [(30, 0.1), (150, 0)]


@pytest.mark.parametrize(
    ("rows", "concept", "known"),
    [
        (["12:00,sodium,140,,,2024-03-21"], "sodium", ["22 00:00"]),
        ([",sodium,140,"], "sodium", ["22 00:00"]),
        (["12:30,blood_product,300,mL,2024-03-21 13:20"], "blood_product", ["21 13:20"]),
        (
            [
                "10:00,dopamine,1,mcg/kg/min,2024-03-21 14:00,2024-03-21 15:00",
                "11:00,dopamine,2,mcg/kg/min,2024-03-21 12:00",
            ],
            "dopamine",
            ["21 15:00"] * 4,
        ),
    ],
)
def test_nothing_is_known_before_it_could_have_been(tmp_path, rows, concept, known):
    events = cohort(tmp_path, *rows).events
    assert events.loc[events["concept"] == concept, "available"].dt.strftime("%d %H:%M").tolist() == known


def test_text_that_is_not_utf_8_is_named(tmp_path):
    with pytest.raises(ForkpointError, match=r"events\.csv is not UTF-8"):
        cohort(tmp_path, events=EVENTS.replace("degF", "°F").encode("cp1252"))


def test_a_whole_column_in_the_wrong_unit_is_no_run_of_artefacts(tmp_path):
    with pytest.raises(ForkpointError, match="12 of 13 values of temperature are outside 24 to 45"):
        cohort(tmp_path, *(f"12:{minute:02},temperature,98.6,°C" for minute in range(12)))


def test_a_date_of_death_alone_does_not_end_the_stay_at_midnight(tmp_path):
    stays = cohort(
        tmp_path, stays=STAYS.replace("2024-03-25 03:30", "2024-03-22").replace(",,", ",2024-03-29 10:00,")
    ).stays
    assert stays["died_at"][1] == stays["discharged"][1]


def test_a_stay_that_is_still_open_is_kept_but_not_learned_from(tmp_path):
    found = cohort(tmp_path, stays=STAYS.replace("2024-03-21 20:00", ""))
    assert found.stays["discharged"][0] == pd.Timestamp("2024-03-21 11:20")
    assert decision_table(found).flow["with a known outcome"] == 1


def test_row_order_and_batching_change_nothing_and_a_simulated_cohort_comes_back(ward, tmp_path, monkeypatch):
    units = {name: concept.unit for name, concept in catalogue().concepts.items()}
    events = ward.events.assign(unit=ward.events["concept"].astype("str").map(units))
    stays = ward.stays.to_csv(index=False)
    whole = cohort(tmp_path, stays=stays, events=events.to_csv(index=False))
    pd.testing.assert_frame_equal(decision_table(whole).frame, decision_table(ward).frame)
    monkeypatch.setattr(table_file, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(codes, "ROWS_AT_ONCE", 1000)
    shuffled = cohort(tmp_path, stays=stays, events=events.sample(frac=1, random_state=0).to_csv(index=False))
    assert_same(shuffled, whole)
    assert shuffled.about == whole.about


def test_a_late_line_is_numbered_across_batches_titles_and_blank_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "BLOCK_BYTES", 1 << 10)
    monkeypatch.setattr(codes, "ROWS_AT_ONCE", 50)
    text = "title\n" + HEADER + " \n\n007,2024-03-21 09:00,pain,3,,,\n007,2024-03-21 09:00,map,60,mmHg,,\n" * 200
    with pytest.raises(ForkpointError, match="line 803: map in"):
        cohort(tmp_path, "12:00,map,60,psi", events=text)
