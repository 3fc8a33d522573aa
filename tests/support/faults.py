"""A seeded fault run: a live ward, while its processes are killed and stalled, judged against offline replay."""

import json
import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import pandas as pd
import redis

from forkpoint.alerting.entry_rule import AlertRules
from forkpoint.alerting.messages import ModelChange, StayMessage
from forkpoint.alerting.offline import Offline
from forkpoint.alerting.served import LocalDecider
from forkpoint.features.feature_sets import NOT_IN_ICU
from forkpoint.registry.models import Registry
from forkpoint.registry.promotion import promote
from forkpoint.services import Client, Event, RetryError
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.alert_stream import alert_dict, end_of
from forkpoint.services.alerts.decision_log import log_folder, spool
from forkpoint.services.alerts.keys import LIVE, shards_of
from forkpoint.services.ports import claimable
from forkpoint.services.stack.own_redis import redis_child
from support.feeds import entering
from support.models import plain_bundle, promoted
from support.processes import FORKPOINT, eventually

SERVICES = ("features", "regions", "policy")
STAYS = 40


def fault_run(seed, kills, stalls, stall_seconds):
    """In FORKPOINT_HOME. `stalls` names the processes to pause. It returns what was counted."""
    registry, chance = Registry(), random.Random(seed)
    (registry.settings.home / "site.toml").write_text(
        "[retention]\nlog_minutes = 600\n[alerts]\nrefractory_hours = 0.0003"
    )
    first = promoted(registry, "icu", plain_bundle())
    second = registry.register("icu", plain_bundle(["both", "fluids", None]), 0)
    faults = [("kill", chance.choice([*SERVICES, "redis", "worker 1", "worker 2"] * 9)) for _ in range(kills - 6)]
    faults += [("kill", name) for name in (*SERVICES, "redis", "worker 1", "worker 2")] + [
        ("stall", it) for it in stalls
    ]
    chance.shuffle(faults)
    with Processes(registry.settings) as running, Client(running.url) as client:
        store, ward = redis.Redis.from_url(running.url, protocol=2), Ward(client, random.Random(seed + 1))
        ward.start()
        try:
            for number, (fault, name) in enumerate(faults):
                # Each fault lands on a stack that is moving.
                eventually(partial(_has_moved, store, _cursors(store)))
                time.sleep(chance.uniform(0, 0.4))
                if number == len(faults) // 2:
                    promote(registry, second, override="a test")
                running.restart(name) if fault == "kill" else running.stall(name, stall_seconds)
            eventually(lambda: _drained(store, str(second)))
        finally:
            ward.stop.set()
            ward.join()
        eventually(lambda: _drained(store, str(second)), 120)
        running.stop("worker 1", "worker 2")
        spool(store, log_folder(registry.settings))
        return _judged(store, registry, first, ward.published)


class Ward(threading.Thread):
    """It sends each batch until it is acknowledged, as a producer must."""

    def __init__(self, client, chance):
        super().__init__()
        self.client, self.chance, self.stop, self.published = client, chance, threading.Event(), set()

    def run(self):
        stays, last, admitted = [], {}, 0
        while not self.stop.wait(0.005):
            draw, now = self.chance.random(), datetime.now(UTC)
            if len(stays) < STAYS:
                stays.append(f"stay-{(admitted := admitted + 1)}")
                events = entering(stays[-1])
            elif draw < 0.01:
                events = [Event(stays.pop(self.chance.randrange(STAYS)), "discharge", 1, now)]
            elif (stay := self.chance.choice(stays)) in last and draw < 0.06:
                events = [last[stay]._replace(status="retracted")]
            else:
                events = [Event(stay, "map", self.chance.choice([48, 58, 75]), now)]
                last[stay] = events[0]
            while not self._sent(events):
                time.sleep(0.05)
            self.published.update((event.stay_id, event.row()) for event in events)

    def _sent(self, events):
        with suppress(RetryError):
            self.client.publish(events)
            return True


class Processes:
    def __init__(self, settings):
        ports = claimable(dict.fromkeys([*SERVICES, "redis"], 0))
        server, self.url = redis_child(settings, ports["redis"])
        worker = [FORKPOINT, "serve", "alerts", "--model=icu", *(f"--{name}-port={ports[name]}" for name in SERVICES)]
        self.commands = {"redis": server.command, "worker 1": worker, "worker 2": worker}
        self.commands |= {name: [FORKPOINT, "serve", name, f"--port={ports[name]}"] for name in SERVICES}
        self.is_redis_ready, self.logs, self.running = server.is_ready, settings.folder("logs"), {}

    def __enter__(self):
        for name in self.commands:
            self._start(name)
        return self

    def __exit__(self, *_):
        for process in self.running.values():
            process.kill()
            process.wait()

    def restart(self, name):
        assert self.running[name].poll() is None, f"{name} ended by itself"
        self.running[name].kill()
        self.running[name].wait()
        self._start(name)

    def stall(self, name, seconds):
        self.running[name].send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self.running[name].send_signal(signal.SIGCONT)

    def stop(self, *names):
        for name in names:
            self.running[name].terminate()
            self.running[name].wait(60)

    def _start(self, name):
        with (self.logs / f"{name}.log").open("ab") as log:
            env = {**os.environ, "FORKPOINT_REDIS_URL": self.url}
            self.running[name] = subprocess.Popen(self.commands[name], stdout=log, stderr=log, env=env)
        if name == "redis":
            eventually(self.is_redis_ready)


def _cursors(store):
    with suppress(redis.RedisError):
        return {shard: store.hget(shard.key("progress"), "cursor") or b"" for shard in shards_of(LIVE)}
    return {}


def _has_moved(store, since):
    return any(cursor > since.get(shard, b"") for shard, cursor in _cursors(store).items())


def _drained(store, model):
    with suppress(redis.RedisError):
        return all(
            (store.hget(shard.key("progress"), "cursor") or b"").decode() == end_of(store, shard.key("events"))
            and model.encode() in store.hget(shard.key("progress"), "serving")
            for shard in shards_of(LIVE)
        )


def _judged(store, registry, first, published):
    served = {f"icu/{n}": registry.load(v := registry.resolve(f"icu/{n}")).served(registry.standing(v)) for n in (1, 2)}
    expected, logged, evaluations = [], set(), 0
    for shard in shards_of(LIVE):
        raw = store.xrange(shard.key("events"), "-", store.hget(shard.key("progress"), "cursor"))
        entries = [codec.decode_entry(shard, entry_id, fields[codec.FIELD])[0] for entry_id, fields in raw]
        outcome = Offline(
            LocalDecider(served.__getitem__),
            ModelChange(str(first), revision=1, rules=registry.settings.site("alerts", AlertRules)),
        ).process(entries)
        expected += [json.dumps(alert_dict(it), sort_keys=True) for it in outcome.alerts]
        messages = (it for entry in entries for it in entry.messages if isinstance(it, StayMessage))
        logged.update((it.stay_id, event) for it in messages for event in it.events)
        # How often a stay is found to have left depends on whether a tick shares a batch with its discharge.
        evaluations += sum(it.obstacle_names[n] != NOT_IN_ICU for it in outcome.evaluations for n in it.obstacles)
    raised = [json.loads(fields[b"json"]) for _, fields in store.xrange("forkpoint:alerts")]
    found = Counter(json.dumps(alert, sort_keys=True) for alert in raised)
    return {
        "events": len(published),
        "events lost": len(published - logged),
        "kinds": Counter(alert["kind"] for alert in raised),
        "models": {alert["model"] for alert in raised},
        "lost": (Counter(expected) - found).total(),
        "doubled or wrong": (found - Counter(expected)).total(),
        "ids used twice": len(raised) - len({alert["id"] for alert in raised}),
        "evaluations": evaluations,
        "evaluations logged": int((pd.read_parquet(log_folder(registry.settings))["why"] != NOT_IN_ICU).sum()),
    }
