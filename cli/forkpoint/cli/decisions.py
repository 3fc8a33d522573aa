"""Commands for what the worker left behind: the decision log, and dead letters."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.cli.options import AsJson, OutFile, moment
from forkpoint.cli.output import say, say_json, say_table

if TYPE_CHECKING:
    import redis

    from forkpoint.registry.settings import Settings

Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="As `forkpoint dead list` shows them.")]
All = Annotated[bool, typer.Option("--all", help="Every one.")]


def decisions(
    out: OutFile,
    stay: Annotated[str | None, typer.Option(metavar="ID", help="Only this stay's.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2030-01-31T03:00.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME")] = None,
) -> None:
    """Write the outcome of each evaluation, with the version that made it."""
    from forkpoint.features.table_files import check_suffix, write_frame
    from forkpoint.registry.settings import from_environment
    from forkpoint.services.alerts.log_queries import evaluations

    check_suffix(out)
    span = [moment(text) if text else None for text in (since, until)]
    with spooled(from_environment()) as (folder, _):
        write_frame(rows := evaluations(folder, stay, *span), out)
    say(f"Wrote {len(rows):,} evaluations to {out}")


def list_dead(as_json: AsJson = False) -> None:
    """Show each entry that had a fault, and the reason."""
    from forkpoint.services.alerts.dead_letters import letters

    with _redis() as client:
        found = [letter[:-1] for letter in letters(client)]
    if as_json:
        return say_json(
            {"dead_letters": [dict(zip(("id", "time", "stream", "reason"), it, strict=True)) for it in found]}
        )
    return say_table(["Id", "time", "stream", "reason"], found) if found else say("There are no dead letters.")


def requeue(ids: Ids = None, everything: All = False) -> None:
    """Process them again, once their cause is mended. Those that still have a fault come back."""
    from forkpoint.services.alerts import dead_letters

    with _redis() as client:
        for letter in (found := list(dead_letters.letters(client, _chosen(ids, everything)))):
            dead_letters.requeue(client, letter)
    say(f"Requeued {len(found):,}")


def drop(ids: Ids = None, everything: All = False) -> None:
    """Delete them for good."""
    from forkpoint.services.alerts.dead_letters import letters
    from forkpoint.services.alerts.keys import DEAD_LETTERS

    with _redis() as client:
        for letter in (found := list(letters(client, _chosen(ids, everything)))):
            client.xdel(DEAD_LETTERS, letter.id)
    say(f"Dropped {len(found):,}")


@contextmanager
def spooled(settings: "Settings") -> Iterator[tuple[Path, "redis.Redis"]]:
    """The decision log's folder, brought up to date."""
    from forkpoint.services.alerts.decision_log import log_folder, spool

    with _redis() as client:
        spool(client, folder := log_folder(settings))
        yield folder, client


@contextmanager
def _redis() -> Iterator["redis.Redis"]:
    from forkpoint.registry.settings import from_environment
    from forkpoint.services.alerts.keys import connect, explained
    from forkpoint.services.stack.local import stored_redis

    with stored_redis(from_environment()) as url, closing(connect(url)) as client, explained(url):
        yield client


def _chosen(ids: list[str] | None, everything: bool) -> list[str]:
    if bool(ids) == everything:
        raise ForkpointError("give either ids or --all")
    return ids or []
