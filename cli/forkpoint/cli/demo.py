"""The whole path in one command."""

from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forkpoint.cli.options import Stays
from forkpoint.cli.output import progress, say
from forkpoint.cli.replaying import live_alerts, offline_alerts, report
from forkpoint.cli.serving import PROGRAM, page_address, supervise
from forkpoint.services.ports import Ports

if TYPE_CHECKING:
    from forkpoint.registry.settings import Settings
    from forkpoint.services.stack.local import Stack
    from forkpoint.services.stack.supervisor import Supervisor

NAME = "demo"
BEDS = 16
TRAINING_PATIENTS = 16_000
REPLAYED_PATIENTS = 12
HOURS_PER_SECOND = 8
ANY_PORTS = Ports(*[0] * len(Ports._fields))


def demo(
    data: Annotated[Path | None, typer.Option(metavar="COHORT", help="In place of simulated patients.")] = None,
    once: Annotated[bool, typer.Option("--once", help="Stop the stack after the replay.")] = False,
    stays: Stays = None,
) -> None:
    """Train, register, serve, replay, and keep a simulated ward running."""
    from forkpoint.alerting.replay import Replay
    from forkpoint.cli.model_view import say_model
    from forkpoint.cohort.cohort import Cohort
    from forkpoint.cohort.simulator.runs import simulate_icu
    from forkpoint.features.study import decision_table
    from forkpoint.pipelines.training import train_regions
    from forkpoint.registry.models import Registry
    from forkpoint.registry.promotion import RefusedError, promote
    from forkpoint.services.stack.local import require_free, reserved, running_stack
    from forkpoint.services.stack.own_redis import HOW_TO_GET, find_server

    registry = Registry()
    settings = registry.settings
    require_free(settings)
    if data:
        cohort = Cohort.load(data)
        ward = cohort.select(cohort.stays[:stays])
    else:
        progress(f"Simulating {TRAINING_PATIENTS:,} patients to learn from, and a ward of others")
        cohort, ward = simulate_icu(TRAINING_PATIENTS, seed=1), simulate_icu(stays or REPLAYED_PATIENTS, seed=2)
    progress("Computing features")
    version, bundle = train_regions(decision_table(cohort), NAME, registry=registry, use_ray=True, progress=progress)
    try:
        promote(registry, version)
    except RefusedError as refusal:
        # Advice from simulated patients reaches no real one. Advice from records could, so it needs the gates.
        simulated, failed = cohort.about.simulated, ", ".join(it.gate for it in refusal.checks if not it.passed)
        progress(f"It fails the gates {failed}, so it is promoted by override{', without advice' * (not simulated)}")
        promote(registry, version, override="a demonstration", with_advice=simulated)
    standing, history = registry.standing(version), registry.ledger.history()
    say_model(version, bundle, ["champion"], standing)
    say()
    log = Replay(ward, str(version), bundle.hash, bundle.model.spec, revisions=(standing.revision,))

    if not settings.redis_url and not find_server():
        report(log, offline_alerts(log, {str(version): bundle}, history), as_json=False)
        say(f"That replay was offline, because the live stack needs a redis-server. {HOW_TO_GET}")
        return
    # A stack with no model takes only replays, so the demo cannot touch a real feed that shares its Redis.
    model = None if once or settings.redis_url or _holds_real_patients(settings) else NAME
    with (
        reserved(settings),
        running_stack(settings, PROGRAM, model, ANY_PORTS, progress, simulated=True) as (stack, supervisor),
    ):
        speed = None if data else HOURS_PER_SECOND
        report(log, live_alerts(log, stack.redis_url, speed, supervisor.check), as_json=False)
        say("They are in the Redis stream forkpoint:alerts; `forkpoint alerts` shows them again.")
        with suppress(KeyboardInterrupt):
            if model:
                _run_ward(settings, stack, supervisor)
            elif not once:
                say("The stack is still up, with no ward, since its Redis may have real patients. Ctrl-C stops it.")
                supervise(settings, stack, supervisor)


def _holds_real_patients(settings: "Settings") -> bool:
    from forkpoint.services.alerts.keys import connect
    from forkpoint.services.stack.local import stored_redis
    from forkpoint.services.stack.simulated_ward import holds_real_patients

    with stored_redis(settings) as url, closing(connect(url)) as client:
        return holds_real_patients(client)


def _run_ward(settings: "Settings", stack: "Stack", supervisor: "Supervisor") -> None:
    from redis import RedisError

    from forkpoint.cohort.simulator.runs import simulate_icu
    from forkpoint.services.alerts.keys import connect
    from forkpoint.services.stack.simulated_ward import SimulatedWard, clear_ward

    with closing(connect(stack.redis_url)) as client:
        clear_ward(client)
        ward = SimulatedWard(client, simulate_icu(10 * BEDS, seed=3), BEDS)
        say(f"\nA simulated ward is running at {page_address(settings, stack)}#token={settings.secret()}")
        say("Press Ctrl-C to stop.")
        try:
            supervise(settings, stack, supervisor, ward.advance)
        finally:
            with suppress(RedisError):
                clear_ward(client)
