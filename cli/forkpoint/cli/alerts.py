"""Commands that show alerts and answer them."""

import json
from contextlib import suppress
from typing import Annotated, Literal

import typer

from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.cli.options import AsJson
from forkpoint.cli.output import say, say_alert, say_json

AlertId = Annotated[str, typer.Argument(metavar="ID", help="The alert's id, or enough of its start.")]
By = Annotated[str, typer.Option("--by", metavar="NAME", help="Who answers.")]


def alerts(
    follow: Annotated[bool, typer.Option("--follow", help="Go on waiting for more. With --json, one a line.")] = False,
    stream: Annotated[
        Literal["alerts", "suppressed", "shadow"],
        typer.Option(help="Or those that were held back, or the challenger's."),
    ] = "alerts",
    after: Annotated[
        str, typer.Option(metavar="CURSOR", help="Resume after this one, or with $ show only new ones.")
    ] = "0-0",
    as_json: AsJson = False,
) -> None:
    """Show the alert stream. Reading consumes nothing."""
    from forkpoint.registry.settings import from_environment
    from forkpoint.services import Client
    from forkpoint.services.stack.local import stored_redis

    if follow:
        with suppress(KeyboardInterrupt), Client() as client:
            for cursor, alert in client.subscribe(after, f"forkpoint:{stream}"):
                say(json.dumps(alert | {"cursor": cursor})) if as_json else say_alert(alert)
        return None
    with stored_redis(from_environment()) as url, Client(url) as client:
        found = dict(client.alerts(after, f"forkpoint:{stream}"))
    if as_json:
        return say_json({"alerts": list(found.values()), "cursor": next(reversed(found), after)})
    for alert in found.values():
        say_alert(alert)
    return say(f"{len(found):,} entries")


def acknowledge(alert: AlertId, by: By) -> None:
    """Record that someone has seen it."""
    _answer("acknowledge", alert, by)


def snooze(alert: AlertId, by: By, minutes: Annotated[float, typer.Option(metavar="N")] = 60) -> None:
    """Hold back the stay's next alerts, unless their regions have a higher death rate."""
    _answer("snooze", alert, by, minutes)


def override(alert: AlertId, by: By, reason: Annotated[str, typer.Option(metavar="TEXT")]) -> None:
    """Record that someone chose otherwise, and why."""
    _answer("override", alert, by, reason)


def _answer(how: str, start: str, *details: object) -> None:
    from forkpoint.services import Client

    with Client() as client:
        found = {alert["id"]: alert for _, alert in client.alerts() if alert["id"].startswith(start)}
        if len(found) != 1:
            raise (ForkpointError if found else NotFoundError)(
                f"{len(found) or 'no'} alerts have an id that begins {start[:40]!r}"
            )
        getattr(client, how)(*found.values(), *details)
    say("Recorded")
