"""What the arrival log holds."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from forkpoint.features.events import concept_id

EventRow: TypeAlias = tuple[int, int, float, int, int]
"""The fields of `forkpoint.features.events.EVENT`."""


class Feed(NamedTuple):
    """A source of events. Each has its own stays and its own clock."""

    name: str
    simulated: bool


class StayMessage(NamedTuple):
    clock: int
    stay_id: str
    events: Sequence[EventRow]

    def has(self, concept: str) -> bool:
        wanted = concept_id(concept)
        return any(event[3] == wanted for event in self.events)


class Tick(NamedTuple):
    """Time has passed for every stay of the feed."""

    clock: int


class ModelChange(NamedTuple):
    model: str
    regime: str = ""
    """The one to serve beside it, if any."""

    def __str__(self) -> str:
        return " and ".join(filter(None, self))


Message: TypeAlias = StayMessage | Tick | ModelChange


class Entry(NamedTuple):
    feed: Feed
    model: str
    """The version that a replay is pinned to. Empty for the version named by the last `ModelChange`."""
    messages: Sequence[Message]
    bundle_hash: str = ""
    """Of the pinned version. Two registries may each have a `demo/1`."""
    regime: str = ""
    regime_hash: str = ""
    """The same for a regime, which a replay may have beside its model or in place of one."""
