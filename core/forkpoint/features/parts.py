"""Work on a few stays at a time, on every core."""

from collections.abc import Callable
from typing import TypeVar

from forkpoint.base.records import Ints
from forkpoint.base.threads import map_ahead

STAYS_AT_ONCE = 500
"""Few enough that their events and features stay in the processor's cache."""
Result = TypeVar("Result")


def in_parts(work: Callable[[Ints], Result], stays: Ints) -> list[Result]:
    parts = [stays[first : first + STAYS_AT_ONCE] for first in range(0, max(len(stays), 1), STAYS_AT_ONCE)]
    return list(map_ahead(work, parts))
