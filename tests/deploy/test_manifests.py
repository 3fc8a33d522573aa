import shlex
import subprocess
import sys

import pytest
import yaml

from support.compose import PORTS, Compose, deployment
from support.manual import parse_command
from support.processes import ROOT, program


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    built = subprocess.check_output([program("kustomize"), "build", deployment(tmp_path_factory.mktemp("k8s"))])
    return {(it["kind"], it["metadata"]["name"]): it for it in yaml.safe_load_all(built)}


def test_every_pod_is_confined_probed_and_limited_and_has_what_it_mounts(objects):
    pods = [it["spec"] for (kind, _), it in objects.items() if kind in ("Deployment", "StatefulSet")]
    for spec in pods:
        [container] = (pod := spec["template"]["spec"])["containers"]
        assert pod["securityContext"]["runAsNonRoot"] and container["securityContext"]["readOnlyRootFilesystem"]  # noqa: PT018
        assert {"image", "readinessProbe", "livenessProbe"} <= container.keys()
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
        volumes = {it["name"] for it in pod["volumes"]} | {
            it["metadata"]["name"] for it in spec.get("volumeClaimTemplates", ())
        }
        assert {it["name"] for it in container["volumeMounts"]} == volumes
        for source in (it["valueFrom"]["secretKeyRef"] for it in container["env"] if "valueFrom" in it):
            assert source["key"] in objects["Secret", source["name"]]["data"]
    assert len(pods) == 8


def test_kubernetes_runs_what_compose_runs(objects, tmp_path):
    services, settings = Compose(tmp_path).services, objects["ConfigMap", "settings"]["data"]
    for name in PORTS:
        [container] = objects["Deployment", name]["spec"]["template"]["spec"]["containers"]
        assert [it.replace("$(FORKPOINT_MODEL)", "icu") for it in container["command"]] == services[name]["command"]
        own = {it["name"] for it in container["env"]}
        assert {
            key: it for key, it in services[name]["environment"].items() if key not in own
        }.items() <= settings.items()
    assert all(port["host_ip"] == "127.0.0.1" for it in services.values() for port in it.get("ports", ()))


def test_the_training_job_is_a_real_command():
    job = yaml.safe_load((ROOT / "deploy/kubernetes/training.yaml").read_text())
    assert parse_command(shlex.split(job["spec"]["entrypoint"])) == "train regions"


def test_the_serving_image_has_neither_ray_nor_torch():
    listed = subprocess.check_output([sys.executable, "docker/serving_requirements.py", "pyproject.toml"], cwd=ROOT)
    assert [name in listed for name in (b"grpcio", b"psycopg", b"\nray", b"torch")] == [True, True, False, False]
