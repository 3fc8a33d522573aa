import signal
import subprocess

import pandas as pd
import pytest

from forkpoint.registry.models import Registry
from support.processes import FORKPOINT, eventually, forkpoint, processes_of, refusal, reported
from support.trials import ward


def test_from_simulation_to_prediction(tmp_path):
    table, new, out = tmp_path / "t.csv", tmp_path / "new.parquet", tmp_path / "out.csv"
    forkpoint("simulate", "aft", "--out", table)
    forkpoint("simulate", "aft", "--out", new, "--seed=1", "--patients=5000")
    assert "Verdict: better than observed care" in forkpoint("train", "relive", table, "--name=r").stdout
    assert [it["method"] for it in reported("models", "list")["models"]] == ["relive"]
    assert reported("models", "show", "r/1")["horizon"] == 50
    for found, patients in ((reported("evaluate", "r/1"), 2500), (reported("evaluate", "r/1", new), 5000)):
        assert list(found["policies"]) == ["learned", "clinicians", "always:none", "always:treat"]
        assert (found["patients"], found["gain"]["low"] > 0) == (patients, True)
        assert found["policies"]["clinicians"]["value"] == pytest.approx(31.6, abs=3)
    assert reported("evaluate", "r/1", table) == reported("evaluate", "r/1")

    forkpoint("predict", "r/1", table, "--out", out)
    rows, answers = pd.read_csv(table), pd.read_csv(out)
    assert answers[["subject_id", "time"]].equals(rows[["subject_id", "time"]])
    assert answers["q_treat"].notna().equals(rows["action"].notna())
    advised = answers.dropna(subset="recommendation")
    assert ((advised["q_treat"] > advised["q_none"]) == (advised["recommendation"] == "treat")).all()

    import mlflow.pyfunc

    store = Registry().store
    loaded = mlflow.pyfunc.load_model(store.versions()[0].source)
    assert loaded.predict(rows)["recommendation"].fillna("").equals(answers["recommendation"].fillna(""))
    (config := tmp_path / "c.toml").write_text("max_regions = 3")
    assert "is a setting of regions" in refusal("train", "relive", table, "--name=r", "--config", config)


def test_real_septic_patients_give_a_regime_that_says_it_shows_no_gain(mimic_demo, tmp_path):
    forkpoint("ingest", "mimic4", mimic_demo, "--out", cohort := tmp_path / "C")
    assert "gives no advice at the bedside" in forkpoint("train", "relive", cohort, "--name=s").stdout
    assert reported("predict", "s/1", cohort, "--out", tmp_path / "out.csv")["rows"] > 500
    assert {alert["kind"] for alert in reported("replay", cohort, "--offline", "--model=s/1")["alerts"]} == {
        "no_advice"
    }


def test_a_study_that_is_killed_on_ray_resumes_without_it_to_the_same_numbers(tmp_path, home):
    ward(600, 0).to_csv(table := tmp_path / "t.csv", index=False)
    study = ["study", "relive-splits", table, "--summary=last", "--summary=history"]
    with subprocess.Popen(
        [FORKPOINT, *study, "--splits=5000", "--out", tmp_path / "a"], stderr=subprocess.DEVNULL
    ) as run:
        eventually(lambda: (tmp_path / "a/replicate-00003.json").exists())
        run.send_signal(signal.SIGKILL)
    eventually(lambda: not processes_of(home))
    splits = f"--splits={len(list(tmp_path.glob('a/replicate-*'))) + 2}"
    resumed, fresh = (reported(*study, splits, "--no-ray", "--out", tmp_path / name) for name in "ab")
    assert resumed["results"]["data"]["summaries"] == fresh["results"]["data"]["summaries"]
    artifacts = {path.name for path in home.glob(f"registry/local/artifacts/{fresh['run_id']}/artifacts/*")}
    assert artifacts == {"data-values.png", "data-importance.png", "summary.json"}
    assert "with another seed" in refusal(*study, "--seed=1", "--no-ray", "--out", tmp_path / "a")


def test_the_simulation_study_tests_and_validates(tmp_path):
    study = ["study", "relive-simulation", "--model=cox", "--replicates=2", "--no-ray", "--out", tmp_path / "s"]
    found = reported(*study)["results"]["simulated-cox"]["summaries"]["history"]
    assert found["validation"]["always:treat"]["mean"] == pytest.approx(38.19, abs=1.5)
    for procedure in ("testing", "validation"):
        assert found[procedure]["learned"]["mean"] > found[procedure]["clinicians"]["mean"] + 10
    assert "no confidence interval" in forkpoint(*study).stdout
