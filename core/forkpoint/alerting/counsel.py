"""What passes between the steps of a regime's decision, and what the bedside is told of it."""

from collections.abc import Sequence
from typing import NamedTuple

from forkpoint.base.records import Flags, Floats

GUARDED = ("vasopressor_running", "map", "hours_since_map")
"""Their present values follow a regime's summaries, whatever those make of them."""


class Due(NamedTuple):
    """A decision that a stay has reached."""

    stay: int
    """Its position in the request."""
    stage: int
    time: int
    zero: int
    """The moment that the regime's times count from."""
    features: Floats


class Summarised(NamedTuple):
    states: list[bytes]
    discharged: Flags
    due: list[Due]


class Counsel(NamedTuple):
    """For rows that are all at one decision."""

    actions: Sequence[str]
    q_values: Floats
    """(rows, actions), and NaN for an arm that too few patients had."""
    advice: Sequence[str]
    why_no_advice: Sequence[str]
    """For each row, exactly one of the two is empty."""
    review: str
    review_revision: int
