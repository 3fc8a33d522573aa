"""The command that tries a file of HL7 or FHIR."""

import math
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forkpoint.base.moments import as_datetime
from forkpoint.cli.options import AsJson, Site
from forkpoint.cli.output import say, say_counts, say_json, say_table, warn

if TYPE_CHECKING:
    from forkpoint.alerting.messages import EventRow, StayMessage

MOST_SHOWN = 40


def check_feed(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="HL7 v2, or FHIR as JSON or NDJSON. It may be gzipped.")],
    config: Site = None,
    as_json: AsJson = False,
) -> None:
    """Show what the gateway would make of a file, and what it would leave out and why. Nothing is stored."""
    from forkpoint.feeds.files import check_file
    from forkpoint.registry.settings import from_environment
    from forkpoint.services.gateway.config import gateway_config

    checked = check_file(file, gateway_config(from_environment(**{"site_file": config} if config else {})))
    events = [_event(message, event) for message in checked.messages for event in message.events]
    merges = [{"stay_id": it.stay_id, "into": it.merge_into} for it in checked.messages if it.merge_into]
    kinds = {kind: [it for it in checked.left_out if it.kind == kind] for kind in ("unmapped", "ignored", "refused")}
    if as_json:
        left_out = {kind: [{"place": it.place, "why": it.why} for it in parts] for kind, parts in kinds.items()}
        return say_json({"events": events, "merges": merges, **left_out, "notes": checked.notes})
    say(f"{len(events):,} events; " + ", ".join(f"{len(parts):,} {kind}" for kind, parts in kinds.items()))
    if len(events) > MOST_SHOWN:
        say_counts("Concept", "events", dict(Counter(str(it["concept"]) for it in events).most_common()))
    elif events:
        columns = ["stay_id", "time", "concept", "value", "unit", "status"]
        say_table(
            columns,
            ([f"{it:g}" if isinstance(it, float) else it or "" for it in map(event.get, columns)] for event in events),
        )
    for merge in merges:
        say(f"  {merge['stay_id']} is merged into {merge['into']}")
    for kind, parts in kinds.items():
        if reasons := Counter(it.why for it in parts).most_common(MOST_SHOWN):
            first = {it.why: it.place for it in reversed(parts)}
            say()
            say_table([kind.capitalize(), "times", "first at"], ([why, count, first[why]] for why, count in reasons))
    for note in checked.notes:
        warn(note)
    return None


def _event(message: "StayMessage", row: "EventRow") -> dict[str, object]:
    from forkpoint.cohort.concepts import catalogue
    from forkpoint.features.events import concept_names

    time, known, value, concept, flags = row
    when = [as_datetime(it).isoformat() for it in (time, known)]
    return {
        "stay_id": message.stay_id,
        "concept": (name := concept_names()[concept]),
        "value": None if math.isnan(value) else float(value),
        "unit": catalogue().concepts[name].unit,
        "time": when[0],
        "available": when[1],
        "secondary": bool(flags & 1),
        "status": ("final", "corrected", "retracted")[flags >> 1],
    }
