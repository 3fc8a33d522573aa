"""The local stack: Redis, the three services, the alert worker and the gateway. Each home runs at most one."""

import json
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from filelock import FileLock, Timeout

from forkpoint.alerting.entry_rule import AlertRules
from forkpoint.base.errors import ForkpointError
from forkpoint.base.files import write_private
from forkpoint.base.progress import Progress, silent
from forkpoint.registry.settings import Settings
from forkpoint.services.alerts.keys import REPLAY, connect, explained, workers_key
from forkpoint.services.ports import Ports, claimable
from forkpoint.services.rpc.channels import is_serving
from forkpoint.services.security import Security
from forkpoint.services.stack.own_redis import redis_child
from forkpoint.services.stack.supervisor import Child, Supervisor

SERVICES = ("features", "regions", "policy")
RECORD = "stack.json"
LOCK_SECONDS = 3
"""Another command may hold the lock for a moment, to read stored alerts."""


@dataclass(frozen=True)
class Stack:
    redis_url: str
    ports: Ports
    model: str | None
    """What decides live events, as the user named it."""
    regime: str | None = None
    metrics: dict[str, int] = field(default_factory=dict)
    """Each process's port for them. The gateway's are on its own."""


@contextmanager
def reserved(settings: Settings) -> Iterator[None]:
    """Hold the right to run this home's stack."""
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(settings.folder() / "stack.lock", timeout=LOCK_SECONDS))
        except Timeout:
            raise ForkpointError(
                f"a stack is already running from {settings.home}; stop it, or set FORKPOINT_HOME to another folder"
            ) from None
        (settings.home / RECORD).unlink(missing_ok=True)
        held.callback((settings.home / RECORD).unlink, missing_ok=True)
        yield


def require_free(settings: Settings) -> None:
    """Fail now if the stack could not be started later."""
    with reserved(settings):
        if settings.redis_url:
            connect(settings.redis_url, settings).close()


@contextmanager
def running_stack(
    settings: Settings,
    command: Sequence[str],
    model: str | None,
    ports: Ports,
    progress: Progress,
    regime: str | None = None,
    *,
    simulated: bool = False,
) -> Iterator[tuple[Stack, Supervisor]]:
    """Run the stack, within `reserved`. `command` runs the `forkpoint` program. Call the supervisor's `check` often.

    With no `model` it takes only replays, and has no gateway. `simulated` says whose the gateway's patients are.
    """
    wanted = {name: port for name, port in ports._asdict().items() if name != "redis" or not settings.redis_url}
    security = Security(settings)
    first = wanted.pop("metrics")
    counted = {f"{name}'s metrics": first and first + place for place, name in enumerate((*SERVICES, "alerts"))}
    claimed = claimable(wanted | counted, security.host)
    metrics = {name.partition("'")[0]: claimed.pop(name) for name in counted}
    ports = ports._replace(**claimed)
    settings.site("alerts", AlertRules)
    with Supervisor(settings.folder("logs"), progress) as supervisor:
        environment = {"FORKPOINT_HOME": str(settings.home), "FORKPOINT_SITE": str(settings.site_file or "")}
        children = [
            Child(
                name,
                [*command, "serve", name, f"--port={port}", f"--metrics-port={metrics[name]}"],
                partial(is_serving, security.address(port), security),
                environment,
            )
            for name, port in ports._asdict().items()
            if name in SERVICES
        ]
        if url := settings.redis_url:
            with closing(connect(url, settings)) as client, explained(url):
                if not client.info("persistence").get("aof_enabled"):
                    progress(
                        "Warning: that Redis has no append-only file, so it would lose events and alerts in a crash"
                    )
        else:
            server, url = redis_child(settings, ports.redis)
            children.insert(0, server)
        names = [*(child.name for child in children), *["the gateway"] * bool(model)]
        progress(f"Starting {', '.join(names)} and the alert worker")
        supervisor.start(*children)
        with closing(connect(url, settings)) as client, explained(url):
            workers = partial(client.zrange, workers_key(REPLAY), 0, -1)
            others = set(workers())
            services = [f"--{name}-port={getattr(ports, name)}" for name in SERVICES]
            options = [*services, f"--port={ports.alerts}", f"--metrics-port={metrics['alerts']}"]
            options.append(f"--model={model}" if model else "--replays-only")
            options += [f"--regime={regime}"] * bool(regime)
            environment = {**environment, "FORKPOINT_REDIS_URL": url}
            worker = Child(
                "alerts", [*command, "serve", "alerts", *options], lambda: bool(set(workers()) - others), environment
            )
            options = [*services, f"--port={ports.gateway}", f"--mllp-port={ports.mllp}", *["--simulated"] * simulated]
            is_up = partial(_answers, security, ports.gateway)
            supervisor.start(
                worker, *[Child("gateway", [*command, "serve", "gateway", *options], is_up, environment)] * bool(model)
            )
        record = {"redis_url": url, "ports": ports._asdict(), "model": model, "regime": regime, "metrics": metrics}
        write_private(settings.home / RECORD, json.dumps(record, indent=2))
        yield Stack(url, ports, model, regime, metrics), supervisor


def _answers(security: Security, port: int) -> bool:
    """Any reply will do, even one that refuses a request without TLS."""
    host = security.address(port).rpartition(":")[0].strip("[]")
    with suppress(OSError), socket.create_connection((host, port), timeout=1) as connection:
        connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        connection.recv(1)
        return True
    return False


def find_stack(settings: Settings) -> Stack | None:
    """The stack that is running from this home. A record that a killed one left behind does not count."""
    try:
        record = json.loads((settings.home / RECORD).read_bytes())
        with FileLock(settings.home / "stack.lock", blocking=False):
            return None
    except FileNotFoundError:
        return None
    except Timeout:
        return Stack(
            record["redis_url"], Ports(**record["ports"]), record["model"], record["regime"], record["metrics"]
        )


def find_redis(settings: Settings) -> str:
    if settings.redis_url:
        return settings.redis_url
    if stack := find_stack(settings):
        return stack.redis_url
    raise ForkpointError("no stack is running; start one with `forkpoint up`, or set FORKPOINT_REDIS_URL")


@contextmanager
def stored_redis(settings: Settings) -> Iterator[str]:
    """The URL of the Redis in use. If the stack is down, its server runs alone for the while."""
    if settings.redis_url or find_stack(settings):
        yield find_redis(settings)
        return
    with reserved(settings), Supervisor(settings.folder("logs"), silent) as supervisor:
        server, url = redis_child(settings, claimable({"redis": 0})["redis"])
        supervisor.start(server)
        yield url
