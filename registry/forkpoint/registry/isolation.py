"""Keeps Ray and MLflow from calling out. Both do by default, and Forkpoint runs inside hospitals.

Each setting is read when its library is imported, so call these functions first.
"""

import os
import site
from pathlib import Path

MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true"}
MLFLOW_DEFAULTS = {
    # Left alone, MLflow retries an unreachable server for about four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Even "usage stats are off" is reported, so the report's address is a closed port on loopback.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # Under `uv run`, Ray would otherwise upload the working folder, patient data and all.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
LOCAL_RAY = {
    # Despite its name, this is what binds Ray to loopback on every platform.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def isolate_mlflow() -> None:
    os.environ.update({**MLFLOW_DEFAULTS, **os.environ, **MLFLOW})


def isolate_ray(private_home: Path | None) -> None:
    """Give an empty folder if this process will start Ray, and None if it will join a cluster. It changes HOME."""
    os.environ.update(RAY)
    if private_home:
        # Without a bootstrap file in its home, Ray asks cloud metadata addresses which cloud it is on.
        (private_home / "ray_bootstrap_config.yaml").write_text("{}\n")
        # Packages installed with `pip --user` are found through the home, and workers still need them.
        os.environ.update(LOCAL_RAY, PYTHONUSERBASE=site.getuserbase(), HOME=str(private_home))
