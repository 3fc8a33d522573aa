"""Tested by their effect on the libraries' own switches: nothing here starts Ray or lets a call out."""

import os
import subprocess
import sys


def answer(script, **env):
    """From a bare environment, since MLflow turns its telemetry off by itself under pytest and CI."""
    env = {"PATH": os.environ["PATH"], **env}
    return subprocess.run(
        [sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True
    ).stdout.split()


def test_mlflow_telemetry_is_off_whatever_the_environment_says(tmp_path):
    script = """
import forkpoint.registry.mlflow_store
from mlflow.telemetry import get_telemetry_client
from mlflow.telemetry.utils import is_telemetry_disabled
print(is_telemetry_disabled(), get_telemetry_client())
"""
    assert answer(script, HOME=str(tmp_path), MLFLOW_DISABLE_TELEMETRY="false") == ["True", "None"]


def test_ray_is_confined_whatever_the_environment_says(tmp_path):
    script = f"""
import os, pathlib
from forkpoint.registry.isolation import isolate_ray
isolate_ray(pathlib.Path({str(tmp_path)!r}))
from ray._common.usage import usage_lib
from ray._private import ray_constants
print(usage_lib.usage_stats_enabled(), ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV)
print(open(os.path.expanduser("~/ray_bootstrap_config.yaml")).read())
"""
    found = answer(script, HOME="/nonexistent", RAY_USAGE_STATS_ENABLED="1", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1")
    assert found == ["False", "False", "False", "{}"]
