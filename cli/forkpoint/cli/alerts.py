"""Commands that replay a cohort and show alerts."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.cli.options import AsJson, CohortFolder, Regime, Stays
from forkpoint.cli.output import progress, say, say_alert, say_json

if TYPE_CHECKING:
    from forkpoint.alerting.replay import Replay
    from forkpoint.registry.bundle import Bundle
    from forkpoint.services.alerts.alert_stream import AlertJson


def replay(
    cohort: CohortFolder,
    offline: Annotated[
        bool, typer.Option("--offline", help="In this process, with no stack, storing nothing.")
    ] = False,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="By default the stack's, or the newest champion.")
    ] = None,
    regime: Regime = None,
    stays: Stays = None,
    speed: Annotated[
        float | None, typer.Option(min=0.001, metavar="HOURS", help="Hours to play each second. By default, no limit.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Play a cohort's events in order, and show the alerts."""
    from forkpoint.alerting.replay import Replay
    from forkpoint.cohort.cohort import Cohort
    from forkpoint.registry.models import Registry
    from forkpoint.services.stack.local import find_redis, find_stack

    if offline and speed:
        raise ForkpointError("--speed paces a live replay; leave it out with --offline")
    loaded, registry = Cohort.load(cohort), Registry()
    url = None if offline else find_redis(registry.settings)
    if model:
        named = [registry.resolve(model)]
    elif (stack := find_stack(registry.settings)) and stack.model:
        named = [registry.alerting_version(stack.model)]
        named += [registry.alerting_version(stack.regime, "relive")] if stack.regime and not regime else []
    else:
        named = [] if regime else [registry.latest_champion()]
    bundles = {
        str(version): registry.load(version) for version in named + [registry.resolve(it) for it in [regime] if it]
    }
    pinned, spec = {"regions": ("", ""), "relive": ("", "")}, None
    for version, bundle in bundles.items():
        method = "relive" if regime and version == list(bundles)[-1] else bundle.manifest.method
        if pinned[method][0]:
            raise ForkpointError(f"{pinned[method][0]} and {version} are both regimes; --model takes a region model")
        pinned[method], spec = (version, bundle.require_alerting(version, method).hash), bundle.spec
    log = Replay(loaded.select(loaded.stays[:stays]), *pinned["regions"], spec, pinned["relive"])
    report(log, live_alerts(log, url, speed) if url else offline_alerts(log, bundles), as_json)


def alerts(
    follow: Annotated[bool, typer.Option("--follow", help="Go on waiting for more. With --json, one a line.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the alert stream. Reading consumes nothing."""
    from forkpoint.registry.settings import Settings
    from forkpoint.services.client import Client
    from forkpoint.services.stack.local import stored_redis

    if follow:
        with suppress(KeyboardInterrupt), Client() as client:
            for _, alert in client.alerts(follow=True):
                say(json.dumps(alert)) if as_json else say_alert(alert)
        return None
    with stored_redis(Settings()) as url, Client(url) as client:
        found = [alert for _, alert in client.alerts()]
    if as_json:
        return say_json({"alerts": found})
    for alert in found:
        say_alert(alert)
    return say(f"{len(found):,} alerts")


def offline_alerts(log: "Replay", bundles: Mapping[str, "Bundle"]) -> Iterator["AlertJson"]:
    from forkpoint.alerting.served import LocalDecider
    from forkpoint.services.alerts.alert_stream import alert_dict

    served = {version: bundle.served() for version, bundle in bundles.items()}
    return map(alert_dict, log.offline(LocalDecider(served.__getitem__), progress))


def live_alerts(
    log: "Replay", url: str, speed: float | None, watch: Callable[[], None] = lambda: None
) -> Iterator["AlertJson"]:
    from forkpoint.alerting.replay import TICK
    from forkpoint.base.records import HOUR
    from forkpoint.services.alerts.keys import connect, explained
    from forkpoint.services.alerts.replaying import replay_live

    with closing(connect(url)) as client, explained(url):
        entries = log.entries(progress, one_per_tick=bool(speed))
        yield from replay_live(client, log.feed, entries, TICK / HOUR / speed if speed else 0, watch)


def report(log: "Replay", fired: Iterable["AlertJson"], as_json: bool) -> None:
    stays, versions = (
        f"{log.stays:,} {'simulated ' * log.feed.simulated}stays",
        filter(None, (log.model, log.regime[0])),
    )
    progress(f"Replaying {log.events:,} events of {stays} with {' and '.join(versions)}")
    if as_json:
        ordered = sorted(fired, key=lambda alert: (alert["time"], alert["stay_id"], alert["episode"], alert["kind"]))
        return say_json(
            {
                "model": log.model,
                "regime": log.regime[0],
                "feed": log.feed.name,
                "patient_days": log.patient_days,
                "alerts": ordered,
            }
        )
    count = 0
    for alert in fired:
        say_alert(alert)
        count += 1
    return say(f"{count:,} alerts in {log.patient_days:,.1f} patient-days")
