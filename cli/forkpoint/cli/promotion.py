"""Commands that change what reaches the bedside."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.cli.options import AsJson, Model, Site
from forkpoint.cli.output import progress, say, say_json, say_table, warn
from forkpoint.cli.site import registry_for

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from forkpoint.registry.history import Check, Verdict
    from forkpoint.registry.promotion import Moved

REFUSED = 1
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the history.")]


def promote(
    model: Annotated[str, typer.Argument(metavar="NAME/3", help="The version to promote.")],
    alias: Annotated[str, typer.Option(help="The alias to give it. A challenger runs in shadow.")] = "champion",
    on: Annotated[
        Path | None, typer.Option(metavar="DATA", help="New patients, on whom to compare it with the champion.")
    ] = None,
    reason: Reason = "",
    override: Annotated[str | None, typer.Option(metavar="REASON", help="Promote it though a gate fails.")] = None,
    advice: Annotated[
        bool, typer.Option("--with-advice/--without-advice", help="Without, alerts show only what colleagues did.")
    ] = True,
    real_patients: Annotated[
        bool,
        typer.Option(
            "--real-patients", help="With --override, advise them though it is not from their kind of records."
        ),
    ] = False,
    config: Site = None,
    as_json: AsJson = False,
) -> None:
    """Run the gates, and make a version the champion. A running stack switches to it."""
    from forkpoint.alerting.served import CANNOT_ALERT
    from forkpoint.registry import promotion
    from forkpoint.registry.references import parse_version

    version, registry, trial = parse_version(model), registry_for(config), None
    if on:
        from forkpoint.pipelines import evaluating

        trial = partial(evaluating.trial, registry, on, progress)
    about = {"model": str(version), "alias": alias}
    try:
        moved = promotion.promote(
            registry,
            version,
            alias,
            trial=trial,
            reason=reason,
            override=override,
            with_advice=advice,
            for_patients=real_patients,
        )
    except promotion.RefusedError as refusal:
        say_json(about | {"promoted": False, "gates": _checks_json(refusal.checks)}) if as_json else _say_checks(
            refusal.checks
        )
        warn(f"{refusal}{refusal.remedy}")
        raise typer.Exit(REFUSED) from None
    if not registry.load(version).can_alert:
        warn(f"{version} {CANNOT_ALERT}. A stack keeps the last version that can.")
    _say_moved(moved, about | {"promoted": True}, f"{version.name}@{alias}", as_json)


def rollback(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Or NAME@alias.")],
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """Undo the promotion in force. Rolling back again goes further back."""
    from forkpoint.registry import promotion
    from forkpoint.registry.references import Alias, parse_model

    if not isinstance(alias := parse_model(name), Alias):
        raise ForkpointError(f"a rollback takes a name, such as {alias.name}; to go to one version, promote it")
    moved = promotion.rollback(registry_for(None), alias, reason)
    _say_moved(moved, {"model": moved.version and str(moved.version), "alias": alias.alias}, str(alias), as_json)


def review(
    model: Model,
    by: Annotated[str, typer.Option("--by", "--reviewer", metavar="NAME", help="The clinician.")],
    region: Annotated[list[int] | None, typer.Option(metavar="N", help="It can be repeated.")] = None,
    everywhere: Annotated[bool, typer.Option("--all", help="Every region that has advice, or a regime.")] = False,
    approve: Annotated[bool, typer.Option("--approve", help="It also lifts this clinician's veto.")] = False,
    veto: Annotated[bool, typer.Option("--veto", help="Serving withholds the advice within seconds.")] = False,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Alone, it changes no verdict.")] = "",
    as_json: AsJson = False,
) -> None:
    """Record a clinician's approval, veto or note."""
    from forkpoint.registry import promotion

    if (approve and veto) or not (approve or veto or note):
        raise ForkpointError("give one of --approve and --veto, or a --note")
    if bool(region) == everywhere:
        raise ForkpointError("give either --region or --all")
    verdict: Verdict = "approved" if approve else "vetoed" if veto else "noted"
    version = (registry := registry_for(None)).resolve(model)
    regions = promotion.review(registry, version, region, verdict, by, note)
    bundle_hash, history = registry.load(version).hash, registry.ledger.history()
    if as_json:
        standing = history.standing(bundle_hash)
        about = {"model": str(version), "bundle_hash": bundle_hash, "review_revision": standing.revision}
        say_json(about | {"regions": {number: standing.review(number) for number in regions}})
    else:
        say(f"{by} {verdict} {', '.join(f'region {n}' if n else 'the whole' for n in regions)} of {version}")
    for other in history.vetoes(bundle_hash) if approve else ():
        if other.region in regions:
            warn(
                f"{other.reviewer}'s veto{f' of region {other.region}' * bool(other.region)} stands until they approve"
            )
    if problem := promotion.mirrored_reviews(registry, version):
        warn(problem)


def mirror(name: Annotated[str, typer.Argument(metavar="NAME")]) -> None:
    """Put MLflow's aliases back as the ledger has them."""
    from forkpoint.registry.references import check_name

    registry = registry_for(None)
    current = registry.ledger.history().current
    for alias in sorted({*registry.store.shown(check_name(name)), *(alias for alias in current if alias.name == name)}):
        registry.store.mirror(alias, current.get(alias))
        say(f"{alias} is {current.get(alias, 'nothing')}")


def _say_moved(moved: "Moved", about: "Mapping[str, object]", alias: str, as_json: bool) -> None:
    grounds = moved.grounds
    if as_json:
        terms = grounds.model_dump(include={"override", "with_advice", "for_patients"})
        say_json(
            {
                **about,
                "previous": moved.previous and str(moved.previous),
                "gates": _checks_json(grounds.checks),
                **terms,
            }
        )
    else:
        _say_checks(grounds.checks)
        replaced = f", in place of {moved.previous}" if moved.previous not in (None, moved.version) else ""
        how = ", by override" * any(not it.passed for it in grounds.checks) + ", without its advice" * (
            not grounds.with_advice
        )
        say(f"{moved.version or 'Nothing'} is {alias}{replaced}{how}")
    if moved.warning:
        warn(moved.warning)


def _checks_json(checks: "Sequence[Check]") -> list[dict[str, object]]:
    return [check.model_dump() for check in checks]


def _say_checks(checks: "Sequence[Check]") -> None:
    if checks:
        say_table(["Gate", "", ""], ([it.gate, "passed" if it.passed else "FAILED", it.finding] for it in checks))
