"""Arguments and options that several commands take."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import typer

from forkpoint.base.errors import ForkpointError

AsJson: TypeAlias = Annotated[bool, typer.Option("--json", help="Report as JSON.")]
Seed: TypeAlias = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="S", help="The random seed.")]
Model: TypeAlias = Annotated[str, typer.Argument(metavar="MODEL", help="NAME/3, NAME@alias, or NAME for its champion.")]
Data: TypeAlias = Annotated[Path, typer.Argument(metavar="DATA", help="A cohort folder or a decision table.")]
CohortFolder: TypeAlias = Annotated[Path, typer.Argument(metavar="COHORT", help="A cohort folder.")]
NewCohort: TypeAlias = Annotated[Path, typer.Option(metavar="COHORT", help="The folder to make.")]
OutFile: TypeAlias = Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .csv.gz or .parquet file to write.")]
Config: TypeAlias = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Settings; see docs/config.md.")]
LargeOnRay: TypeAlias = Annotated[
    bool | None,
    typer.Option("--ray/--no-ray", help="By default, Ray is used from 5,000 patients, or with RAY_ADDRESS."),
]
OnRay: TypeAlias = Annotated[
    bool, typer.Option("--ray/--no-ray", help="Run parallel work on Ray. The numbers are the same without.")
]
Effects: TypeAlias = Annotated[bool, typer.Option(help="Without them, treatments are given but change nothing.")]
StudyName: TypeAlias = Literal["hypotension", "sepsis"]
Port: TypeAlias = Annotated[int, typer.Option(min=0, max=65535, metavar="PORT", help="0 takes any free one.")]
Stays: TypeAlias = Annotated[int | None, typer.Option(min=1, metavar="N", help="Replay only the first N stays.")]
Regime: TypeAlias = Annotated[str | None, typer.Option(metavar="NAME", help="A regime to serve beside the model.")]
NewName: TypeAlias = Annotated[str, typer.Option("--name", metavar="NAME", help="The model to add a version to.")]
RelivePreset: TypeAlias = Annotated[
    Literal["paper"] | None, typer.Option(help="The method as published, which is biased if later treatments matter.")
]
StudyFolder: TypeAlias = Annotated[
    Path, typer.Option(metavar="FOLDER", help="Keeps each replicate. The same command resumes, or adds more.")
]
Site: TypeAlias = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE.toml", help="The site's settings, in place of site.toml in the home."),
]


def moment(text: str) -> datetime:
    """A time with no zone is this machine's."""
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise ForkpointError(f"{text[:40]!r} is not a time; write it as 2030-01-31T03:12, with Z for UTC") from None
