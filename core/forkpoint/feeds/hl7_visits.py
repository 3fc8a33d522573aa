"""How an ADT message moves its patient into or out of an ICU."""

from forkpoint.feeds.config import FeedConfig
from forkpoint.feeds.hl7_syntax import Segment
from forkpoint.feeds.reports import Movement, PassedOverError, printable

ARRIVALS, OUTPATIENTS = ("A01", "A04", "A06"), ("O", "E", "P", "R")


def movement_in(header: Segment, evn: Segment | None, pv1: Segment, config: FeedConfig) -> tuple[Movement, str, str]:
    """With its time as written, and the place if that is an ICU."""
    trigger, place = header.parts(9, 2)[1], pv1.parts(3, 3)
    in_icu = not place[0] or config.is_icu(place[0])
    movement: Movement
    if pv1[2] in OUTPATIENTS and trigger != "A07" and not (place[0] and in_icu):
        raise PassedOverError("it is of an outpatient's visit")
    if trigger in ("A03", "A07") or (trigger == "A02" and not in_icu):
        movement, stated = "left", pv1[45] if trigger == "A03" else ""
    elif trigger == "A11" or (trigger == "A12" and not in_icu):
        movement, stated = "cancelled", ""
    elif trigger not in (*ARRIVALS, "A02", "A08", "A12", "A13"):
        raise PassedOverError(f"an {trigger[:8]} moves no patient")
    elif not in_icu:
        raise PassedOverError(f"the location {place[0][:40]!r} is no ICU, by the setting icu")
    elif trigger == "A08" and (pv1[45] or not place[0]):
        raise PassedOverError("an update of a visit that has ended, or that has no location, admits nobody")
    else:
        was_in = trigger == "A08" or (trigger == "A02" and config.is_icu(pv1[6]))
        movement = "returned" if trigger in ("A12", "A13") else "present" if was_in else "arrived"
        stated = pv1[44] if trigger in (*ARRIVALS, "A08") else ""
    times = [it for it in (stated, *((evn[6], evn[2]) if evn else ()), header[7]) if it] or [""]
    # Where only the day is stated, the next time that falls on it will do.
    happened = next((it for it in times if it.startswith(times[0]) and len(it) > len("YYYYMMDD")), times[0])
    return movement, happened, printable(" ".join(filter(None, place))) * in_icu
