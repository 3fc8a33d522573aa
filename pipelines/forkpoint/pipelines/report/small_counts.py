"""Numbers as the report shows them. What is said of under 10 patients is hidden, and cannot be worked out."""

from collections.abc import Mapping, Sequence

from forkpoint.base.interval import wilson
from forkpoint.regions.model import LEAST_SHOWN

HIDDEN = f"under {LEAST_SHOWN}"


def count(number: float) -> str:
    return HIDDEN if number < LEAST_SHOWN else f"{round(number):,}"


def is_blurred(counts: Sequence[int]) -> bool:
    """Whether a small part could be found by taking the others from their total."""
    return any(0 < number < LEAST_SHOWN for number in counts)


def parts(counts: Sequence[int]) -> list[str]:
    if not is_blurred(counts):
        return list(map(count, counts))
    return [HIDDEN if number < LEAST_SHOWN else f"about {round(number, -1):,}" for number in counts]


def shares(counts: Sequence[int], patients: Sequence[int]) -> list[float | None]:
    """Of the counts' total. `patients` says how many stand behind each."""
    total, digits = sum(counts), -1 if is_blurred(patients) else 0
    return [
        None if behind < LEAST_SHOWN else min(1, round(n, digits) / round(total, digits))
        for n, behind in zip(counts, patients, strict=True)
    ]


def percent(share: float | None) -> str:
    return "\N{EN DASH}" if share is None else "under 1%" if share < 0.005 else f"{share:.0%}"


def death_rate(deaths: float | None, patients: int) -> str:
    if deaths is None or patients < LEAST_SHOWN:
        return "\N{EN DASH}"
    if min(deaths, patients - deaths) < LEAST_SHOWN:
        return f"{HIDDEN} {'died' if deaths < LEAST_SHOWN else 'lived'}"
    low, high = wilson(deaths / patients, patients)
    return f"{deaths / patients:.0%} ({low:.0%} to {high:.0%})"


def flow(left: Mapping[str, int]) -> list[tuple[str, str]]:
    rows, shown = [], None
    for step, number in left.items():
        if shown is not None and 0 < shown - number < LEAST_SHOWN <= number:
            rows.append((step, f"{HIDDEN} fewer"))
        else:
            rows.append((step, count(shown := number)))
    return rows
