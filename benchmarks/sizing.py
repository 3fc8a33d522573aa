"""What a stack uses while every bed's monitor sends four readings over HL7 each minute."""

import json
import os
import socket
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import psutil

from forkpoint.services import Client, Event
from gateway import connection, monitor_message, running
from stream import drained, entering
from support.messages import encounter
from timing import header, row, seconds

BEDS, SECONDS, HOURS = (20, 200, 2000, 6000), 30, 2


def measure(scratch):
    header("Beds", "Cores in use", "Memory, but for Redis", "Redis", "Event to alert: median, worst", "The ward's data")
    with running() as (settings, ports, store, process), Client() as client:
        web, filled = connection(ports.gateway, settings.secret()), 0
        for beds in BEDS:
            for number in range(filled, filled := beds):
                fill(web, client, f"p{number}")
                if number % 100 == 0:
                    drained(store)
            drained(store)
            children = psutil.Process(process.pid).children()
            before = sum(sum(it.cpu_times()[:2]) for it in children)
            waits = run(client, ports.mllp, beds)
            cores = (sum(sum(it.cpu_times()[:2]) for it in children) - before) / SECONDS
            memory = sum(it.memory_info().rss for it in children if "redis" not in it.name())
            cells = f"{cores:.2f}", f"{memory / 1e9:.1f} GB", f"{store.info()['used_memory'] / 1e6:.0f} MB"
            latency = f"{1000 * np.median(waits):.0f} ms, {1000 * max(waits):.0f} ms"
            row(f"{beds:,}", *cells, latency, f"{1000 * seconds(lambda: web('/api/ward')):.0f} ms")


def fill(web, client, stay):
    now = datetime.now(UTC)
    web("/fhir", json.dumps(encounter(now - timedelta(hours=HOURS), patient=stay)).encode())
    readings = {"map": 56, "systolic": 85, "heart_rate": 110, "spo2": 96}.items()
    client.publish(Event(stay, *it, now - timedelta(minutes=ago)) for it in readings for ago in range(60 * HOURS))


def run(client, port, beds):
    """Twice a second, another patient enters a region."""
    alerts, waits, began = client.subscribe("$"), [], time.perf_counter()
    with socket.create_connection(("127.0.0.1", port)) as link:
        for step in range(2 * SECONDS):
            for number in range(step, beds, 120):
                link.sendall(b"\x0b%b\x1c\r" % monitor_message(number))
                link.recv(1 << 16)
            started, stay = time.perf_counter(), os.urandom(8).hex()
            client.publish(entering(stay))
            next(it for _, it in alerts if it["stay_id"] == stay)
            waits.append(time.perf_counter() - started)
            client.publish([Event(stay, "discharge", 1, datetime.now(UTC))])
            time.sleep(max(0, began + (step + 1) / 2 - time.perf_counter()))
    return waits
