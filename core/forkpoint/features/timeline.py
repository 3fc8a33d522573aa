"""A cohort as a live feed would have sent it: admission, then events as they became known, then discharge."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forkpoint.base.compiled import compiled
from forkpoint.base.records import NO_TIME, Flags, Floats, Ints
from forkpoint.cohort.cohort import Cohort
from forkpoint.cohort.concepts import ADMISSION, DISCHARGE, OLDEST_AGE, SEPSIS_ONSET
from forkpoint.cohort.stays import KNOWN_ON_ADMISSION
from forkpoint.features.events import EVENT, Events, concept_id, make_events

WHITE = r"white|caucasian"
NOT_STATED = r"unknown|unable|declined|not specified"


class Timeline:
    def __init__(self, cohort: Cohort, onsets: Ints | None = None) -> None:
        """`onsets` of sepsis, one for each stay, replace any that the cohort has."""
        self._cohort, self._replaces_onsets = cohort, onsets is not None
        self._recorded = cohort.events["concept"].cat.categories.tolist()
        self._ids = np.array([concept_id(name) for name in self._recorded], np.uint32)
        added = {name: (values, cohort.admitted) for name, values in facts_on_admission(cohort.stays).items()}
        if onsets is not None:
            added[SEPSIS_ONSET] = np.where(onsets == NO_TIME, np.nan, 1), onsets
        added[DISCHARGE] = np.ones(len(cohort.left)), cohort.left
        self._added_names = list(added)
        self._added = np.column_stack([make_events(concept_id(name), v, t, t, False) for name, (v, t) in added.items()])

    def events(self, stays: Ints, concepts: Collection[str] | None = None) -> tuple[Events, Ints]:
        """The events of these stays, and where each stay's begin."""
        wanted, wanted_added = (
            np.array([concepts is None or name in concepts for name in names])
            for names in (self._recorded, self._added_names)
        )
        wanted[self._recorded.index(SEPSIS_ONSET)] &= not self._replaces_onsets
        columns = self._cohort.columns
        table = (columns["concept"], columns["time"], columns["available"], columns["value"], columns["secondary"])
        starts = self._cohort.event_offsets
        room = np.empty(int((starts[stays + 1] - starts[stays]).sum()) + len(stays) * len(self._added_names), EVENT)
        offsets = _gather(stays, starts, table, self._ids, wanted, self._added, wanted_added, room)
        return room[: offsets[-1]], offsets


def facts_on_admission(stays: pd.DataFrame) -> dict[str, Floats]:
    """By concept. NaN is not known."""
    ethnicity = stays["ethnicity"].str.lower()
    not_white = (
        (~ethnicity.str.contains(WHITE)).astype(float).mask(ethnicity.isna() | ethnicity.str.contains(NOT_STATED))
    )
    facts = {name: stays[name] for name in KNOWN_ON_ADMISSION}
    facts |= {
        "age": stays["age"].clip(upper=OLDEST_AGE),
        "male": (stays["sex"] == "M").astype(float).where(stays["sex"].isin(["F", "M"])),
        "not_white": not_white,
    }
    return {ADMISSION: np.ones(len(stays))} | {name: fact.to_numpy(np.float64) for name, fact in facts.items()}


@compiled
def _gather(
    stays: Ints,
    starts: Ints,
    table: tuple[Ints, Ints, Ints, Floats, Flags],
    ids: NDArray[np.uint32],
    wanted: Flags,
    added: Events,
    wanted_added: Flags,
    events: Events,
) -> Ints:
    """Fill `events`. The last of a stay's `added` comes after its recorded events, and the others before."""
    concept, time, available, value, secondary = table
    offsets, count = np.zeros(len(stays) + 1, np.int64), 0
    for position, stay in enumerate(stays):
        for extra in range(len(wanted_added)):
            if extra == len(wanted_added) - 1:
                for index in range(starts[stay], starts[stay + 1]):
                    if wanted[concept[index]]:
                        event = events[count]
                        event["time"], event["known"], event["value"] = time[index], available[index], value[index]
                        event["concept"], event["secondary"] = ids[concept[index]], secondary[index]
                        count += 1
            if wanted_added[extra] and not np.isnan(added[stay, extra]["value"]):
                events[count] = added[stay, extra]
                count += 1
        offsets[position + 1] = count
    return offsets
