"""The live stream through the Python client: latency, throughput, memory, and how soon a promotion arrives."""

import multiprocessing
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import psutil

from forkpoint.registry.models import Registry
from forkpoint.registry.promotion import promote, review
from forkpoint.services import Client, Event
from forkpoint.services.alerts.decision_log import log_folder, spool
from forkpoint.services.alerts.keys import LIVE, connect, shards_of
from forkpoint.services.alerts.shard_store import serving_in
from forkpoint.services.stack.local import find_redis
from timing import champion, result, seconds, stack

STAYS = 500


def measure(scratch):
    registry = Registry()
    champion(registry, 16_000, seed=12)
    with stack("m") as process, Client(simulated=True) as client, connect(find_redis(registry.settings)) as store:
        alerts = (alert for _, alert in client.subscribe("$") if alert["kind"] == "entered")
        client.publish(entering("first"))
        next(alerts)
        times = [seconds(lambda n=n: client.publish(entering(f"s{n}")) or next(alerts)) for n in range(STAYS)]
        result("Event to alert", "an idle stack", spread(times))
        result("Event to alert", "2,000 events/s in calls of 4", spread(under_load(client, alerts)))
        result("Events, each evaluated", "500 stays, calls of 500", flood(client, store, "heart_rate"), per=200_000)
        time_changes(registry, client, store)
        time_long_stays(client, store)
        weigh_memory(registry, client, store, process)


def entering(stay, hours=3):
    now = datetime.now(UTC)
    vitals = {"systolic": 85, "diastolic": 40, "heart_rate": 110, "temperature": 37.5, "lactate": 2.5, "spo2": 96}
    vitals |= {"age": 70, "weight": 80, "respiratory_rate": 20}
    return [
        Event(stay, "admission", 1, now - timedelta(hours=hours)),
        *(Event(stay, concept, value, now) for concept, value in vitals.items()),
        *(Event(stay, "map", 56, now - timedelta(minutes=minutes)) for minutes in range(3)),
    ]


def spread(times):
    return "median {:.1f} ms, p99 {:.1f} ms".format(*1000 * np.quantile(times, [0.5, 0.99]))


def monitors(stop):
    """500 calls a second, each with one patient's vital signs."""
    with Client(simulated=True) as client:
        began, calls = time.perf_counter(), 0
        while not stop.is_set():
            now, stay = datetime.now(UTC), f"s{(calls := calls + 1) % STAYS}"
            client.publish(
                Event(stay, *it, now) for it in (("map", 56), ("heart_rate", 110), ("spo2", 96), ("systolic", 85))
            )
            time.sleep(max(0, began + calls / 500 - time.perf_counter()))
        assert time.perf_counter() - began < 1.02 * calls / 500, "the load fell behind"


def under_load(client, alerts):
    context = multiprocessing.get_context("spawn")
    (load := context.Process(target=monitors, args=[stop := context.Event()])).start()
    time.sleep(3)
    # Long enough to take in two ticks and a spool of the decision log.
    times = [
        time.sleep(0.04) or seconds(lambda n=n: client.publish(entering(f"p{n}")) or next(alerts)) for n in range(800)
    ]
    stop.set()
    load.join()
    assert load.exitcode == 0
    client.publish(Event(f"p{n}", "discharge", 1, datetime.now(UTC)) for n in range(800))
    return times


def drained(store):
    while any(store.xlen(shard.key("events")) for shard in shards_of(LIVE)):
        time.sleep(0.002)


def flood(client, store, concept, stays=tuple(f"s{n}" for n in range(STAYS)), calls=400):
    now = datetime.now(UTC)
    batches = [[Event(stay, concept, 110, now + timedelta(microseconds=n)) for stay in stays] for n in range(calls)]
    return seconds(lambda: list(map(client.publish, batches)) and drained(store))


def time_changes(registry, client, store):
    def until(check):
        while not check():
            time.sleep(0.01)

    def everywhere(version):
        return {serving_in(store.hgetall(it.key("progress"))).model for it in shards_of(LIVE)} == {str(version)}

    version = champion(registry, 4000, seed=13, promoted=False)[0]
    promote(registry, version, override="a benchmark")
    result("A promotion, until all are under it", "500 stays", seconds(lambda: until(lambda: everywhere(version))))
    review(registry, version, range(1, len(registry.load(version).model.regions) + 1), "vetoed", "a benchmark")
    taken = seconds(lambda: until(lambda: client.decide(entering("x")).guidance.review == "vetoed"))
    result("A veto, until it is served", "", taken)


def time_long_stays(client, store):
    """Each has had vital signs every 5 minutes, and a vasopressor's rate every hour."""
    now, found = datetime.now(UTC), []
    for days in (0.5, 5, 25):
        for stay in (stays := [f"long{days}-{n}" for n in range(16)]):
            times = [now - timedelta(minutes=minutes) for minutes in range(int(1440 * days), 0, -5)]
            events = [Event(stay, name, 70, time) for time in times for name in ("map", "heart_rate", "spo2")]
            events += [
                Event(stay, "admission", 1, times[0]),
                *(Event(stay, "norepinephrine", 0.1, it) for it in times[::12]),
            ]
            for first in range(0, len(events), 5000):
                client.publish(events[first : first + 5000])
        drained(store)
        found.append(np.median([flood(client, store, "heart_rate", stays, 1) for _ in range(200)]))
    result(
        "One event for each of 16 stays",
        "stays of 12 hours, 5 days, 25 days",
        ", ".join(f"{1000 * it:.1f} ms" for it in found),
    )


def weigh_memory(registry, client, store, process):
    running = psutil.Process(process.pid).children()
    children = {
        name: it for name in ("features", "regions", "policy", "alerts") for it in running if name in it.cmdline()
    }
    for million in (1, 2):
        for ward in range(200):
            now, stays = datetime.now(UTC), [f"m{million}-{ward}-{n}" for n in range(50)]
            events = [Event(stay, "admission", 1, now - timedelta(hours=2)) for stay in stays]
            events += [Event(stay, "heart_rate", 80, now - timedelta(seconds=n)) for stay in stays for n in range(98)]
            client.publish(events)
            client.publish(Event(stay, "discharge", 1, datetime.now(UTC)) for stay in stays)
        drained(store)
        spool(store, log_folder(registry.settings))
        sizes = {name: child.memory_info().rss for name, child in children.items()} | {
            "Redis": store.info()["used_memory"]
        }
        result(
            "Memory",
            f"after {million} million events, {10_000 * million:,} stays",
            ", ".join(f"{name} {size / 1e6:.0f} MB" for name, size in sizes.items()),
        )
