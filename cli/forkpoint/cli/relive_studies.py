"""Commands that run ReLiVE-Q's testing and validation procedures."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, cast

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.cli.options import AsJson, Config, Data, OnRay, RelivePreset, Seed, StudyFolder
from forkpoint.cli.output import progress, say, say_json, say_table

if TYPE_CHECKING:
    from forkpoint.relive.config import Summary

SummaryName = StrEnum("SummaryName", "baseline average last context history")
Summaries: TypeAlias = Annotated[
    list[SummaryName] | None,
    typer.Option("--summary", help="May be repeated. By default history, or with --preset paper the other four."),
]
Count: TypeAlias = Annotated[int, typer.Option("--replicates", "--splits", min=1, max=10_000, metavar="N")]
FIXED_BY_SIMULATION = ("features", "baseline", "decision_times", "horizon", "standard")


def relive_simulation(
    out: StudyFolder = Path("relive-simulation"),
    model: Annotated[Literal["aft", "cox", "both"], typer.Option(help="The simulation.")] = "both",
    replicates: Count = 500,
    patients: Annotated[int, typer.Option(min=500, metavar="N", help="In the one data set that is split.")] = 10_000,
    summaries: Summaries = None,
    preset: RelivePreset = None,
    config: Config = None,
    seed: Seed = 0,
    ray: OnRay = True,
    as_json: AsJson = False,
) -> None:
    """Test and validate ReLiVE-Q on the paper's simulations."""
    from forkpoint.cli.config import ConfigFile
    from forkpoint.pipelines.ray_cluster import chosen_mapper
    from forkpoint.pipelines.relive_studies import Study
    from forkpoint.relive import simulation

    settings = ConfigFile(config, preset, "relive").relive
    if given := [key for key in FIXED_BY_SIMULATION if getattr(settings, key) is not None]:
        raise ForkpointError(f"{config} sets {given[0]}, which the simulations fix")
    settings = settings.model_copy(update={"horizon": simulation.HORIZON, "decision_times": simulation.DECISION_TIMES})
    study = Study(settings, _plain(summaries), replicates, seed)
    models: list[simulation.Model] = ["aft", "cox"] if model == "both" else [model]
    with chosen_mapper(ray) as mapper:
        parts = {
            f"simulated-{name}": study.on_simulation(name, patients, out / name, mapper, progress) for name in models
        }
    _finish("relive-simulation", study.design, parts, out, as_json)


def relive_splits(
    data: Data,
    out: StudyFolder = Path("relive-splits"),
    splits: Count = 100,
    summaries: Summaries = None,
    preset: RelivePreset = None,
    config: Config = None,
    seed: Seed = 0,
    ray: OnRay = True,
    as_json: AsJson = False,
) -> None:
    """Learn a regime on half of the patients and value it on the rest, many times."""
    from forkpoint.cli.config import ConfigFile
    from forkpoint.pipelines.ray_cluster import chosen_mapper
    from forkpoint.pipelines.relive_studies import Study

    settings = ConfigFile(config, preset, "relive")
    table, study = settings.table(data, "sepsis"), Study(settings.relive, _plain(summaries), splits, seed)
    with chosen_mapper(ray) as mapper:
        part = study.on_table(table, out, mapper, progress)
    _finish("relive-splits", study.design, {"simulated" if table.origin == "simulated" else "data": part}, out, as_json)


def _plain(summaries: list[SummaryName] | None) -> list["Summary"]:
    return [cast("Summary", str(name)) for name in summaries or ()]


def _finish(study: str, design: dict[str, Any], parts: dict[str, Any], out: Path, as_json: bool) -> None:
    from forkpoint.pipelines.relive_report import report
    from forkpoint.registry.models import Registry

    progress("Drawing the figures, and logging the run")
    summary = report(study, design, parts, out, Registry())
    if as_json:
        return say_json(summary)
    for name, part in parts.items():
        say(f"{name}: medians and quartiles over {part['replicates']} half splits of {part['patients']:,} patients")
        rows = [
            [kind, procedure, *map(_in_words, found[procedure].values())]
            for procedure in ("testing", "validation")
            for kind, found in part["summaries"].items()
            if procedure in found
        ]
        say_table(["Summary", "procedure", *next(iter(part["summaries"].values()))["testing"]], rows)
    say("The splits share patients, so their spread is no confidence interval.")
    return say(f"The figures are in {out}, and in the MLflow run {summary['run_id']}")


def _in_words(spread: dict[str, Any]) -> str:
    return (
        "{median:.2f} ({low_quartile:.2f} to {high_quartile:.2f})".format(**spread)
        if spread["values"]
        else "an arm is empty"
    )
