import json
import subprocess
import sys

import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.base.progress import silent
from forkpoint.pipelines.replicates import run_replicates
from support.processes import ROOT, reported, sealed
from support.trials import ward


def test_a_study_resumes_where_it_stopped_and_only_with_the_same_design(tmp_path):
    calls = []

    def work(number):
        calls.append(number)
        if calls == list(range(5)):
            raise KeyboardInterrupt
        return {"square": number**2}

    with pytest.raises(KeyboardInterrupt):
        run_replicates(tmp_path, {"size": (1, 2)}, work, 12, map, silent)
    results = run_replicates(tmp_path, {"size": (1, 2)}, work, 12, map, silent)
    assert (results, len(calls)) == ([{"square": n**2} for n in range(12)], 13)
    with pytest.raises(ForkpointError, match="another size"):
        run_replicates(tmp_path, {"size": (1, 3)}, work, 1, map, silent)


def test_a_study_gives_the_same_numbers_on_two_nodes_that_lose_one_as_alone(tmp_path):
    ward(600, 0).to_csv(table := tmp_path / "t.csv", index=False)
    study = ["study", "relive-splits", table, "--splits=8", "--out"]
    command = [*sealed(), sys.executable, "-m", "support.ray_nodes", *study, tmp_path / "a", "--json"]
    on_ray = json.loads(subprocess.check_output(command, cwd=ROOT / "tests", timeout=400))
    alone = reported(*study, tmp_path / "b", "--no-ray")
    assert alone["results"]["data"] | {"seconds": 0} == on_ray["results"]["data"] | {"seconds": 0}


def test_the_regions_study_sets_the_default_beside_the_published_method(tmp_path):
    found = reported(
        "study",
        "regions-simulation",
        "--problem=clinic",
        "--patients=600",
        "--replicates=1",
        "--no-ray",
        "--out",
        tmp_path,
    )
    assert found["methods"]["paper"]["advised_share"] > found["methods"]["default"]["advised_share"]
