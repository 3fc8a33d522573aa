import os
from functools import partial

import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.features import DecisionTable
from forkpoint.pipelines.ray_cluster import ray_mapper
from forkpoint.pipelines.training import train_regions
from support.processes import eventually, free_port, processes_of
from support.toy_ward import toy_ward


def test_ray_gives_the_local_bundle_in_an_awkward_environment(home, tmp_path, monkeypatch):
    (long := tmp_path / ("t" * 120)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    table, before = DecisionTable.of(toy_ward(400, 0, 0.05)), os.environ["HOME"]
    (first, on_ray), (second, local) = (train_regions(table, "toy", use_ray=use_ray) for use_ray in (True, False))
    assert (str(first), str(second), on_ray.hash) == ("toy/1", "toy/2", local.hash)
    assert os.environ["HOME"] == before
    eventually(lambda: not processes_of(home))


def test_tasks_run_in_rays_workers_and_a_failure_is_one_message(home):
    with ray_mapper() as mapper:
        assert next(iter(mapper(str, range(3)))) == "0"
        assert list(mapper(partial(pow, 2), range(5))) == [1, 2, 4, 8, 16]
        assert all(mapper(os.getenv, ["RAY_RAYLET_PID"]))
        with pytest.raises(ForkpointError, match=r"Ray failed.*invalid literal"):
            list(mapper(int, ["x"]))
    eventually(lambda: not processes_of(home))


def test_an_unreachable_cluster_is_one_message_before_any_training(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{free_port()}")
    steps = []
    with pytest.raises(ForkpointError, match="nothing answers at RAY_ADDRESS"):
        train_regions(DecisionTable.of(toy_ward(50, 0, 0)), "toy", progress=steps.append)
    assert steps == []
