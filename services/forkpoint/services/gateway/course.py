"""One stay over time."""

import time

import numpy as np

from forkpoint.base.moments import as_datetime
from forkpoint.base.records import HOUR, MINUTE
from forkpoint.features.events import concept_id
from forkpoint.features.feature_sets import spec_of
from forkpoint.services.gateway import views
from forkpoint.services.gateway.alert_book import AlertBook
from forkpoint.services.gateway.board import SILENT, Board

SHOWN, STEP, MOST_POINTS = 72 * HOUR, 5 * MINUTE, 1500
_SPEC = spec_of()


def course_of(board: Board, book: AlertBook, stay_id: str) -> views.Course:
    patient, events, now = board.patient(stay_id), board.history(stay_id), int(1e6 * time.time())
    start = max(now - SHOWN, int(1e6 * patient.admitted.timestamp()))
    known = events[events["known"] <= now]
    known = known[np.lexsort((known["value"], known["time"]))]

    def points(*concepts: str, with_earlier: bool = False) -> list[views.Point]:
        own = known[np.isin(known["concept"], [concept_id(name) for name in concepts])]
        own = own[max(0, int(np.searchsorted(own["time"], start)) - with_earlier) :]
        rows = dict.fromkeys(own[::-1][:: len(own) // MOST_POINTS + 1][::-1][["time", "value"]].tolist())
        return [
            views.Point(time=as_datetime(max(when, start)), value=None if np.isnan(value) else value)
            for when, value in rows
        ]

    drugs = {name: rates for name in _SPEC.vasopressors if (rates := points(name, with_earlier=True))}
    regions = (
        []
        if patient.why == SILENT
        else board.regions(patient.model, events, np.append(np.arange(start, now, STEP), now))
    )
    return views.Course(
        patient=patient,
        readings=board.readings(patient.model, events, now),
        map=points("map"),
        fluids=points(*_SPEC.fluids),
        vasopressors=drugs,
        regions=regions,
        alerts=book.of_stay(stay_id),
    )
