import os
import shutil

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from forkpoint.cohort import simulate_icu
from forkpoint.features import decision_table
from forkpoint.registry.isolation import isolate_mlflow
from forkpoint.registry.models import Registry
from forkpoint.registry.promotion import promote
from forkpoint.registry.settings import Settings
from support.processes import RedisServer
from support.sources import open_demo

isolate_mlflow()
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def away_from_real_servers(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "FORKPOINT_REDIS_URL", "FORKPOINT_LEDGER_URL"):
            patch.delenv(name, raising=False)
        patch.setenv("FORKPOINT_HOME", str(tmp_path_factory.mktemp("unused-home")))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("FORKPOINT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def mimic_demo():
    return open_demo("mimic4")


@pytest.fixture(scope="session")
def ward():
    return simulate_icu(40, seed=5)


@pytest.fixture(scope="session")
def ward_folder(ward, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ward") / "cohort"
    ward.save(folder)
    return folder


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory):
    """A home, not to be changed, whose icu/1 is champion and has advice. icu/2 has none."""
    from forkpoint.pipelines.training import train_regions

    base = tmp_path_factory.getbasetemp()
    home = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "trained"
    with FileLock(home.with_suffix(".lock")):
        if not (registry := Registry(Settings(home=home))).aliases():
            for patients in (16_000, 300):
                train_regions(decision_table(simulate_icu(patients, seed=1)), "icu", registry=registry, use_ray=False)
            promote(registry, registry.resolve("icu/1"), override="a test")
    return home


@pytest.fixture(scope="session")
def bundle(trained_home):
    registry = Registry(Settings(home=trained_home))
    return registry.load(registry.resolve("icu/1"))


@pytest.fixture
def registry(trained_home, home):
    """This test's own copy of the trained home."""
    shutil.copytree(trained_home, home)
    return Registry()


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server
