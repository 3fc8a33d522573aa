"""Commands that run the stack, or one part of it."""

import importlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.cli.options import Port, Regime, Site
from forkpoint.cli.output import progress, say, say_table
from forkpoint.cli.site import registry_for
from forkpoint.services.ports import Ports

if TYPE_CHECKING:
    from forkpoint.registry.models import Registry
    from forkpoint.registry.settings import Settings
    from forkpoint.services.stack.local import Stack
    from forkpoint.services.stack.supervisor import Supervisor

PROGRAM = (sys.executable, "-P", "-m", "forkpoint.cli")
DEFAULT = Ports()
Simulated = Annotated[bool, typer.Option("--simulated", help="What the gateway is sent is of simulated patients.")]
MODEL_HELP = "NAME or NAME@alias, which follows promotions, or NAME/3."


def up(
    model: Annotated[str, typer.Option(metavar="NAME", help=MODEL_HELP)],
    regime: Regime = None,
    redis_port: Port = DEFAULT.redis,
    features_port: Port = DEFAULT.features,
    regions_port: Port = DEFAULT.regions,
    policy_port: Port = DEFAULT.policy,
    alerts_port: Port = DEFAULT.alerts,
    gateway_port: Port = DEFAULT.gateway,
    mllp_port: Port = DEFAULT.mllp,
    metrics_port: Annotated[int, typer.Option(min=0, max=65532, help="The first of four.")] = DEFAULT.metrics,
    simulated: Simulated = False,
    config: Site = None,
) -> None:
    """Run the whole stack until Ctrl-C.

    That is Redis, the three services, the alert worker and the gateway. Port 0 takes any free port.
    """
    from forkpoint.services.stack.local import reserved, running_stack

    registry = registry_for(config)
    if (version := registry.alerting_version(model)) != (named := registry.resolve(model)):
        progress(f"{named} is damaged or cannot raise alerts, so {version} serves in its place")
    beside = f" and {registry.alerting_version(regime, 'relive')}" if regime else ""
    ports = Ports(
        redis_port, features_port, regions_port, policy_port, alerts_port, gateway_port, mllp_port, metrics_port
    )
    with (
        suppress(KeyboardInterrupt),
        reserved(registry.settings),
        running_stack(registry.settings, PROGRAM, model, ports, progress, regime, simulated=simulated) as (
            stack,
            supervisor,
        ),
    ):
        say(f"Forkpoint is up, serving {version}{beside}. Press Ctrl-C to stop.")
        supervise(registry.settings, stack, supervisor)


def supervise(
    settings: "Settings", stack: "Stack", supervisor: "Supervisor", meanwhile: Callable[[], None] = lambda: None
) -> NoReturn:
    """Say where everything is, and keep it running."""
    from forkpoint.services.alerts.keys import public

    token = "FORKPOINT_TOKEN" if settings.token else settings.home / "token"
    absent = ("redis", "metrics", *(() if stack.model else ("gateway", "mllp")))
    rows = [[name, f"{settings.host}:{port}"] for name, port in stack.ports._asdict().items() if name not in absent]
    rows.append(["metrics", ", ".join(f"{name} {port}" for name, port in stack.metrics.items())])
    rows += [["ward page", page_address(settings, stack)]] * bool(stack.model)
    say_table(["redis", public(stack.redis_url)], [*rows, ["token", token], ["logs", settings.home / "logs"]])
    while True:
        supervisor.check()
        meanwhile()
        time.sleep(0.1)


def page_address(settings: "Settings", stack: "Stack") -> str:
    from forkpoint.services.security import Security

    return f"http{'s' * bool(settings.tls_cert)}://{Security(settings).address(stack.ports.gateway)}/"


def serve_features(port: Port = DEFAULT.features, metrics_port: Port = 0) -> None:
    """Run the feature service."""
    _serve("features", port, metrics_port)


def serve_regions(port: Port = DEFAULT.regions, metrics_port: Port = 0) -> None:
    """Run the region service."""
    _serve("regions", port, metrics_port)


def serve_policy(port: Port = DEFAULT.policy, metrics_port: Port = 0) -> None:
    """Run the policy service."""
    _serve("policy", port, metrics_port)


def serve_alerts(
    model: Annotated[str | None, typer.Option(metavar="NAME", help=MODEL_HELP)] = None,
    regime: Regime = None,
    replays_only: Annotated[bool, typer.Option("--replays-only", help="Leave live events to other workers.")] = False,
    features_port: Port = DEFAULT.features,
    regions_port: Port = DEFAULT.regions,
    policy_port: Port = DEFAULT.policy,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="For the gRPC alert stream. By default, any free one.")
    ] = 0,
    metrics_port: Port = 0,
    config: Site = None,
) -> None:
    """Run an alert worker. Several share the work."""
    from forkpoint.services.alerts.service import serve
    from forkpoint.services.stack.local import find_redis

    if bool(model) == replays_only or (regime and replays_only):
        raise ForkpointError("give either --model, with any --regime, or --replays-only")
    with _running("alerts", config, metrics_port) as (registry, stop):
        ports = Ports(0, features_port, regions_port, policy_port, port)
        serve(registry, model or "", regime or "", find_redis(registry.settings), ports, stop)


def serve_gateway(
    port: Port = DEFAULT.gateway,
    mllp_port: Port = DEFAULT.mllp,
    simulated: Simulated = False,
    features_port: Port = DEFAULT.features,
    regions_port: Port = DEFAULT.regions,
    policy_port: Port = DEFAULT.policy,
    config: Site = None,
) -> None:
    """Run the gateway: HL7 and FHIR in, and CDS Hooks, webhooks, the API and the ward page out."""
    from forkpoint.services.gateway.service import serve
    from forkpoint.services.stack.local import find_redis

    with _running("gateway", config, None) as (registry, stop):
        ports = Ports(0, features_port, regions_port, policy_port, 0, port, mllp_port)
        serve(registry, find_redis(registry.settings), ports, stop, simulated=simulated)


def _serve(name: str, port: int, metrics_port: int) -> None:
    with _running(name, None, metrics_port) as (registry, stop):
        importlib.import_module(f"forkpoint.services.{name}.service").serve(registry, port, stop)


@contextmanager
def _running(name: str, config: Path | None, metrics_port: int | None) -> Iterator[tuple["Registry", threading.Event]]:
    from forkpoint.services.lifetime import stop_on_signals
    from forkpoint.services.logs import log_to_stderr
    from forkpoint.services.metrics import exposing
    from forkpoint.services.security import Security

    log_to_stderr(name, (registry := registry_for(config)).settings.log_level)
    with nullcontext() if metrics_port is None else exposing(metrics_port, Security(registry.settings)):
        yield registry, stop_on_signals()
