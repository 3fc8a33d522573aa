"""Commands that show what the registry has."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.cli.options import AsJson, Model
from forkpoint.cli.output import say, say_json, say_table, warn
from forkpoint.cli.site import registry_for

if TYPE_CHECKING:
    from forkpoint.registry.models import Registry


def list_(as_json: AsJson = False) -> None:
    """List every registered version."""
    versions = (registry := registry_for(None)).listing()
    mismatches = discrepancies(registry, [it.name for it in versions])
    if as_json:
        return say_json(
            {
                "models": [{"model": f"{v.name}/{v.version}", **v._asdict()} for v in versions],
                "mlflow_discrepancies": mismatches,
            }
        )
    if not versions:
        return say("No models yet. Train one with `forkpoint train regions`.")
    return say_table(
        ["Model", "aliases", "method", "trained on", "regions", "with advice", "created"],
        [
            [
                f"{v.name}/{v.version}",
                ", ".join(v.aliases),
                v.method,
                v.origin,
                *("" if n is None else n for n in (v.regions, v.regions_with_advice)),
                v.created,
            ]
            for v in versions
        ],
    )


def show(model: Model, as_json: AsJson = False) -> None:
    """Show a version's advice and evaluation."""
    from forkpoint.cli.model_view import model_json, say_model

    version = (registry := registry_for(None)).resolve(model)
    about = version, registry.load(version), registry.aliases().get(version, []), registry.standing(version)
    if not as_json:
        say_model(*about)
    mismatches = [] if "/" in model else discrepancies(registry, [version.name])
    if as_json:
        say_json(model_json(*about) | {"mlflow_discrepancies": mismatches})


def report(
    model: Model,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The file to write.")],
    examples: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Show some of these patients. The report then holds their data.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write the report that a clinician reads before a version is promoted."""
    from forkpoint.base.files import staged
    from forkpoint.features.table_files import read_table
    from forkpoint.pipelines.report.page import report_files

    if out.suffix.lower() not in (".html", ".htm"):
        raise ForkpointError(f"{out} must end in .html")
    version = (registry := registry_for(None)).resolve(model)
    bundle = registry.load(version)
    table = read_table(examples, bundle.spec or "hypotension") if examples else None
    with staged(out) as draft:
        draft.write_bytes(report_files(version, bundle, registry.ledger.history(), table)["report.html"])
        if examples:
            draft.chmod(0o600)
    if as_json:
        return say_json({"model": str(version), "file": str(out), "holds_patient_rows": bool(examples)})
    return say(f"Wrote the report on {version} to {out}" + ". It shows individual patients." * bool(examples))


def discrepancies(registry: "Registry", names: list[str]) -> list[str]:
    """Warn of each alias that has been moved in MLflow."""
    try:
        found = registry.discrepancies(names)
    except ForkpointError as error:
        warn(f"MLflow's aliases were not checked: {error}")
        return []
    for line in found:
        warn(f"{line}; `forkpoint models mirror` puts it back")
    return found
