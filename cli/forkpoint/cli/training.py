"""Commands that learn a model, evaluate one and apply one."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.cli.options import AsJson, Config, Data, Model, OnRay, OutFile, Seed
from forkpoint.cli.output import progress, say, say_json


def train_regions(
    data: Data,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The model to add a version to.")],
    preset: Annotated[
        Literal["paper"] | None, typer.Option(help="The method as published, which does not adjust for confounding.")
    ] = None,
    config: Config = None,
    seed: Seed = 0,
    ray: OnRay = True,
    as_json: AsJson = False,
) -> None:
    """Find where clinicians differ, and which choice did better there."""
    from forkpoint.cli.config import ConfigFile
    from forkpoint.cli.model_view import model_json, say_model
    from forkpoint.features.table_files import read_table
    from forkpoint.pipelines import training
    from forkpoint.registry.references import check_name

    check_name(name)
    settings = ConfigFile(config, preset)
    progress(f"Reading {data}")
    table = read_table(data, settings.study("hypotension"))
    settings.check_table(table.spec.study if table.spec else None, data)
    version, bundle = training.train_regions(table, name, settings.regions, seed=seed, use_ray=ray, progress=progress)
    if as_json:
        return say_json(model_json(version, bundle, []))
    say_model(version, bundle, [])
    return say(f"\nRegistered {version}. To serve it: forkpoint models promote {version}")


def evaluate(
    model: Model,
    data: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help="New patients. By default, those that training held out.")
    ] = None,
    seed: Seed = 0,
    ray: OnRay = True,
    as_json: AsJson = False,
) -> None:
    """Estimate survival under the model, the clinicians and each static policy."""
    from forkpoint.cli.evaluation_view import evaluation_json, say_evaluation, say_published
    from forkpoint.registry.models import Registry

    registry = Registry()
    version = registry.resolve(model)
    bundle = registry.load(version)
    evaluation, published = bundle.model.evaluation, None if data else bundle.model.published
    if data:
        from forkpoint.pipelines.evaluating import evaluate_bundle

        evaluation = evaluate_bundle(bundle, data, seed=seed, use_ray=ray, progress=progress)
    if evaluation is None:
        raise ForkpointError(f"{version} had too few patients to hold any out; give DATA to evaluate it on")
    if as_json:
        about = {"model": str(version), "data": data and str(data), "published": published and published.model_dump()}
        return say_json(about | evaluation_json(evaluation))
    say_evaluation(evaluation, f"patients of {data}" if data else "held-out patients", in_full=True)
    return say_published(published) if published else None


def predict(model: Model, data: Data, out: OutFile, as_json: AsJson = False) -> None:
    """Write each row's region and recommendation."""
    from forkpoint.features.table_files import check_suffix, read_table, write_frame
    from forkpoint.regions import prediction
    from forkpoint.registry.models import Registry

    check_suffix(out)
    if out.resolve() == data.resolve():
        raise ForkpointError(f"{out} is the input; write the predictions to another file")
    registry = Registry()
    version = registry.resolve(model)
    learned = registry.load(version).model
    predictions = prediction.predict(learned, read_table(data, learned.spec or "hypotension"))
    write_frame(predictions, out)
    rows, in_region, advised = len(predictions), *(int(predictions[c].count()) for c in ("region", "recommendation"))
    if as_json:
        return say_json(
            {"model": str(version), "file": str(out), "rows": rows, "in_region": in_region, "advised": advised}
        )
    return say(f"Wrote {rows:,} rows to {out}: {version} finds {in_region:,} in a region, and advises on {advised:,}")
