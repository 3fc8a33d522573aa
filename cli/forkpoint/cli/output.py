"""What commands print. Results go to standard output, and progress to standard error."""

import json
import re
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

STARTED = time.monotonic()
HEADLINES = {"entered": "entered a region", "revised": "has other advice in a region"} | dict.fromkeys(
    ("advice", "no_advice"), "reached a decision"
)


def printable(text: str) -> str:
    """Text from a user's data cannot steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def progress(step: str) -> None:
    print(f"[{time.monotonic() - STARTED:5.1f} s] {printable(step)}", file=sys.stderr, flush=True)


def warn(text: str) -> None:
    print(f"forkpoint: {printable(text)}", file=sys.stderr, flush=True)


def say_json(result: object) -> None:
    print(json.dumps(result, indent=2))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [header, *([f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def say_counts(title: str, unit: str, counts: Mapping[str, int]) -> None:
    if counts:
        say_table([title, unit], counts.items())


def say_alert(alert: Mapping[str, Any]) -> None:
    stay = f"{'simulated ' * alert['simulated']}stay {alert['stay_id']}"
    when = alert["time"][:16].replace("T", " ")
    if what := HEADLINES.get(alert["kind"]):
        say(
            f"{when}  {stay} {what} of {alert['model']} [{alert['id'][:8]}]\n  "
            + alert["text"].replace("\n", "\n  ")
            + "\n"
        )
    else:
        say(f"{when}  {stay} [{(alert['refers_to'] or alert['id'])[:8]}] {alert['text']}\n")
