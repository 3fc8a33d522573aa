"""When an alert fires: on entering a region, and at no other time."""

from typing import NamedTuple


class Presence(NamedTuple):
    """Where a stay was at its last evaluation."""

    model: str = ""
    region: int = 0
    """0 if in none, or not assessable."""
    episodes: int = 0
    """How many times it has entered a region."""


def step(before: Presence, model: str, region: int) -> tuple[Presence, bool]:
    """The new presence, and whether this is an entry. Another version's regions are other regions."""
    entered = region > 0 and (model, region) != (before.model, before.region)
    return Presence(model, region, before.episodes + entered), entered
