"""Administrations as changes of rate. Two of one drug can overlap, and the end of one must not stop the other."""

import math
from typing import NamedTuple

from forkpoint.alerting.amendments import CORRECTED
from forkpoint.alerting.messages import EventRow
from forkpoint.base.records import DAY
from forkpoint.features.events import concept_id
from forkpoint.feeds.reports import Infusion

MOST_SPELLS = 40
KEPT = 2 * DAY


class Spell(NamedTuple):
    concept: str
    start: int
    end: int | None
    """With None, it lasts until the drug's next spell begins."""
    rate: float | None
    """None if it is not known."""
    amended: bool = False
    """Its start or end has been corrected, so that only another correction counts there."""

    def restated(self, time: int) -> list[EventRow]:
        """For a new stay, if it is still running when that begins."""
        if self.end is None or self.end <= time:
            return []
        return [_event(self.concept, time, self.rate, 0), _event(self.concept, self.end, 0, 0)]


def rate_events(spells: list[Spell], given: Infusion, weight: float) -> list[EventRow]:
    """The events that bring the drug's rate up to date. `spells` is the patient's recent ones, which this changes."""
    rate = given.rate / weight if given.by_weight else given.rate
    new = Spell(given.concept, given.start, given.end, None if math.isnan(rate) else rate)
    before = [it for it in spells if it.concept == given.concept]
    # A record with the same start is the same administration, sent again or brought up to date.
    same = [
        it
        for it in before
        if it.start == new.start and (None in (it.end, new.end) or it.end == new.end or it.rate == new.rate)
    ][:1]
    if same and same[0].end is not None and new.end is None and not given.retracted:
        new = new._replace(end=same[0].end)
    after = [it for it in before if it not in same] + [new] * (not given.retracted)
    was, now = _steps(before), _steps(after)
    changed = [
        time for time in sorted({*was, *now}) if (time in was and was[time] != _rate(after, time)) or time not in was
    ]
    amended = {time for it in before if it.amended for time in (it.start, it.end)}
    # A rate that begins where another ended outranks that end, so the usual change needs no correction.
    corrected = {time for time in changed if time in amended or (time in was and was[time] != 0)}
    events = [_event(given.concept, time, _rate(after, time), CORRECTED * (time in corrected)) for time in changed]
    after = [it._replace(amended=it.amended or bool((corrected | amended) & {it.start, it.end})) for it in after]
    after.sort(key=lambda it: it.start)
    newest = max((it.start for it in after), default=0)
    kept = [it for it in after if it.start == newest or (it.end or it.start) > newest - KEPT][-MOST_SPELLS:]
    spells[:] = [it for it in spells if it.concept != given.concept] + kept
    return events


def _steps(spells: list[Spell]) -> dict[int, float | None]:
    return {time: _rate(spells, time) for it in spells for time in (it.start, it.end) if time is not None}


def _rate(spells: list[Spell], time: int) -> float | None:
    latest = max((it.start for it in spells if it.start <= time), default=None)
    rates = [it.rate for it in spells if (it.start == latest if it.end is None else it.start <= time < it.end)]
    return None if None in rates else math.fsum(rate or 0 for rate in rates)


def _event(concept: str, time: int, rate: float | None, status: int) -> EventRow:
    return time, time, math.nan if rate is None else rate, concept_id(concept), status
