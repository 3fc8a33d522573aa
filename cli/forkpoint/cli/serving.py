"""Commands that run the stack, or one part of it."""

import importlib
import sys
import threading
import time
from contextlib import suppress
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
MODEL_HELP = "NAME or NAME@alias, which follows promotions, or NAME/3."


def up(
    model: Annotated[str, typer.Option(metavar="NAME", help=MODEL_HELP)],
    regime: Regime = None,
    redis_port: Port = DEFAULT.redis,
    features_port: Port = DEFAULT.features,
    regions_port: Port = DEFAULT.regions,
    policy_port: Port = DEFAULT.policy,
    alerts_port: Port = DEFAULT.alerts,
    config: Site = None,
) -> None:
    """Run the whole stack until Ctrl-C.

    That is Redis, the three services and the alert worker. Port 0 takes any free port.
    """
    from forkpoint.services.stack.local import reserved, running_stack

    registry = registry_for(config)
    if (version := registry.alerting_version(model)) != (named := registry.resolve(model)):
        progress(f"{named} is damaged or cannot raise alerts, so {version} serves in its place")
    beside = f" and {registry.alerting_version(regime, 'relive')}" if regime else ""
    ports = Ports(redis_port, features_port, regions_port, policy_port, alerts_port)
    with (
        suppress(KeyboardInterrupt),
        reserved(registry.settings),
        running_stack(registry.settings, PROGRAM, model, ports, progress, regime) as (stack, supervisor),
    ):
        say(f"Forkpoint is up, serving {version}{beside}. Press Ctrl-C to stop.")
        supervise(registry.settings, stack, supervisor)


def supervise(settings: "Settings", stack: "Stack", supervisor: "Supervisor") -> NoReturn:
    """Say where everything is, and keep it running."""
    from forkpoint.services.alerts.keys import public

    token = "FORKPOINT_TOKEN" if settings.token else settings.home / "token"
    rows = [[name, f"{settings.host}:{port}"] for name, port in stack.ports._asdict().items() if name != "redis"]
    say_table(["redis", public(stack.redis_url)], [*rows, ["token", token], ["logs", settings.home / "logs"]])
    while True:
        supervisor.check()
        time.sleep(0.1)


def serve_features(port: Port = DEFAULT.features) -> None:
    """Run the feature service."""
    _serve("features", port)


def serve_regions(port: Port = DEFAULT.regions) -> None:
    """Run the region service."""
    _serve("regions", port)


def serve_policy(port: Port = DEFAULT.policy) -> None:
    """Run the policy service."""
    _serve("policy", port)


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
    config: Site = None,
) -> None:
    """Run an alert worker. Several share the work."""
    from forkpoint.services.alerts.service import serve
    from forkpoint.services.stack.local import find_redis

    if bool(model) == replays_only or (regime and replays_only):
        raise ForkpointError("give either --model, with any --regime, or --replays-only")
    (registry, stop), ports = _started("alerts", config), Ports(0, features_port, regions_port, policy_port, port)
    serve(registry, model or "", regime or "", find_redis(registry.settings), ports, stop)


def _serve(name: str, port: int) -> None:
    registry, stop = _started(name, None)
    importlib.import_module(f"forkpoint.services.{name}.service").serve(registry, port, stop)


def _started(name: str, config: Path | None) -> tuple["Registry", threading.Event]:
    from forkpoint.services.lifetime import stop_on_signals
    from forkpoint.services.logs import log_to_stderr

    log_to_stderr(name, (registry := registry_for(config)).settings.log_level)
    return registry, stop_on_signals()
