import json
import subprocess
import sys

import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.base.progress import silent
from forkpoint.pipelines.replicates import run_replicates
from support.processes import ROOT, reported, sealed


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
    study = ["study", "regions-simulation", "--problem=clinic", "--patients=600", "--out"]
    command = [*sealed(), sys.executable, "-m", "support.ray_nodes", *study, tmp_path / "a", "--replicates=2", "--json"]
    on_ray = json.loads(subprocess.check_output(command, cwd=ROOT / "tests", timeout=400))
    assert reported(*study, tmp_path / "b", "--replicates=2", "--no-ray") == on_ray
    assert on_ray["methods"]["paper"]["advised_share"] > on_ray["methods"]["default"]["advised_share"]
