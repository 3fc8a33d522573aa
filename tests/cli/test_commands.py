import re
import subprocess
import sys

import pandas as pd
import pytest

from support.processes import forkpoint, free_port, refusal, reported
from support.sources import write_mimic4, write_plain
from support.toy_ward import toy_ward


def test_help_imports_no_heavy_library():
    heavy = {"numpy", "pandas", "pydantic", "grpc", "rich", "sqlalchemy", "redis"}
    script = f"import sys, forkpoint.cli.main; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
    assert "replay" in forkpoint("--help").stdout


def test_a_process_leaves_with_its_status_and_no_other_words(tmp_path):
    assert "no folder nowhere" in refusal("ingest", "csv", "nowhere", "--out=c", cwd=tmp_path, env={"LANG": "C"})


def test_from_simulation_to_prediction(tmp_path):
    cohort, table, out = tmp_path / "cohort", tmp_path / "table.csv", tmp_path / "out.csv"
    assert reported("simulate", "icu", "--patients=300", "--seed=2", "--out", cohort)["stays"] == 300
    rows = reported("features", cohort, "--out", table)["rows"]
    (tmp_path / "c.toml").write_text("max_regions = 2")
    trained = reported("train", "regions", cohort, "--name=m", "--no-ray", "--config", tmp_path / "c.toml")
    assert (trained["version"], len(trained["regions"])) == (1, 2)
    assert "no version of m is champion" in refusal("predict", "m@champion", cohort, "--out", out)
    assert "m/1 is m@champion" in forkpoint("models", "promote", "m/1", "--override=a test").stdout
    assert reported("models", "show", "m@champion") == trained | {
        "aliases": ["champion"],
        "review_revision": 1,
        "mlflow_discrepancies": [],
    }
    assert [model["aliases"] for model in reported("models", "list")["models"]] == [["champion"]]

    shuffled = (
        pd.read_csv(table, low_memory=False).drop(columns=["action", "died", "followup"]).sample(frac=1, random_state=0)
    )
    shuffled.to_csv(table, index=False)
    assert reported("predict", "m/1", cohort, "--out", out)["rows"] == rows
    from_cohort = pd.read_csv(out)
    forkpoint("predict", "m", table, "--out", out)
    assert list(from_cohort) == ["subject_id", "time", "recommendation", "region", "not_assessable", "stay_id"]
    assert set(from_cohort["region"].dropna()) == {1, 2}
    pd.testing.assert_frame_equal(pd.read_csv(out), from_cohort.loc[shuffled.index].reset_index(drop=True))

    shuffled.drop(columns="map").to_csv(table, index=False)
    assert refusal("predict", "m", table, "--out", out).endswith("has no column named map")


def test_from_an_export_to_a_table_in_two_commands(tmp_path):
    stays = "stay_id;admitted;discharged\n1;01/02/2024 08:00;01/02/2024 12:00\n"
    rows = [f"08:0{minute};MAP;58,5;mm[Hg]" for minute in range(3)] + ["08:05;temperature;98,6;°F", "08:06;pain;3;"]
    events = "stay_id;time;concept;value;unit\n" + "".join(f"1;01/02/2024 {row}\n" for row in rows)
    source, cohort = write_plain(tmp_path / "export", stays, events), tmp_path / "cohort"
    assert "stays.csv line 2: admitted is '01/02/2024 08:00'" in refusal("ingest", "csv", source, "--out", cohort)
    shown = forkpoint("ingest", "csv", source, "--out", cohort, "--date-order=dmy").stdout
    assert re.search(r"converted from °F +1 +temperature\n.* unmapped +1 +events code pain", shown, re.DOTALL)
    shown = forkpoint("features", cohort, "--out", tmp_path / "t.csv").stdout
    assert re.search(r"Cohort flow.*none +2\n.*stale MAP +1\n", shown, re.DOTALL)
    assert "is part of the cohort" in refusal("features", cohort, "--out", cohort / "events.parquet")


def test_a_studys_settings_reach_the_table_the_model_and_its_predictions(ward_folder, tmp_path):
    (config := tmp_path / "c.toml").write_text("[hypotension]\nstep_hours = 2\n[sepsis]\nlast_hour = 4")
    table, out = tmp_path / "t.parquet", tmp_path / "out.csv"
    forkpoint("features", ward_folder, "--out", table, "--study=sepsis", "--preset=paper", "--config", config)
    assert set(pd.read_parquet(table)["time"]) == {0, 4}
    forkpoint("train", "regions", ward_folder, "--name=m", "--no-ray", "--config", config)
    forkpoint("predict", "m/1", ward_folder, "--out", out)
    assert set(pd.read_csv(out)["time"] % 2) == {0}
    forkpoint("features", ward_folder, "--out", table)
    assert "was not made so" in refusal("train", "regions", table, "--name=m", "--config", config)


def test_a_users_own_table_trains_with_its_own_labels_but_cannot_alert(tmp_path):
    toy_ward(200, 0, 0).replace({"drug": "\x1b[2J<b>é", "wait": "None"}).to_csv(tmp_path / "t.csv", index=False)
    shown = forkpoint("train", "regions", tmp_path / "t.csv", "--name=own", "--no-ray").stdout
    assert "Features used: marker, noise, severity" in shown
    assert ("<b>é" in shown, "\x1b" in shown) == (True, False)
    assert "has not passed the gates" in refusal("up", "--model=own/1")
    assert "cannot raise alerts" in forkpoint("models", "promote", "own/1", "--without-advice").stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("ingest mimic4 nowhere --out c", "there is no folder nowhere"),
        ("ingest mimic4 . --out c", ". has no icustays.csv"),
        ("ingest mimic4 mimic --out c", "has no column named gender"),
        ("ingest mimic4 mimic --out mimic", "mimic already exists"),
        ("simulate icu --patients 0 --out c", "must be from 1 to"),
        ("simulate icu --patients 5 --out t.csv/c", "t.csv"),
        ("features mimic --out t.parquet", "mimic is not a cohort"),
        ("features mimic --out t.xlsx", "must end in .csv"),
        ("features mimic --out t.parquet --config c.toml", "c.toml: max_region: unknown key"),
        ("ingest csv . --out c", ". has no stays.csv"),
        ("ingest eicu mimic --out c --map no.toml", "no.toml: No such file"),
        ("ingest meds mimic --out c", "has no Parquet files"),
        ("train regions nowhere --name m", "no cohort folder or decision table at nowhere"),
        ("train regions t.csv --name m", "no column named action, died, followup"),
        ("train regions t.csv --name a/b", "cannot name a model"),
        ("train regions t.csv --name m --config c.toml", "c.toml: max_region: unknown key"),
        ("train regions t.csv --name m --config no.toml", "no.toml: No such file"),
        ("predict m/1 t.csv --out t.csv", "is the input"),
        ("models promote m/1", "there is no model m/1"),
        ("up --model m", "no version of m is champion"),
        ("demo --once --data nowhere", "there is no folder nowhere"),
        ("replay nowhere --offline", "there is no folder nowhere"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(tmp_path, command, message):
    folder = tmp_path / "work"
    write_mimic4(folder / "mimic")
    pd.DataFrame({"subject_id": [1], "anchor_age": 1, "anchor_year": 1}).to_csv(folder / "mimic/hosp/patients.csv.gz")
    (folder / "t.csv").write_text("subject_id,time,x\n1,0,2\n")
    (folder / "c.toml").write_text("max_region = 3")
    assert message in refusal(*command.split(), cwd=folder)
    assert sorted(path.name for path in folder.iterdir()) == ["c.toml", "mimic", "t.csv"]


def test_an_unreachable_redis_is_one_message_without_its_password():
    port = free_port()
    message = refusal("alerts", env={"FORKPOINT_REDIS_URL": f"redis://:secret@127.0.0.1:{port}"})
    assert (f"Redis at redis://127.0.0.1:{port} cannot be used" in message, "secret" in message) == (True, False)


@pytest.mark.parametrize(
    ("name", "url", "command"),
    [
        ("REDIS", "redis://127.0.0.1:1?ssl=true", ["alerts"]),
        ("LEDGER", "postgresql://127.0.0.1:x/db", ["models", "list"]),
    ],
)
def test_a_malformed_url_is_one_message(name, url, command):
    assert "URL" in refusal(*command, env={f"FORKPOINT_{name}_URL": url})


def test_evaluate_on_held_out_patients_and_on_new_ones(tmp_path):
    for seed in (0, 1):
        toy_ward(3000, seed, 0.08).to_csv(tmp_path / f"{seed}.csv", index=False)
    forkpoint("train", "regions", tmp_path / "0.csv", "--name=m", "--no-ray")
    held_out, new = reported("evaluate", "m/1"), reported("evaluate", "m/1", tmp_path / "1.csv")
    assert (held_out["patients"], new["patients"]) == (750, 3000)
    assert list(new["policies"]) == ["learned", "clinicians", "always:drug", "always:wait"]
    assert all(it["low"] <= it["value"] <= it["high"] for it in [*new["policies"].values(), new["gain"]])
    assert reported("evaluate", "m/1", tmp_path / "1.csv", "--ray") == new
    assert re.search(r"per-decision WIS.*Clinicians did as advised", forkpoint("evaluate", "m/1").stdout, re.DOTALL)


def test_the_paper_preset_trains_says_that_it_holds_patients_and_raises_alerts(ward_folder, tmp_path):
    forkpoint("simulate", "icu", "--patients=600", "--out", tmp_path / "c")
    shown = forkpoint("train", "regions", tmp_path / "c", "--name=p", "--preset=paper", "--no-ray").stdout
    assert re.search(
        r"at least 12 hours.*a cluster with.*capped WIS.*holds its training patients' rows", shown, re.DOTALL
    )
    assert reported("models", "show", "p/1")["holds_patient_rows"]
    assert "Region 1: a cluster" in forkpoint("replay", ward_folder, "--offline", "--model=p/1").stdout
