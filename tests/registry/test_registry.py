import hashlib
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.features import decision_table
from forkpoint.regions import predict
from forkpoint.registry.bundle import Bundle, DamagedBundleError
from forkpoint.registry.models import Registry
from forkpoint.registry.pyfunc import BundleModel
from forkpoint.registry.references import Version
from support.models import plain_bundle
from support.processes import free_port


@pytest.mark.parametrize("name", ["manifest.json", "transitions.npy", "manifest.sha256"])
def test_a_changed_or_missing_file_is_refused(bundle, tmp_path, name):
    bundle.save(tmp_path / "b")
    assert Bundle.load(tmp_path / "b") == bundle
    data = bytearray((tmp_path / "b" / name).read_bytes())
    data[20] ^= 1
    (tmp_path / "b" / name).write_bytes(data)
    with pytest.raises(DamagedBundleError, match="does not match its hash"):
        Bundle.load(tmp_path / "b")
    (tmp_path / "b" / name).unlink()
    with pytest.raises(DamagedBundleError, match=name):
        Bundle.load(tmp_path / "b")


def test_a_later_format_is_refused_by_name(tmp_path):
    manifest = json.dumps({"format_version": 99}).encode()
    (tmp_path / "manifest.json").write_bytes(manifest)
    (tmp_path / "manifest.sha256").write_text(hashlib.sha256(manifest).hexdigest())
    with pytest.raises(ForkpointError, match="format version 99"):
        Bundle.load(tmp_path)


def test_a_bundle_holds_no_patient_rows(bundle):
    assert not any(b"sim1-" in data for data in bundle.files.values())
    assert max(bundle.array(name).size for name in bundle.manifest.arrays) < 4000


def test_the_run_is_in_mlflow_and_its_pyfunc_gives_the_same_answers(registry, bundle, ward, monkeypatch):
    import mlflow

    client = mlflow.MlflowClient(registry.store.uri, registry.store.uri)
    champion = client.get_model_version_by_alias("icu", "champion")
    run = client.get_run(champion.run_id)
    assert (int(champion.version), run.info.status, run.data.params["seed"]) == (1, "FINISHED", "0")
    assert run.data.metrics["gain"] == bundle.model.evaluation.gain.value
    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry.store.uri)
    frame = decision_table(ward).frame
    answers, learned = mlflow.pyfunc.load_model("models:/icu@champion").predict(frame), predict(bundle.model, frame)
    pd.testing.assert_frame_equal(answers[learned.columns], learned)
    logged = {it.path for folder in (None, "figures") for it in client.list_artifacts(run.info.run_id, folder)}
    assert {"report.html", "figures/policies.svg"} <= logged


def test_pyfunc_withholds_what_the_services_would_before_review(ward):
    bundle, frame = plain_bundle(["fluids", "none", "fluids"]), decision_table(ward).frame
    answers = BundleModel(bundle).predict(frame).dropna(subset="region").fillna("")
    found = set(answers[["region", "recommendation", "why_no_advice"]].itertuples(index=False, name=None))
    served = [bundle.served().guidance(region, False, False) for region in (1, 2, 3)]
    assert found == {(it.region, it.advice, it.why_no_advice) for it in served}
    assert [it.advice for it in served] == ["fluids", "", ""]


def test_a_damaged_cache_is_mended_from_mlflow(registry, bundle):
    for manifest in registry.settings.registry_folder("cache").glob("*/manifest.json"):
        manifest.write_text("{}")
    assert registry.load(Version("icu", 1)) == registry.cached(Version("icu", 1)) == bundle


def test_four_simultaneous_registrations_from_four_folders_give_four_versions(tmp_path):
    script = """
from forkpoint.registry.models import Registry
from forkpoint.registry.pyfunc import BundleModel
from support.models import plain_bundle
print(Registry().register("m", plain_bundle(), 0))
"""
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "FORKPOINT_HOME": str(tmp_path / "a 100% odd? home")}
    folders = [tmp_path / str(number) for number in range(4)]
    for folder in folders:
        folder.mkdir()
    runs = [
        subprocess.Popen([sys.executable, "-c", script], cwd=cwd, env=env, stdout=subprocess.PIPE) for cwd in folders
    ]
    assert sorted(run.communicate()[0].strip() for run in runs) == [b"m/1", b"m/2", b"m/3", b"m/4"]
    assert not any(path for folder in folders for path in folder.iterdir())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1", "2", "3", "a 100% odd? home"]


def test_an_unreachable_mlflow_is_one_message_without_its_password(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{free_port()}")
    with pytest.raises(ForkpointError, match=r"MLflow at http://127\.0\.0\.1:\d+ cannot be used") as caught:
        Registry().listing()
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("model", ["../x/1", "a b", "m/0", "m/latest", "m@", "m@v1", ""])
def test_a_model_name_cannot_be_a_path_or_a_query(model):
    with pytest.raises(ForkpointError, match=r"not a model version|cannot name a model|cannot be an alias"):
        Registry().resolve(model)
