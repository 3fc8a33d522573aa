"""A cohort as a live feed would have sent it: admission, then events as they became known, then discharge."""

import numpy as np

from forkpoint.base.records import Ints, offsets_of
from forkpoint.cohort.cohort import Cohort, microseconds
from forkpoint.cohort.concepts import ADMISSION, DISCHARGE
from forkpoint.features.events import EVENT, Events, concept_id, make_events

OLDEST_AGE = 90
"""De-identified records do not tell older ages apart."""


def timeline(cohort: Cohort, part: slice = slice(None)) -> tuple[Events, Ints]:
    """The events of these consecutive stays, and where each stay's begin."""
    first, end, _ = part.indices(len(cohort.stays))
    starts = cohort.event_offsets[first : end + 1]
    table, stays = cohort.events[starts[0] : starts[-1]], cohort.stays[part]
    ids = np.array([concept_id(name) for name in table["concept"].cat.categories], np.uint32)
    recorded = make_events(
        ids[table["concept"].cat.codes.to_numpy()],
        table["value"].to_numpy(),
        microseconds(table["time"]),
        microseconds(table["available"]),
        table["secondary"].to_numpy(),
    )
    admitted, left = microseconds(stays["admitted"]), cohort.left[part]
    offsets = offsets_of(np.diff(starts) + 3)
    added = (
        (offsets[:-1], make_events(concept_id(ADMISSION), 1, admitted, admitted, False)),
        (
            offsets[:-1] + 1,
            make_events(concept_id("age"), stays["age"].clip(upper=OLDEST_AGE), admitted, admitted, False),
        ),
        (offsets[1:] - 1, make_events(concept_id(DISCHARGE), 1, left, left, False)),
    )
    events, vacant = np.empty(offsets[-1], EVENT), np.ones(offsets[-1], bool)
    for places, extra in added:
        events[places], vacant[places] = extra, False
    # Copied as whole records, not field by field.
    whole = np.dtype((np.void, EVENT.itemsize))
    events.view(whole)[vacant] = recorded.view(whole)
    return events, offsets
