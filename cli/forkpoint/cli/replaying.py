"""The command that replays a cohort."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.cli.options import AsJson, CohortFolder, Regime, Site, Stays
from forkpoint.cli.output import progress, say, say_alert, say_counts, say_json
from forkpoint.cli.site import registry_for

if TYPE_CHECKING:
    from forkpoint.alerting.replay import Replay
    from forkpoint.registry.bundle import Bundle
    from forkpoint.registry.history import History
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
    dwell_minutes: Annotated[float | None, typer.Option(metavar="N", help="In place of the site's setting.")] = None,
    refractory_hours: Annotated[float | None, typer.Option(metavar="N", help="In place of the site's setting.")] = None,
    grid_only: Annotated[
        bool | None, typer.Option("--grid-only/--every-message", help="In place of the site's setting.")
    ] = None,
    config: Site = None,
    as_json: AsJson = False,
) -> None:
    """Play a cohort's events in order, and show the alerts."""
    from forkpoint.alerting.entry_rule import AlertRules
    from forkpoint.alerting.replay import Replay
    from forkpoint.base.toml_files import validated
    from forkpoint.cohort.cohort import Cohort
    from forkpoint.services.stack.local import find_redis, find_stack

    if offline and speed:
        raise ForkpointError("--speed paces a live replay; leave it out with --offline")
    loaded, registry = Cohort.load(cohort), registry_for(config)
    given = {"dwell_minutes": dwell_minutes, "refractory_hours": refractory_hours, "grid_only": grid_only}
    # A replay's alerts are no patient's, so silent mode does not hide them.
    settings = registry.settings.site("alerts", AlertRules).model_dump(exclude={"silent"})
    rules = validated(AlertRules, settings | {key: it for key, it in given.items() if it is not None}, "the options")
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
    history = registry.ledger.history()
    revisions = tuple(history.standing(bundle.hash).revision for bundle in bundles.values())
    log = Replay(loaded.select(loaded.stays[:stays]), *pinned["regions"], spec, pinned["relive"], rules, revisions)
    report(log, live_alerts(log, url, speed) if url else offline_alerts(log, bundles, history), as_json)


def offline_alerts(log: "Replay", bundles: Mapping[str, "Bundle"], history: "History") -> Iterator["AlertJson"]:
    from forkpoint.alerting.served import LocalDecider
    from forkpoint.services.alerts.alert_stream import alert_dict

    served = {version: bundle.served(history.standing(bundle.hash)) for version, bundle in bundles.items()}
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
    found = []
    for alert in fired:
        found.append(alert)
        if not as_json:
            say_alert(alert)
    raised = sum(alert["kind"] in ("entered", "advice", "no_advice") for alert in found)
    if as_json:
        about = {"model": log.model, "regime": log.regime[0], "feed": log.feed.name, "patient_days": log.patient_days}
        counts = {"alerts_per_100_patient_days": log.rate(raised), "suppressed": dict(log.suppressed)}
        found.sort(
            key=lambda alert: (datetime.fromisoformat(alert["time"]), alert["stay_id"], alert["episode"], alert["kind"])
        )
        return say_json(about | counts | {"alerts": found})
    say(f"{raised:,} alerts in {log.patient_days:,.1f} patient-days, or {log.rate(raised):,.0f} per 100 patient-days")
    return say_counts("Suppressed", "entries", log.suppressed)
