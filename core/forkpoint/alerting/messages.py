"""What the arrival log holds."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from forkpoint.alerting.entry_rule import AlertRules
from forkpoint.features.events import concept_id

EventRow: TypeAlias = tuple[int, int, float, int, int]
"""The fields of `forkpoint.features.events.EVENT`."""
ACKNOWLEDGED, SNOOZED, OVERRIDDEN = ANSWERS = "acknowledged", "snoozed", "overridden"


class Feed(NamedTuple):
    """A source of events. Each has its own stays and its own clock."""

    name: str
    simulated: bool


class StayMessage(NamedTuple):
    clock: int
    stay_id: str
    events: Sequence[EventRow]
    location: str = ""
    patient_id: str = ""
    """Either is left as it was if empty."""
    merge_into: str = ""
    """After these events, the stay becomes part of that one."""
    merged_from: tuple[str, ...] = ()
    """The stays that passed this message on."""

    def has(self, concept: str) -> bool:
        wanted = concept_id(concept)
        return any(event[3] == wanted for event in self.events)


class Answer(NamedTuple):
    """What someone at the bedside said to an alert."""

    clock: int
    stay_id: str
    alert_id: str
    kind: str
    by: str
    reason: str = ""
    minutes: float = 0


class Tick(NamedTuple):
    """Time has passed for every stay of the feed."""

    clock: int


class ModelChange(NamedTuple):
    """What decides from here on."""

    model: str
    regime: str = ""
    challenger: str = ""
    revision: int = 0
    """Of the model's reviews."""
    rules: AlertRules = AlertRules()

    @property
    def versions(self) -> list[str]:
        return list(filter(None, (self.model, self.regime, self.challenger)))

    def __str__(self) -> str:
        return " and ".join(filter(None, (self.model, self.regime, self.challenger and f"{self.challenger} in shadow")))


Message: TypeAlias = StayMessage | Answer | Tick | ModelChange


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
    rules: AlertRules = AlertRules()

    @property
    def pinned(self) -> ModelChange | None:
        return ModelChange(self.model, self.regime, rules=self.rules) if self.model or self.regime else None
