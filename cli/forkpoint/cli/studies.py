"""The command that judges decision regions on simulated problems."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from forkpoint.cli.options import AsJson, Config, Effects, OnRay, Seed, StudyFolder
from forkpoint.cli.output import progress, say, say_json, say_table

ROWS = (
    ("true gain, points", "true_gain", "{:+.2f}", 100),
    ("its standard error", "true_gain_error", "{:.2f}", 100),
    ("share of the best policy's gain", "share_of_best", "{:.0%}", 1),
    ("estimated gain, points", "estimated_gain", "{:+.2f}", 100),
    ("share of decisions with advice", "advised_share", "{:.1%}", 1),
    ("most regions", "most_regions", "{}", 1),
    ("replicates with any advice", "with_advice", "{}", 1),
    ("that lost over 0.2 points", "harmful", "{}", 1),
    ("whose interval covered the true gain", "covered", "{}", 1),
    ("of those with advice", "covered_with_advice", "{}", 1),
    ("that claimed a gain", "claimed_a_gain", "{}", 1),
)


def regions_simulation(
    out: StudyFolder = Path("regions-simulation"),
    problem: Annotated[Literal["icu", "clinic"], typer.Option(help="The simulator.")] = "icu",
    replicates: Annotated[int, typer.Option(min=1, max=10_000, metavar="N")] = 20,
    patients: Annotated[int, typer.Option(metavar="N", help="In each replicate.")] = 4000,
    effects: Effects = True,
    paper: Annotated[bool, typer.Option(help="Run the method as published beside the default.")] = True,
    config: Config = None,
    seed: Seed = 0,
    ray: OnRay = True,
    as_json: AsJson = False,
) -> None:
    """Compare decision regions' true and estimated value over simulated replicates."""
    from forkpoint.base.toml_files import validated
    from forkpoint.cli.config import ConfigFile
    from forkpoint.pipelines.ray_cluster import chosen_mapper
    from forkpoint.pipelines.regions_simulation import Design, simulate_regions

    settings = {"problem": problem, "patients": patients, "effects": effects, "seed": seed}
    more = {"methods": ("default", "paper")[: 1 + paper], "config": ConfigFile(config, None, "regions").regions}
    design = validated(Design, settings | more, "the study")
    with chosen_mapper(ray) as mapper:
        summary = simulate_regions(design, replicates, out, mapper, progress)
    return say_json(summary) if as_json else _say_summary(summary)


def _say_summary(summary: dict[str, Any]) -> None:
    design, methods = summary["design"], summary["methods"]
    say(f"{summary['replicates']} replicates of {design['patients']:,} simulated {design['problem']} patients")
    say(f"Survival is {summary['clinicians']:.1%}, and the best policy gains {100 * summary['best_gain']:.2f} points")
    rows = (
        [title, *("" if found[key] is None else shape.format(scale * found[key]) for found in methods.values())]
        for title, key, shape, scale in ROWS
    )
    say_table(["", *methods], rows)
