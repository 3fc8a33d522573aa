import numpy as np
import pandas as pd
import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.features import DecisionTable, Hypotension, Sepsis, decision_table, read_table, write_table
from forkpoint.features.decisions import Decisions
from forkpoint.regions import predict
from support.models import plain_model
from support.toy_ward import toy_ward

CLEAN = "subject_id,time,action,died,followup,heart_rate\n007,0,None,0,24.5,80.25\n007,1,,0,24.5,\n8,0,drug,1,3,120\n"


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    table = read_table(tmp_path / "t.csv")
    table.matrix(table.features)
    return table.frame


def test_labels_stay_as_written(tmp_path):
    frame = read(tmp_path, CLEAN)
    assert frame["subject_id"].tolist() == ["007", "007", "8"]
    assert frame["action"].fillna("-").tolist() == ["None", "-", "drug"]
    np.testing.assert_array_equal(frame["heart_rate"], [80.25, np.nan, 120])


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", ",\n"),
        "\ufeff" + CLEAN,
        "Ward 4, March\n\n" + CLEAN,
        CLEAN.replace("\n8", "\n\n,,,,,\n8") + "\n\n",
        CLEAN.replace("subject_id", " Subject ID").replace("heart_rate", "Heart Rate "),
        CLEAN.replace(",0,24.5", ",FALSE,24.5").replace(",1,3", ",yes,3"),
        CLEAN.replace("24.5,\n", "24.5,NA\n"),
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, saved):
    pd.testing.assert_frame_equal(read(tmp_path, saved), read(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (CLEAN.replace("time", "hour"), "has no column named time"),
        (CLEAN.replace("followup", "Heart Rate"), "more than one column named heart_rate"),
        ("title\n" + CLEAN.replace("\n8", "\n\n8").replace("120", "12o"), "line 6: heart_rate is '12o'"),
        (CLEAN.replace("120", '"1,200"'), "line 4: .* decimals or thousands"),
        (CLEAN.replace(",", ";").replace("80.25", "1.200"), "decimals or thousands"),
        (CLEAN[:-8], "line 4: 4 fields where the header has 6"),
        (CLEAN.replace(",1,3", ",2,3"), "line 4: died must be 0 or 1"),
        (CLEAN.replace("8,0", "8,"), "line 4: time is empty"),
        (CLEAN.replace("120", "inf"), "line 4: heart_rate is infinite"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "is empty"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, saved, message):
    with pytest.raises(ForkpointError, match=message):
        read(tmp_path, saved)


@pytest.mark.parametrize(
    ("name", "origin"), [("t.csv", "unknown"), ("t.csv.gz", "unknown"), ("t.parquet", "simulated")]
)
def test_a_written_table_reads_back_exactly_and_keeps_its_scope(ward, tmp_path, name, origin):
    table = decision_table(ward)
    write_table(table, tmp_path / name)
    loaded = read_table(tmp_path / name)
    pd.testing.assert_frame_equal(
        loaded.frame, table.frame.astype({"action": "str"}), check_exact=True, check_dtype=False
    )
    assert (loaded.spec, loaded.origin) == (table.spec, origin)


def test_text_is_never_written_as_a_formula(tmp_path):
    frame = pd.DataFrame({"subject_id": ["=1+1", "-5"], "time": [0, -1], "action": ["@x", "+drug"]})
    write_table(DecisionTable.of(frame), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines()[1:] == ['"\'=1+1",0,"\'@x"', '"-5",-1,"\'+drug"']
    assert read_table(tmp_path / "t.csv").frame["subject_id"].tolist() == ["=1+1", "-5"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("study", [Hypotension(low_map=60, vasopressors={"norepinephrine": 2}), Sepsis()])
def test_a_table_keeps_the_settings_that_made_it(ward, tmp_path, name, study):
    write_table(table := decision_table(ward, study), tmp_path / name)
    loaded = read_table(tmp_path / name)
    assert (loaded.spec, loaded.features, loaded.text_columns) == (table.spec, table.features, [])


def test_a_model_refuses_a_table_whose_doses_mean_something_else(ward):
    with pytest.raises(ForkpointError, match="made with the study's vasopressors"):
        predict(plain_model(), decision_table(ward, Hypotension(vasopressors={"norepinephrine": 2})).frame)


def test_a_table_that_holds_most_of_the_training_patients_cannot_judge_a_model():
    trained = toy_ward(300, 0, 0)
    source, others = Decisions.of(DecisionTable.of(trained), None).source, toy_ward(300, 1, 0)
    DecisionTable.of(others).require_fit_to_judge(source)
    with pytest.raises(ForkpointError, match="most of the patients"):
        DecisionTable.of(
            pd.concat([trained[30:], others.assign(subject_id=others["subject_id"] + 300)])
        ).require_fit_to_judge(source)
