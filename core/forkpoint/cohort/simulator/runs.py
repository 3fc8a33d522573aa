"""Simulated wards, as a cohort."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from forkpoint.base.progress import Progress, silent
from forkpoint.base.records import HOUR, MINUTE, NO_TIME, TIME, Floats, Ints, offsets_of
from forkpoint.base.threads import map_ahead
from forkpoint.cohort.cohort import Cohort
from forkpoint.cohort.concepts import catalogue
from forkpoint.cohort.simulator.patients import CaseMix
from forkpoint.cohort.simulator.ward import HOURS, Ward, ward_sizes
from forkpoint.cohort.stays import checked_stays
from forkpoint.cohort.storage import About, Summary, event_part, new_cohort_folder, write_events, write_rest

FIRST_ADMISSION = np.datetime64("2100-01-01", "us").astype(np.int64)
LONGEST_HOSPITAL_HOURS = 29 * 24
WARDS_PER_REPORT = 8


def simulate_icu(patients: int, seed: int = 0, *, study: CaseMix = "hypotension", effects: bool = True) -> Cohort:
    """One stay for each patient. In the sepsis `study` all are infected. With `effects` off, no treatment works."""
    stays, events = zip(*_wards(patients, seed, study, effects, silent), strict=True)
    return Cohort.of(pd.concat(stays), pa.Table.from_batches(events).to_pandas(split_blocks=True), _about(effects))


def write_simulated_icu(
    out: str | Path,
    patients: int,
    seed: int = 0,
    *,
    study: CaseMix = "hypotension",
    effects: bool = True,
    progress: Progress = silent,
) -> Summary:
    """The same cohort, written a ward at a time."""
    stays: list[pd.DataFrame] = []

    def parts() -> Iterator[pa.RecordBatch]:
        for ward, events in _wards(patients, seed, study, effects, progress):
            stays.append(ward)
            yield events

    with new_cohort_folder(Path(out)) as draft:
        count, about = write_events(draft, parts()), _about(effects)
        return write_rest(draft, checked_stays(pd.concat(stays), about.source), about, count)


def _about(effects: bool) -> About:
    return About(source="simulated ICU" + ", with no treatment effects" * (not effects), simulated=True)


def _wards(
    patients: int, seed: int, study: CaseMix, effects: bool, progress: Progress
) -> Iterator[tuple[pd.DataFrame, pa.RecordBatch]]:
    starts = offsets_of(ward_sizes(patients, study))
    admitted = FIRST_ADMISSION + np.cumsum(np.random.default_rng(seed).integers(30, 210, patients)) * MINUTE

    def simulate(number: int) -> tuple[pd.DataFrame, pa.RecordBatch]:
        names = [f"sim{seed}-{patient + 1:06d}" for patient in range(starts[number], starts[number + 1])]
        return _records(names, admitted[starts[number] : starts[number + 1]], (seed, number), study, effects)

    for number, ward in enumerate(map_ahead(simulate, range(len(starts) - 1)), 1):
        if number % WARDS_PER_REPORT == 0:
            progress(f"Simulated {starts[number]:,} of {patients:,} patients")
        yield ward


def _records(
    names: list[str], admitted: Ints, seed: tuple[int, int], study: CaseMix, effects: bool
) -> tuple[pd.DataFrame, pa.RecordBatch]:
    concepts, log = list(catalogue().concepts), []

    def record(concept: str, patients: Ints, taken: Ints, known: Ints, values: Floats) -> None:
        log.append((patients, np.full(len(patients), concepts.index(concept), np.int8), taken, known, values))

    ward = Ward(len(names), seed, study, record, effects=effects)
    for _ in ward.hours():
        pass
    died, last_seen = _fates(ward)
    left = np.minimum(60 * ward.left_at, last_seen)
    stay, concept, taken, known, value = map(np.concatenate, zip(*log, strict=True))
    order = np.flatnonzero(taken < left[stay])
    # Two stable sorts of small integers, which NumPy does by counting.
    for key in (known, stay):
        order = order[np.argsort(key[order].astype(np.uint16), kind="stable")]
    start = admitted[stay := stay[order]]
    events = {
        "stay": stay,
        "concept": concept[order],
        "value": value[order],
        "secondary": np.zeros(len(order), bool),
    }
    events |= {"time": start + taken[order] * MINUTE, "available": start + known[order] * MINUTE}
    times = {
        "admitted": admitted,
        "discharged": admitted + left * MINUTE,
        "last_seen": admitted + last_seen * MINUTE,
        "died_at": np.where(died, admitted + last_seen * MINUTE, NO_TIME),
    }
    stays = ward.facts.assign(
        stay_id=names, subject_id=names, **{name: time.view(TIME) for name, time in times.items()}
    )
    return stays, event_part(names, concepts, events)


def _fates(ward: Ward) -> tuple[Ints, Ints]:
    """Who dies, and the minute of each death or hospital discharge. A death comes after its hour's treatments."""
    random, count = ward.random, len(ward.present)
    endurance = random.exponential(size=count)
    hours_lived = (ward.hazard[1:] < endurance).sum(axis=0)
    later = (HOURS + random.gamma(1.5, 90, count)).clip(max=LONGEST_HOSPITAL_HOURS) * HOUR // MINUTE
    minute = np.where(hours_lived < HOURS, 60 * hours_lived + random.integers(20, 60, count), later)
    return ward.hazard[-1] + ward.patients.later_hazard >= endurance, minute.astype(np.int64)
