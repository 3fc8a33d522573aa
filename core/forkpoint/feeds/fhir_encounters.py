"""When a FHIR Encounter has its patient in an ICU."""

import math

from forkpoint.feeds import fhir_shapes as shapes
from forkpoint.feeds.config import FeedConfig
from forkpoint.feeds.fhir_shapes import ERROR, moment
from forkpoint.feeds.reports import Movement, PassedOverError, RefusalError, Report, printable

NOT_ADMITTED = ("AMB", "EMER", "FLD", "HH", "OBSENC", "PRENC", "SS", "VR")


def read_encounter(visit: shapes.Encounter, config: FeedConfig, report: Report) -> None:
    if visit.status in ("planned", "triaged") or visit.kind.code in NOT_ADMITTED:
        raise PassedOverError("it is not an admission")
    if visit.status not in ("arrived", "in-progress", "onleave", "finished", "cancelled", ERROR):
        raise RefusalError("status", f"its status {visit.status[:20]!r} does not say whether the patient is in")
    stops = [it for it in visit.location if it.location.display and it.status not in ("planned", "reserved")]
    in_icu = [it for it in stops if config.is_icu(it.location.display)]
    report.visit, ended = visit.id[:64], visit.period.end * (visit.status == "finished")
    if stops and not in_icu:
        if not (since := stops[-1].period.start or ended):
            raise PassedOverError("none of its locations is an ICU, by the setting icu")
        return report.movements.append(("left", moment(since)))
    elsewhere = [moment(it.period.start) for it in stops if it not in in_icu and it.period.start]
    spells = [(moment(it.period.start or visit.period.start), it) for it in in_icu or [shapes.Stop()]]
    spells.sort(key=lambda it: it[0])
    if visit.status in ("cancelled", ERROR):
        return report.movements.append(("cancelled", spells[-1][0]))
    movements: list[tuple[Movement, int]] = []
    for (start, stop), following in zip(spells, [*(it[0] for it in spells[1:]), math.inf], strict=True):
        movements.append(("arrived" if stop.period.start else "present", start))
        # A move from one ICU bed to the next ends nothing, and nor does a planned end of the visit.
        ends = [moment(it) for it in (ended, stop.period.end * (stop.period.end != visit.period.end)) if it]
        ends += [it for it in elsewhere if it > start and stop.status != "active"]
        if (end := min(ends, default=math.inf)) < following:
            movements.append(("left", int(end)))
        elif following == math.inf and (visit.status == "finished" or stop.status == "completed"):
            raise RefusalError("time", "the patient has left, and it does not say when")
    report.movements = movements
    report.location = printable(spells[-1][1].location.display)
    return None
