"""`forkpoint up`, as an operator meets it."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
import redis

from forkpoint.base.errors import ForkpointError
from forkpoint.features import DecisionTable
from forkpoint.pipelines.training import train_regions
from forkpoint.registry.models import Registry
from forkpoint.services import Client, Event
from support.feeds import entering
from support.models import plain_bundle, promoted
from support.processes import ANY_PORTS, FORKPOINT, by_id, eventually, forkpoint, processes_of, refusal, reported, up
from support.toy_ward import toy_ward


def test_live_alerts_equal_offline_ones_and_outlast_the_stack(registry, home, ward_folder):
    offline = reported("replay", ward_folder, "--offline")["alerts"]
    with up(home) as stack:
        assert reported("replay", ward_folder)["alerts"] == offline
        assert reported("replay", ward_folder)["alerts"] == offline
        assert "already running" in refusal("up", "--model", "icu", *ANY_PORTS)
        with pytest.raises(redis.AuthenticationError):
            redis.Redis("127.0.0.1", stack.ports.redis, protocol=2, retry=None).ping()
    assert by_id(reported("alerts")["alerts"]) == by_id(offline)
    assert len(offline) > 50
    assert not processes_of(home)
    assert not any("sim5-" in log.read_text() for log in (home / "logs").iterdir())


def moved_on(client):
    with suppress(ForkpointError):
        client.publish([Event("bed-4", "map", 50, datetime.now(UTC))])
        return True


def test_a_champion_that_cannot_alert_leaves_the_last_good_one_serving_even_without_a_cache(
    registry, home, ward_folder
):
    useless, _ = train_regions(DecisionTable.of(toy_ward(50, 0, 0)), "icu", use_ray=False)
    assert "A stack keeps the last version that can" in forkpoint("models", "promote", useless).stderr
    with up(home) as stack:
        first = reported("replay", ward_folder, "--stays=5")
        shutil.rmtree(registry.settings.registry_folder("cache"))
        for name in ("features", "alerts"):
            stack.child(name).kill()
        with Client() as client:
            now = datetime.now(UTC)
            readings = [Event("new", "map", 58, now - timedelta(minutes=minutes)) for minutes in range(3)]
            client.publish(
                [
                    Event("new", "admission", 1, now - timedelta(hours=2)),
                    Event("new", "heart_rate", 118, now),
                    *readings,
                ]
            )
            [alert] = eventually(lambda: [alert for _, alert in client.alerts() if alert["feed"] == "live"])
    assert first["model"] == alert["model"] == "icu/1"


def test_a_follower_of_the_alerts_outlasts_a_restart_of_redis(home):
    promoted(Registry(), "icu", plain_bundle())
    with up(home) as stack, Client() as client:
        client.publish(entering())
        with subprocess.Popen([FORKPOINT, "alerts", "--follow"], stdout=subprocess.PIPE, text=True) as following:
            assert "stay bed-4 entered a region of icu/1" in following.stdout.readline()
            stack.child("redis").kill()
            eventually(lambda: moved_on(client))
            assert any("Region 2" in line for line in following.stdout)
            following.send_signal(signal.SIGINT)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_process_is_left_behind(registry, home, how):
    with up(home) as stack:
        assert len(processes_of(home)) == 7
        os.killpg(stack.process.pid, how)
        status = stack.process.wait(60)
        if how == signal.SIGKILL:
            eventually(lambda: not processes_of(home))
        else:
            assert (status, processes_of(home)) == (0, [])
    assert "no stack is running" in refusal("alerts", "--follow")


def test_ctrl_c_during_start_up_leaves_nothing(registry, home):
    with subprocess.Popen([FORKPOINT, "up", "--model=icu", *ANY_PORTS], stderr=subprocess.PIPE) as starting:
        eventually(lambda: len(processes_of(home)) >= 3)
        starting.send_signal(signal.SIGINT)
        assert b"Traceback" not in starting.stderr.read()
    eventually(lambda: not processes_of(home), 5)


def test_an_existing_redis_is_used_and_left_running(registry, home, ward_folder, redis_server, monkeypatch):
    monkeypatch.setenv("FORKPOINT_REDIS_URL", redis_server.url)
    assert "no alert worker is running" in refusal("replay", ward_folder)
    with up(home):
        alerts = reported("replay", ward_folder, "--stays=10")["alerts"]
    assert redis_server.client.xlen("forkpoint:alerts") == len(alerts) > 0
    assert not (home / "redis").exists()


@pytest.mark.parametrize("name", ["redis", "features"])
def test_a_taken_port_is_one_message(registry, home, name):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = refusal("up", "--model=icu", *ANY_PORTS, f"--{name}-port={port}")
    assert message == f"forkpoint: {name} cannot listen on port {port}: it is already in use; choose another port"
    assert not processes_of(home)
