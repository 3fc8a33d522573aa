"""The command that says who changed what, when and why."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forkpoint.base.errors import NotFoundError
from forkpoint.cli.models import discrepancies
from forkpoint.cli.options import AsJson, moment
from forkpoint.cli.output import say, say_json, say_table
from forkpoint.cli.site import registry_for

if TYPE_CHECKING:
    from forkpoint.registry.history import Change, History


def history(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="By default, of every model.")] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only what was in force then, such as 2030-01-31T03:12.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show promotions, rollbacks, refusals and reviews, oldest first."""
    from forkpoint.registry.references import parse_model

    registry, name = registry_for(None), name and parse_model(name).name
    ledger = registry.ledger.history()
    changes = [it for it in _changes(ledger) if name in (None, it["name"])]
    reviews = [it._asdict() | {"version": str(it.version)} for it in ledger.reviews if name in (None, it.version.name)]
    if name and not changes and not any(it.name == name for it in registry.listing()):
        raise NotFoundError(f"there is no model {name}; see `forkpoint models list`")
    if at:
        changes, reviews = (
            [it for it in rows if datetime.fromisoformat(it["at"]) <= moment(at)] for rows in (changes, reviews)
        )
        changes = list({(it["name"], it["alias"]): it for it in changes if it["action"] != "refused"}.values())
    mismatches = discrepancies(registry, [name] if name else [it["name"] for it in changes])
    if as_json:
        return say_json({"history": changes, "reviews": reviews, "mlflow_discrepancies": mismatches})
    if changes:
        rows = (
            [_when(it), it["by"], f"{it['action']} {it['alias']}", it["from"] or "", it["to"] or "", _why(it)]
            for it in changes
        )
        say_table(["When (UTC)", "who", "what", "from", "to", "why"], rows)
    if reviews:
        say()
        rows = (
            [_when(it), it["reviewer"], it["verdict"], it["version"], it["region"] or "all", it["note"]]
            for it in reviews
        )
        say_table(["When (UTC)", "clinician", "verdict", "of", "region", "note"], rows)
    return None if changes or reviews else say("Nothing had been promoted or reviewed.")


def _changes(ledger: "History") -> list[dict[str, Any]]:
    def row(change: "Change", before: "Change | None") -> dict[str, Any]:
        grounds = change.grounds
        return {
            "at": change.at,
            "by": change.by,
            "action": grounds.kind,
            **change.alias._asdict(),
            "from": before and before.version and str(before.version),
            "to": change.version and str(change.version),
            "bundle_hash": change.bundle_hash,
            **grounds.model_dump(exclude={"kind", "checks"}),
            "gates": [check.model_dump() for check in grounds.checks],
        }

    rows = [
        row(it, next((old for old in ledger.changes if (old.alias, old.revision + 1) == (it.alias, it.revision)), None))
        for it in ledger.changes
    ]
    for refusal in ledger.refusals:
        rows.append(
            row(
                refusal,
                next(
                    (it for it in reversed(ledger.changes) if it.alias == refusal.alias and it.at <= refusal.at), None
                ),
            )
        )
    return sorted(rows, key=lambda it: it["at"])


def _when(row: dict[str, Any]) -> str:
    return str(row["at"])[:19].replace("T", " ")


def _why(row: dict[str, Any]) -> str:
    failed = ", ".join(check["gate"] for check in row["gates"] if not check["passed"])
    parts = [row["reason"], failed and f"failed {failed}", row["override"] and f"override: {row['override']}"]
    parts += ["without advice" * (not row["with_advice"]), "for real patients" * row["for_patients"]]
    return "; ".join(filter(None, parts)).replace("\n", " ")
