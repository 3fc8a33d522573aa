"""Commands that learn a model and apply one."""

from typing import Annotated

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.cli.options import AsJson, Config, Data, Model, OutFile, Seed
from forkpoint.cli.output import progress, say, say_json


def train_regions(
    data: Data,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The model to add a version to.")],
    config: Config = None,
    seed: Seed = 0,
    ray: Annotated[bool, typer.Option(help="Run the bootstrap on Ray. The numbers are the same without.")] = True,
    as_json: AsJson = False,
) -> None:
    """Find where clinicians differ, and which choice did better there."""
    from forkpoint.cli.config import ConfigFile
    from forkpoint.cli.model_view import model_json, say_model
    from forkpoint.features.table_files import read_table
    from forkpoint.pipelines import training
    from forkpoint.registry.references import check_name

    check_name(name)
    settings = ConfigFile(config)
    progress(f"Reading {data}")
    table = read_table(data, settings.study("hypotension"))
    settings.check_table(table.spec.study if table.spec else None, data)
    version, bundle = training.train_regions(table, name, settings.regions, seed=seed, use_ray=ray, progress=progress)
    if as_json:
        return say_json(model_json(version, bundle, []))
    say_model(version, bundle, [])
    return say(f"\nRegistered {version}. To serve it: forkpoint models promote {version}")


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
