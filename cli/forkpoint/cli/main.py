"""The command tree, and how failures are shown."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.cli import (
    alerts,
    comparing,
    data,
    decisions,
    demo,
    feeds,
    history,
    models,
    promotion,
    relive_studies,
    replaying,
    serving,
    studies,
    training,
)
from forkpoint.cli.output import warn

USER_ERROR = 2


def _group(summary: str, **commands: Callable[..., None] | typer.Typer) -> typer.Typer:
    group = typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    for name, command in commands.items():
        if isinstance(command, typer.Typer):
            group.add_typer(command, name=name)
        else:
            group.command(name.replace("_", "-"))(command)
    return group


app = _group(
    "Learn ICU treatment policies from patient records, and alert when a patient enters a decision region.",
    demo=demo.demo,
    ingest=_group(
        "Make a cohort from a database download or a hospital's export.",
        **{kind: data.ingest_command(kind) for kind in data.SOURCES},
    ),
    simulate=_group(
        "Make a simulated cohort or decision table.",
        icu=data.simulate_icu,
        aft=data.simulate_command("aft"),
        cox=data.simulate_command("cox"),
    ),
    features=data.features,
    train=_group("Learn a model and register it.", regions=training.train_regions, relive=training.train_relive),
    predict=training.predict,
    evaluate=training.evaluate,
    study=_group(
        "Judge a method over many replicates.",
        regions_simulation=studies.regions_simulation,
        relive_simulation=relive_studies.relive_simulation,
        relive_splits=relive_studies.relive_splits,
    ),
    report=models.report,
    models=_group(
        "Inspect, review and promote registered models.",
        list=models.list_,
        show=models.show,
        diff=comparing.diff,
        review=promotion.review,
        promote=promotion.promote,
        rollback=promotion.rollback,
        history=history.history,
        shadow=comparing.shadow,
        mirror=promotion.mirror,
    ),
    up=serving.up,
    serve=_group(
        "Run one part of the stack.",
        features=serving.serve_features,
        regions=serving.serve_regions,
        policy=serving.serve_policy,
        alerts=serving.serve_alerts,
        gateway=serving.serve_gateway,
    ),
    check_feed=feeds.check_feed,
    replay=replaying.replay,
    alerts=alerts.alerts,
    answer=_group("Answer an alert.", acknowledge=alerts.acknowledge, snooze=alerts.snooze, override=alerts.override),
    decisions=decisions.decisions,
    dead=_group("Entries that had faults.", list=decisions.list_dead, requeue=decisions.requeue, drop=decisions.drop),
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("forkpoint"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def run(arguments: list[str]) -> int:
    """The exit status."""
    try:
        app(arguments, prog_name="forkpoint")
    except SystemExit as ended:
        return int(ended.code or 0)
    except (ForkpointError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        warn(f"{error.filename2 or error.filename}: {error.strerror}" if named else str(error))  # type: ignore[union-attr]
    return USER_ERROR


def main() -> None:
    # Commands import large libraries and make millions of short-lived tuples, and hardly any cycles.
    gc.set_threshold(500_000)
    # Being told to stop, or losing the terminal, cleans up as Ctrl-C does. `nohup` keeps its meaning.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 1

    @atexit.register
    def leave() -> None:
        """It runs after the libraries' own handlers, and saves the second or two of taking their objects apart."""
        sys.stdout.flush()
        os._exit(status)

    sys.exit(status := run(sys.argv[1:]))
