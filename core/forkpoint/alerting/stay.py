"""What the monitor keeps of a stay between batches, and what a batch changes."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from forkpoint.alerting.alert import Notice
from forkpoint.alerting.entry_rule import Presence
from forkpoint.alerting.messages import Entry, Feed, ModelChange
from forkpoint.base.records import NO_TIME, Ints
from forkpoint.features.events import EARLIEST

StayKey: TypeAlias = tuple[Feed, str]


@dataclass(slots=True)
class Track:
    """One version's view of a stay."""

    features: bytes = b""
    made_for: str = ""
    """The `state_kind` of those features. For a version of another kind they are made again from the stay's history."""
    presence: Presence = Presence()  # noqa: RUF009
    obstacle: str = ""
    unfamiliar: bool = False
    """Both are as of the last evaluation."""


@dataclass(slots=True)
class Stay:
    champion: Track = field(default_factory=Track)
    challenger: Track = field(default_factory=Track)
    regime: Track = field(default_factory=Track)
    clock: int = EARLIEST
    heard: int = EARLIEST
    """The clock at its last evaluation, and at its last message."""
    admitted: int = NO_TIME
    decided_at: int = EARLIEST
    """The last of a regime's decision times that had a notice."""
    history_events: int = 0
    complete_from: int = EARLIEST
    """Before this, its history may lack events."""
    amended_until: int = NO_TIME
    """The latest moment whose record was corrected or retracted."""
    backfill: tuple[int, int] = (EARLIEST, EARLIEST)
    """When the present run of late messages began, and until when it holds alerts back."""
    location: str = ""
    patient_id: str = ""
    merged_into: str = ""

    @property
    def tracks(self) -> tuple[Track, Track, Track]:
        return self.champion, self.challenger, self.regime


@dataclass
class Ward:
    """The open stays of one log."""

    serving: ModelChange
    """For entries that are not pinned to versions of their own."""
    stays: dict[Feed, dict[str, Stay]] = field(default_factory=dict)


class Evaluations(NamedTuple):
    """Rows of the decision log, grouped by stay."""

    feed: Feed
    model: str
    stay_ids: list[str]
    offsets: Ints
    times: Ints
    regions: Ints
    obstacles: Ints
    obstacle_names: tuple[str, ...]
    challenger: str = ""
    challenger_regions: Ints | None = None


@dataclass
class Outcome:
    alerts: list[Notice] = field(default_factory=list)
    suppressed: list[Notice] = field(default_factory=list)
    shadow: list[Notice] = field(default_factory=list)
    evaluations: list[Evaluations] = field(default_factory=list)
    forgotten: set[StayKey] = field(default_factory=set)
    """All that was stored of these goes, before anything below is stored."""
    changed: dict[StayKey, Stay] = field(default_factory=dict)
    appended: dict[StayKey, bytes] = field(default_factory=dict)
    """Events to add to each stay's history."""
    closed: dict[StayKey, Stay] = field(default_factory=dict)
    forwards: list[Entry] = field(default_factory=list)
    """For the stays that others were merged into. Each has one message."""
    unwatched: list[Entry] = field(default_factory=list)
    """Messages that would begin an ended stay again. Results often trail a discharge, but this means a patient."""
    complaints: set[str] = field(default_factory=set)
