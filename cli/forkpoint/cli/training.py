"""Commands that learn a model, evaluate one and apply one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.cli.options import AsJson, Config, Data, LargeOnRay, Model, NewName, OutFile, RelivePreset, Seed
from forkpoint.cli.output import progress, say, say_json

if TYPE_CHECKING:
    from forkpoint.registry.bundle import Bundle
    from forkpoint.registry.references import Version


def train_regions(
    data: Data,
    name: NewName,
    preset: Annotated[
        Literal["paper"] | None, typer.Option(help="The method as published, which does not adjust for confounding.")
    ] = None,
    config: Config = None,
    seed: Seed = 0,
    ray: LargeOnRay = None,
    as_json: AsJson = False,
) -> None:
    """Find where clinicians differ, and which choice did better there."""
    from forkpoint.cli.config import ConfigFile
    from forkpoint.pipelines import training
    from forkpoint.registry.references import check_name

    check_name(name)
    settings = ConfigFile(config, preset, "regions")
    table = settings.table(data, "hypotension")
    _registered(
        *training.train_regions(table, name, settings.regions, seed=seed, use_ray=ray, progress=progress), as_json
    )


def train_relive(
    data: Data,
    name: NewName,
    preset: RelivePreset = None,
    config: Config = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Learn a treatment regime from censored survival, by ReLiVE-Q."""
    from forkpoint.cli.config import ConfigFile
    from forkpoint.pipelines import training
    from forkpoint.registry.references import check_name

    check_name(name)
    settings = ConfigFile(config, preset, "relive")
    table = settings.table(data, "sepsis")
    _registered(*training.train_relive(table, name, settings.relive, seed=seed, progress=progress), as_json)


def _registered(version: "Version", bundle: "Bundle", as_json: bool) -> None:
    from forkpoint.alerting.reviews import Standing
    from forkpoint.cli.model_view import model_json, say_model

    if as_json:
        return say_json(model_json(version, bundle, [], Standing()))
    say_model(version, bundle, [], Standing())
    return say(f"\nRegistered {version}. To read it: forkpoint report {version} --out report.html")


def evaluate(
    model: Model,
    data: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help="New patients. By default, those that training held out.")
    ] = None,
    seed: Seed = 0,
    ray: LargeOnRay = None,
    as_json: AsJson = False,
) -> None:
    """Estimate the value of the model, the clinicians and each static policy."""
    from forkpoint.cli.evaluation_view import evaluation_json, say_evaluation, say_published
    from forkpoint.cli.regime_view import regime_evaluation_json, say_regime_evaluation
    from forkpoint.registry.models import Registry
    from forkpoint.relive.results import Evaluation as RegimeEvaluation

    registry = Registry()
    version = registry.resolve(model)
    bundle = registry.load(version)
    manifest, about = bundle.manifest, {"model": str(version), "data": data and str(data)}
    evaluation = manifest.model.evaluation if manifest.method == "regions" else manifest.model.findings.evaluation
    if data:
        from forkpoint.features.table import TrainingDataError
        from forkpoint.pipelines.evaluating import evaluate_bundle

        try:
            evaluation = evaluate_bundle(bundle, data, seed=seed, use_ray=ray, progress=progress)
        except TrainingDataError:
            progress(f"{version} was trained on {data}, so only the patients that were held out can judge it")
            data = about["data"] = None
    if evaluation is None:
        raise ForkpointError(f"{version} had too few patients to hold any out; give DATA to evaluate it on")
    whom = f"patients of {data}" if data else "held-out patients"
    if isinstance(evaluation, RegimeEvaluation):
        assert manifest.method == "relive"
        if as_json:
            return say_json(about | regime_evaluation_json(evaluation))
        return say_regime_evaluation(evaluation, manifest.model.setting, whom)
    published = None if data else bundle.model.published
    if as_json:
        return say_json(about | {"published": published and published.model_dump()} | evaluation_json(evaluation))
    say_evaluation(evaluation, whom, in_full=True)
    return say_published(published) if published else None


def predict(model: Model, data: Data, out: OutFile, as_json: AsJson = False) -> None:
    """Write each row's recommendation, with its region or Q-values."""
    from forkpoint.features.table_files import check_suffix, read_table, write_frame
    from forkpoint.registry.models import Registry

    check_suffix(out)
    if out.resolve() == data.resolve():
        raise ForkpointError(f"{out} is the input; write the predictions to another file")
    registry = Registry()
    version = registry.resolve(model)
    bundle = registry.load(version)
    predictions = bundle.predict(read_table(data, bundle.spec or "hypotension"))
    write_frame(predictions, out)
    counts = {"rows": len(predictions), "advised": int(predictions["recommendation"].count())}
    found = ""
    if "region" in predictions:
        counts["in_region"] = int(predictions["region"].count())
        found = f"finds {counts['in_region']:,} in a region, and "
    if as_json:
        return say_json({"model": str(version), "file": str(out), **counts})
    say(f"Wrote {counts['rows']:,} rows to {out}: {version} {found}advises on {counts['advised']:,}")
    if bundle.manifest.method == "relive" and not bundle.manifest.model.findings.shows_gain:
        say(f"That is the regime as learned, and not for the bedside: {bundle.manifest.model.findings.verdict}")
    return None
