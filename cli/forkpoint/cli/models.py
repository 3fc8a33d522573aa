"""Commands for the registry."""

from typing import Annotated

import typer

from forkpoint.cli.options import AsJson, Model
from forkpoint.cli.output import progress, say, say_json, say_table


def list_(as_json: AsJson = False) -> None:
    """List every registered version."""
    from forkpoint.registry.models import Registry

    versions = Registry().listing()
    if as_json:
        return say_json({"models": [{"model": f"{v.name}/{v.version}", **v._asdict()} for v in versions]})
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
    from forkpoint.registry.models import Registry

    registry = Registry()
    version = registry.resolve(model)
    bundle, aliases = registry.load(version), registry.aliases().get(version, [])
    return say_json(model_json(version, bundle, aliases)) if as_json else say_model(version, bundle, aliases)


def promote(
    model: Annotated[str, typer.Argument(metavar="NAME/3", help="The version to promote.")],
    alias: Annotated[str, typer.Option(help="The alias to give it.")] = "champion",
    as_json: AsJson = False,
) -> None:
    """Make a version the champion. A running stack switches to it."""
    from forkpoint.alerting.served import CANNOT_ALERT
    from forkpoint.registry.models import Registry
    from forkpoint.registry.references import parse_version

    version = parse_version(model)
    registry = Registry()
    previous = registry.promote(version, alias)
    if not registry.load(version).can_alert:
        progress(f"{version} {CANNOT_ALERT}. A stack keeps the last version that can.")
    if as_json:
        return say_json({"model": str(version), "alias": alias, "previous": previous and str(previous)})
    return say(
        f"{version} is {version.name}@{alias}"
        + (f", in place of {previous}" if previous not in (None, version) else "")
    )
