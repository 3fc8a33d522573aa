"""Made-up records, written by the minute since admission."""

import pandas as pd

from forkpoint.cohort import Cohort

ADMITTED = pd.Timestamp("2150-03-01 08:00")


def at(minutes):
    return ADMITTED + pd.Timedelta(minutes=minutes)


def cohort_of(events_by_stay, hours=12, **columns):
    """Events are (minute, concept, value), then perhaps the minute available and whether secondary."""
    names = list(events_by_stay)
    stays = {"stay_id": names, "subject_id": names, "admitted": ADMITTED, "discharged": at(60 * hours)}
    stays |= {"died_at": pd.NaT, "last_seen": pd.NaT, "age": 60.0, "sex": "F", **columns}
    rows = [
        (stay, at(minute), at(more[0] if more else minute), concept, value, len(more) > 1 and more[1])
        for stay, events in events_by_stay.items()
        for minute, concept, value, *more in events
    ]
    events = pd.DataFrame(rows, columns=["stay_id", "time", "available", "concept", "value", "secondary"])
    return Cohort.build(pd.DataFrame(stays), events, source="test", simulated=False)


def low_maps(until_hour, value=58):
    """Three early low readings, then one each hour."""
    return [(minute, "map", value) for minute in (5, 10, *range(50, 60 * until_hour, 60))]
