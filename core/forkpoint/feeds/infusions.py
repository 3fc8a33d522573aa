"""Administrations as changes of rate. Two of one drug can overlap, and the end of one must not stop the other."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from forkpoint.alerting.amendments import CORRECTED
from forkpoint.alerting.messages import EventRow
from forkpoint.base.records import DAY
from forkpoint.features.events import concept_id
from forkpoint.feeds.reports import Infusion

MOST_SPELLS = 40
KEPT = 2 * DAY


class Spell(NamedTuple):
    start: int
    end: int | None
    """With None, it lasts until the drug's next spell begins."""
    rate: float | None
    """None if it is not known."""
    record: str = ""


@dataclass
class Drug:
    """A patient's recent administrations of one."""

    spells: list[Spell] = field(default_factory=list)
    amended: list[int] = field(default_factory=list)
    """The times whose rate has been corrected, so that only another correction counts there."""
    corrections: int = 0

    def take(self, given: Infusion, weight: float) -> list[EventRow]:
        """The events that bring its rate up to date."""
        rate = given.rate / weight if given.by_weight else given.rate
        new, before = Spell(given.start, given.end, None if math.isnan(rate) else rate, given.record), self.spells
        same = [it for it in before if _is_same(it, new, given)][:1]
        if same and new.end is None and not given.retracted:
            new = new._replace(end=same[0].end)
        after = sorted([it for it in before if it not in same] + [new] * (not given.retracted), key=lambda it: it.start)
        first, last = min(it.start for it in (new, *same)), max(it.end or math.inf for it in (new, *same))
        was, now = ({t for it in spells for t in it[:2] if t and first <= t <= last} for spells in (before, after))
        events = []
        for time in sorted(was | now):
            old, rate_now = _rate(before, time), _rate(after, time)
            if time not in was or old != rate_now:
                # A rate that begins where another ended outranks that end, so the usual change needs no correction.
                is_correction = time in self.amended or (time in was and old != 0)
                events.append(self._event(given.concept, time, rate_now, is_correction=is_correction))
        newest = max((it.start for it in after), default=0)
        self.spells = [it for it in after if (it.end or it.start) > newest - KEPT][-MOST_SPELLS:]
        return events

    def carry_over(self, concept: str, ended: int, admitted: int) -> list[EventRow]:
        """Into a new stay. One that was left open in the last is forgotten, since nobody may have recorded its end."""
        self.spells = [it for it in self.spells if it.start > ended or (it.end or admitted) > admitted]
        ends = {it.end for it in self.spells if it.start <= ended and it.end}
        return [self._event(concept, time, _rate(self.spells, time)) for time in sorted(ends and {admitted, *ends})]

    def _event(self, concept: str, time: int, rate: float | None, *, is_correction: bool = False) -> EventRow:
        if is_correction:
            self.amended, self.corrections = sorted({*self.amended, time})[-2 * MOST_SPELLS :], self.corrections + 1
        # Of two corrections the one known last stands, so each is known a microsecond after the one before.
        known = time + self.corrections * is_correction
        return time, known, math.nan if rate is None else rate, concept_id(concept), CORRECTED * is_correction


def _is_same(old: Spell, new: Spell, given: Infusion) -> bool:
    """Whether it is that administration, sent again or brought up to date."""
    if old.start == new.start:
        return (
            given.is_update
            or None in (old.end, new.end)
            or old.end == new.end
            or old.rate == new.rate
            or _shares_record(old, new)
        )
    return (
        _shares_record(old, new)
        and (given.retracted or (new.end or -math.inf) > old.start)
        and new.start < (old.end or math.inf)
    )


def _shares_record(old: Spell, new: Spell) -> bool:
    return old.record == new.record != ""


def _rate(spells: list[Spell], time: int) -> float | None:
    latest = max((it.start for it in spells if it.start <= time), default=None)
    rates = [it.rate for it in spells if (it.start == latest if it.end is None else it.start <= time < it.end)]
    return None if None in rates else math.fsum(rate or 0 for rate in rates)
