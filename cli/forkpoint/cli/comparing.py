"""Commands that compare two versions."""

from typing import TYPE_CHECKING, Annotated

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.cli.options import AsJson, Data, Model
from forkpoint.cli.output import say, say_json, say_table
from forkpoint.cli.site import registry_for

if TYPE_CHECKING:
    from forkpoint.pipelines.comparison import Comparison
    from forkpoint.registry.bundle import Bundle

MOST_PAIRS = 30


def diff(first: Model, second: Model, data: Data, as_json: AsJson = False) -> None:
    """Compare two versions' advice and regions on the same patients."""
    from forkpoint.pipelines.comparison import compare_on

    registry = registry_for(None)
    versions = [registry.resolve(model) for model in (first, second)]
    one, other = map(registry.load, versions)
    found, names = compare_on(one, other, data), list(map(str, versions))
    return say_json(_json(found, names)) if as_json else _say(found, names, (one, other), "rows")


def shadow(name: Annotated[str, typer.Argument(metavar="NAME")], as_json: AsJson = False) -> None:
    """Compare the challenger with the champion, on the live evaluations that both made."""
    from forkpoint.cli.decisions import spooled
    from forkpoint.pipelines.comparison import compare_in_shadow
    from forkpoint.registry.references import CHALLENGER, parse_model
    from forkpoint.services.alerts.log_queries import shadow_alerts, shadow_pairs

    registry, name = registry_for(None), parse_model(name).name
    versions = [registry.resolve(name), registry.resolve(f"{name}@{CHALLENGER}")]
    names, (one, other) = list(map(str, versions)), map(registry.load, versions)
    with spooled(registry.settings) as (folder, client):
        pairs, began = shadow_pairs(folder, *names)
        if pairs.empty:
            raise ForkpointError(
                f"{names[1]} has not yet run in shadow beside {names[0]}; it needs a stack and live events"
            )
        alerts = shadow_alerts(client, names[0], names[1], began)
    found = compare_in_shadow(one, other, pairs)
    if as_json:
        return say_json(_json(found, names) | {"alerts": dict(zip(("first", "second"), alerts, strict=True))})
    say(f"Alerts since {began:%Y-%m-%d %H:%M} UTC: {alerts[0]:,} by {names[0]}, and {alerts[1]:,} by {names[1]}.")
    return _say(found, names, (one, other), "evaluations")


def _json(found: "Comparison", names: list[str]) -> dict[str, object]:
    pairings = {what: [it._asdict() for it in getattr(found, what)] for what in ("advice", "regions")}
    return {"first": names[0], "second": names[1], **found._asdict(), **pairings}


def _say(found: "Comparison", names: list[str], bundles: tuple["Bundle", "Bundle"], unit: str) -> None:
    say(
        f"The advice differs in {found.rows_changed:,} of {found.rows:,} {unit}, for {found.patients_changed:,} of "
        f"{found.patients:,} patients. In {found.rows_opposed:,} both give advice, and it is not the same."
    )
    for title, pairings, nothing in (("Advice", found.advice, "(no advice)"), ("Region", found.regions, "(none)")):
        if pairings:
            say()
            rows = ([*(nothing if it is None else it for it in pair[:2]), *pair[2:]] for pair in pairings[:MOST_PAIRS])
            say_table([f"{title} of {names[0]}", f"of {names[1]}", unit, "patients"], rows)
        if len(pairings) > MOST_PAIRS:
            say(f"  --json has the other {len(pairings) - MOST_PAIRS:,} pairs.")
    for side, (name, bundle) in enumerate(zip(names, bundles, strict=True)) if found.regions else ():
        say(f"\n{name}")
        for region in (
            it for it in bundle.model.regions if any(pair[side] == it.number for pair in found.regions[:MOST_PAIRS])
        ):
            say(f"  {region.number}: {region.words}")
