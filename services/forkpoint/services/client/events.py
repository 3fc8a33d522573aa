"""Events as a program gives them, one at a time or by column."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np

from forkpoint.alerting.amendments import CORRECTED, RETRACTED, standing
from forkpoint.alerting.messages import EventRow
from forkpoint.base.errors import ForkpointError
from forkpoint.base.moments import microseconds
from forkpoint.base.records import Ints, offsets_of
from forkpoint.cohort.concepts import catalogue
from forkpoint.features.events import EARLIEST, EVENT, LATEST, Events, concept_id, make_events

if TYPE_CHECKING:
    import pandas as pd

STATUSES = {"final": 0, "corrected": CORRECTED, "retracted": RETRACTED}


class Event(NamedTuple):
    stay_id: str
    concept: str
    value: float
    """In the concept's own unit. 1 for `admission` and `discharge`."""
    time: datetime
    """With its time zone."""
    available: datetime | None = None
    secondary: bool = False
    status: Literal["final", "corrected", "retracted"] = "final"
    """A correction replaces the value at that time. A retraction voids this value, or with NaN whichever was sent."""

    def row(self, latest: int = LATEST) -> EventRow:
        _, name, value, time, available, secondary, status = self
        concept = catalogue().concepts.get(name)
        if concept is None or status not in STATUSES:
            raise _unknown(name) if concept is None else ForkpointError(f"a status is one of {', '.join(STATUSES)}")
        if not hasattr(value, "__float__") or (
            math.isnan(value) and concept.kind != "infusion" and status != "retracted"
        ):
            raise ForkpointError(f"an event of {name} needs a number as its value")
        taken = microseconds(time)
        known = max(taken, microseconds(available)) if available else taken
        if taken < EARLIEST or known > latest:
            raise ForkpointError(f"an event of {name} is dated before 1900, or more than a day ahead")
        return taken, known, float(value), concept_id(name), bool(secondary) + STATUSES[status]


class Stays(NamedTuple):
    """Several stays' events, ready to send."""

    stay_ids: list[str]
    events: Events
    offsets: Ints

    @classmethod
    def of(cls, events: Iterable[Event]) -> Self:
        by_stay: dict[str, list[EventRow]] = {}
        for event in events:
            by_stay.setdefault(event.stay_id, []).append(event.row())
        parts = [standing(np.array(rows, EVENT)) for rows in by_stay.values()]
        return cls(list(by_stay), np.concatenate([np.zeros(0, EVENT), *parts]), offsets_of([len(it) for it in parts]))

    @classmethod
    def from_frame(cls, frame: "pd.DataFrame") -> Self:
        """With a column for each field of `Event` but `status`. Times have a time zone."""
        if lacking := [name for name in Event._fields[:4] if name not in frame] + ["status"] * ("status" in frame):
            raise ForkpointError(
                f"the frame needs the columns {', '.join(Event._fields[:4])}, and no status; see {lacking[0]}"
            )
        (stay, stay_ids), (concept, names) = frame["stay_id"].factorize(), frame["concept"].factorize()
        if unknown := [name for name in names if name not in catalogue().concepts]:
            raise _unknown(unknown[0])
        if (stay < 0).any() or (concept < 0).any() or frame["time"].hasnans:
            raise ForkpointError("every event needs a stay_id, a concept and a time")
        times = [frame[name] for name in ("time", "available") if name in frame]
        if not all(getattr(column.dtype, "tz", None) for column in times):
            raise ForkpointError("an event's time must be a datetime with a time zone")
        taken, *known = (column.to_numpy("datetime64[us]").view(np.int64) for column in times)
        ids, secondary = np.array([concept_id(name) for name in names], np.uint32), frame.get("secondary", False)
        events = make_events(
            ids[concept], frame["value"].to_numpy(np.float64), taken, known[0] if known else taken, secondary
        )
        ordered = events if (stay[1:] >= stay[:-1]).all() else events[np.argsort(stay, kind="stable")]
        return cls(list(map(str, stay_ids.tolist())), ordered, offsets_of(np.bincount(stay)))


def _unknown(concept: object) -> ForkpointError:
    return ForkpointError(f"{str(concept)[:64]!r} is not a concept; use one of {', '.join(catalogue().concepts)}")
