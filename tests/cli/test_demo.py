"""The whole path, in one command."""

import ipaddress
import json
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from itertools import takewhile
from pathlib import Path

import pandas as pd
import pytest

from forkpoint.services.stack.own_redis import find_server
from support.processes import (
    FORKPOINT,
    ROOT,
    by_id,
    eventually,
    fetched,
    forkpoint,
    of_kind,
    processes_of,
    program,
    reported,
    sealed,
)


def test_real_records_end_as_alerts_that_equal_offline_replay(mimic_demo, tmp_path, home):
    cohort = tmp_path / "C"
    forkpoint("ingest", "mimic4", mimic_demo, "--out", cohort)
    shown = forkpoint("demo", "--data", cohort, "--once").stdout
    assert not processes_of(home)
    live = reported("alerts")["alerts"]
    assert by_id(live) == by_id(reported("replay", cohort, "--offline", "--model=demo@champion")["alerts"])
    assert shown.count("entered a region") == len(of_kind(live)) > 50
    real_stays = set(pd.read_csv(mimic_demo / "icu/icustays.csv.gz", dtype=str)["stay_id"])
    for alert in of_kind(live):
        guidance = alert["guidance"]
        assert (alert["stay_id"] in real_stays, alert["simulated"], alert["model"]) == (True, False, "demo/1")
        assert (guidance["advice"], guidance["why_no_advice"]) == ("", "too little data to compare actions")
        assert sum(choice["share"] for choice in guidance["choices"]) == pytest.approx(1)
        assert next(reading["value"] for reading in alert["values"] if reading["name"] == "map") < 65


def test_nothing_connects_or_listens_beyond_loopback(ward_folder, tmp_path):
    trace = [
        program("strace"),
        "-f",
        "-qq",
        "--seccomp-bpf",
        "-e",
        "trace=bind,connect,sendto,sendmsg,sendmmsg",
        "-o",
        tmp_path / "trace",
    ]
    # Without CI's and pytest's variables, which would turn MLflow's telemetry off for us.
    bare = ["env", "-i", f"HOME={tmp_path}", f"PATH={Path(find_server()).parent}:/usr/bin:/bin"]
    assert (
        "entered a region"
        in forkpoint("demo", "--once", "--data", ward_folder, prefix=[*sealed(), *trace, *bare]).stdout
    )
    calls = (tmp_path / "trace").read_text()
    addresses = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls)
    assert len(addresses) > 20
    assert [a for a in addresses if not ipaddress.ip_address(a.removeprefix("::ffff:")).is_loopback] == []
    assert "htons(53)" not in calls


def test_ctrl_c_during_training_leaves_no_ray_behind(home):
    with subprocess.Popen([FORKPOINT, "demo"], stderr=subprocess.PIPE, text=True) as demo:
        eventually(lambda: any(process.name() == "raylet" for process in processes_of(home)))
        demo.send_signal(signal.SIGINT)
        assert "Traceback" not in demo.stderr.read()
    eventually(lambda: not processes_of(home), 10)


@pytest.fixture
def clone(tmp_path):
    """The working tree as a fresh repository."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    ignored = shutil.ignore_patterns(".venv", ".git", "__pycache__", ".*_cache", ".hypothesis")
    folder = shutil.copytree(ROOT, tmp_path / "clone", ignore=ignored)
    git = [
        "git",
        "-C",
        folder,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *command], check=True)
    return folder


def installed(source, folder):
    """The command in a new environment, which borrows this one's dependencies but not its Forkpoint."""
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "bin/python"
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    subprocess.run([python, "-m", "pip", "install", "-q", *offline, source], check=True)
    places = subprocess.check_output(
        [python, "-c", "import forkpoint; print(*forkpoint.__path__)"], text=True, cwd=folder
    )
    assert str(ROOT / "core") not in places
    # Numba takes a compiled loop from the cache if its file has the same time, which saves most of a minute.
    for cached in (ROOT / "core").rglob("*.nb[ic]"):
        (copy := site / cached.relative_to(ROOT / "core")).parent.mkdir(exist_ok=True)
        shutil.copy(cached, copy)
        if (module := cached.parents[1] / f"{cached.name.partition('.')[0]}.py").exists():
            shutil.copystat(module, copy.parents[1] / module.name)
    return folder / "bin/forkpoint"


def test_the_demo_runs_from_a_wheel_that_pip_builds_from_a_git_url(clone, ward_folder, tmp_path, home):
    command = installed(f"git+{clone.as_uri()}", tmp_path / "env")
    shutil.rmtree(clone)
    bare = {"cwd": tmp_path, "text": True, "env": {"PATH": str(command.parent), "FORKPOINT_HOME": str(home)}}
    shown = subprocess.check_output([command, "demo", "--once", "--data", ward_folder], **bare)
    assert re.search("entered a region of demo/1.*That replay was offline", shown, re.DOTALL)

    (tmp_path / "env/bin/redis-server").symlink_to(find_server())
    with subprocess.Popen([command, "demo", "--stays=2"], stdout=subprocess.PIPE, **bare) as demo:
        try:
            shown = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
            assert re.search(
                r"stay .* entered a region of demo/2 .*\n(  .*\n){2}.* simulated patients: .*\n  Advice: fluids",
                shown,
            )
            port, token = re.search(r"ward is running at http://127.0.0.1:(\d+)/#token=(\w+)", shown).groups()

            def ward():
                return json.loads(fetched(int(port), "/api/ward", {"Authorization": f"Bearer {token}"}))

            eventually(lambda: any(it["alert"] for it in ward()["patients"]))
            assert (ward()["simulated"], "ward.js" in fetched(int(port), "/")) == (True, True)
        finally:
            demo.send_signal(signal.SIGINT)
    assert (demo.returncode, processes_of(home)) == (0, [])


def test_the_committed_stubs_match_the_protos(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/generate_stubs.py", tmp_path], check=True)
    fresh, committed = (
        {p.name: p.read_text() for p in root.glob("forkpoint/v1/*_pb2*")} for root in (tmp_path, ROOT / "protos")
    )
    assert fresh == committed
