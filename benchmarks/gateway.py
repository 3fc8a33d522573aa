"""HL7, FHIR, CDS Hooks and the API. A message counts once the worker has evaluated it."""

import http.client
import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from timing import champion, peer, result, seconds, stack

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import messages

VITALS = {"8478-0": (56, "mm[Hg]"), "8480-6": (85, "mm[Hg]"), "8867-4": (110, "/min"), "59408-5": (96, "%")}
STAYS = 500


def measure(scratch):
    with running() as (settings, ports, store, _):
        web = connection(ports.gateway, settings.secret())
        admit(web, range(5))
        time_outputs(web, store, 5)
        admit(web, range(5, STAYS))
        time_outputs(web, store, STAYS)
        with serving("mllp") as other:
            for senders, ahead, count in ((1, 1, 3000), (8, 1, 12_000), (1, 200, 30_000)):
                how = f"{senders} sender{'s' * (senders > 1)}, {ahead} unacknowledged"
                ours, theirs = (
                    send_hl7(ports.mllp, senders, ahead, count, store),
                    send_hl7(other, senders, ahead, count // 3),
                )
                result(
                    "HL7 messages of 4 readings", how, ours, "the `hl7` server, storing nothing", 3 * theirs, per=count
                )
        with serving("web") as other:
            for size, count in ((1, 2000), (20, 20_000), (1000, 60_000)):
                ours, theirs = send_fhir(web, size, count, store), send_fhir(connection(other, ""), size, count // 2)
                how = f"{size:,} in a request"
                result(
                    "FHIR observations",
                    how,
                    ours,
                    "FastAPI and `fhir.resources`, storing nothing",
                    2 * theirs,
                    per=count,
                )


@contextmanager
def running():
    from forkpoint.registry.models import Registry
    from forkpoint.services.alerts.keys import connect
    from forkpoint.services.stack.local import find_stack

    if not (registry := Registry()).aliases():
        champion(registry, 16_000, seed=12)
    (registry.settings.home / "site.toml").write_text('[gateway]\nsenders = [{ application = "MONITOR" }]')
    with stack("m") as process, connect((found := find_stack(registry.settings)).redis_url) as store:
        yield registry.settings, found.ports, store, process


@contextmanager
def serving(name):
    from forkpoint.services.ports import claimable

    with subprocess.Popen(peer(name, port := claimable({name: 0})[name]), stderr=subprocess.DEVNULL) as server:
        time.sleep(3)
        yield port
        server.kill()


def connection(port, token):
    kept = http.client.HTTPConnection("127.0.0.1", port)

    def ask(path, body=None):
        kept.request(
            "POST" if body else "GET",
            path,
            body,
            {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
        )
        data = (reply := kept.getresponse()).read()
        assert reply.status == 200, data
        return data

    return ask


def admit(web, numbers):
    from forkpoint.services import Client
    from stream import entering
    from support.feeds import ago

    with Client() as client:
        for stay in (f"p{number}" for number in numbers):
            web("/fhir", json.dumps(messages.encounter(ago(180), patient=stay)).encode())
            client.publish(entering(stay)[1:])


def monitor_message(number):
    now = f"{datetime.now(UTC):%Y%m%d%H%M%S.%f}"[:-2] + "+0000"
    return messages.oru(
        *(messages.obx(value, now, f"{code}^^LN", unit) for code, (value, unit) in VITALS.items()), patient=f"p{number}"
    )


def send_hl7(port, senders, ahead, count, store=None):
    from stream import drained

    frames = [b"\x0b%b\x1c\r" % monitor_message(number % STAYS) for number in range(count)]

    def send(own):
        with closing(socket.create_connection(("127.0.0.1", port))) as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for first in range(0, len(own), ahead):
                link.sendall(b"".join(part := own[first : first + ahead]))
                replies = b""
                while replies.count(b"\x1c\r") < len(part):
                    replies += link.recv(1 << 16)
                assert replies.count(b"MSA|AA") == len(part)

    with ThreadPoolExecutor(senders) as pool:
        return seconds(
            lambda: list(pool.map(send, [frames[n::senders] for n in range(senders)])) and store and drained(store)
        )


def send_fhir(web, size, count, store=None):
    from stream import drained

    def resource(number):
        code, (value, unit) = list(VITALS.items())[number % 4]
        return messages.observation(value, datetime.now(UTC), code, unit, f"p{number // 4 % STAYS}")

    parts = ([resource(number) for number in range(first, first + size)] for first in range(0, count, size))
    bodies = [json.dumps(messages.bundle_of(*part) if size > 1 else part[0]).encode() for part in parts]
    return seconds(lambda: [web("/fhir", body) for body in bodies] and store and drained(store))


def time_outputs(web, store, stays):
    from stream import drained

    drained(store)
    call, ward = json.dumps({"hook": "patient-view", "context": {"patientId": "p3"}}).encode(), f"{stays} patients"
    assert json.loads(web("/cds-services/forkpoint", call))["cards"]
    # The pause outlasts what the gateway remembers, so each is made afresh.
    for work, request in {
        "A CDS Hooks card": ("/cds-services/forkpoint", call),
        "`/api/ward`": ("/api/ward",),
        "`/api/stays/ID`": ("/api/stays/p3",),
    }.items():
        result(work, ward, sorted(time.sleep(0.6) or seconds(lambda it=request: web(*it)) for _ in range(11))[5])
