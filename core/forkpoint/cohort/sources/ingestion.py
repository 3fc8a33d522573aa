"""From a source to a stored cohort. Memory does not grow with the number of rows."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from forkpoint.base.dates import DateOrder, Dates
from forkpoint.base.errors import ForkpointError
from forkpoint.base.progress import Progress, silent
from forkpoint.base.records import TIME
from forkpoint.base.threads import read_ahead
from forkpoint.cohort.sources.assembly import Assembly, scratch_database
from forkpoint.cohort.sources.codes import POSITION, Coder
from forkpoint.cohort.sources.eicu import Eicu
from forkpoint.cohort.sources.meds import Meds
from forkpoint.cohort.sources.mimic import Mimic3, Mimic4
from forkpoint.cohort.sources.plain import Plain
from forkpoint.cohort.sources.reader import OpenTable, Reader
from forkpoint.cohort.sources.rows import CleanRows, RowReader, Setting
from forkpoint.cohort.sources.sorting import EventSorter
from forkpoint.cohort.stays import checked_stays, microseconds
from forkpoint.cohort.storage import About, Summary, event_part, new_cohort_folder, write_events, write_rest

Kind: TypeAlias = Literal["mimic3", "mimic4", "eicu", "meds", "csv"]
READERS: dict[str, type[Reader]] = {"mimic3": Mimic3, "mimic4": Mimic4, "eicu": Eicu, "meds": Meds, "csv": Plain}
OPEN_ENDED = pd.Timestamp("2999-01-01")
CODES_NAMED = 20
ROWS_PER_REPORT = 10_000_000


def ingest(
    kind: Kind,
    source: str | Path,
    out: str | Path,
    *,
    site_map: str | Path | None = None,
    date_order: DateOrder | None = None,
    progress: Progress = silent,
) -> Summary:
    """Read the folder `source`, and write a cohort to the new folder `out`, whole or not at all."""
    if kind not in READERS:
        raise ForkpointError(f"there is no reader for {kind!r}; use one of {', '.join(READERS)}")
    if not Path(source).is_dir():
        raise ForkpointError(f"there is no folder {source}")
    with new_cohort_folder(Path(out)) as draft, scratch_database(draft) as database, TemporaryFile(dir=draft) as spill:
        reader = READERS[kind](Path(source), Path(site_map) if site_map else None, Dates(date_order), database)
        progress("Reading the stays")
        stays = _usable_stays(reader)
        # Every file is found, and its header checked, before the long work starts.
        tables = {name: reader.open(name, _required(reader, name)) for name in reader.map.tables}
        columns = {column for table in tables.values() if table for column in table.columns}
        if unknown := [column for column in reader.map.site_columns if column not in columns]:
            raise ForkpointError(f"{site_map} tests a column {unknown[0]}, which no table of events has")
        setting = Setting(stays, reader.map, reader.dates, reader.notes, reader.strict)
        admitted = microseconds(stays["admitted"])
        assembly, sorter = Assembly(database, reader.map.readable), EventSorter(spill, admitted)
        assembly.add_weights(admitted, stays["weight"].to_numpy())
        for name, table in tables.items():
            if table:
                for events, others in _clean_rows(name, table, reader, setting, progress):
                    sorter.add(events)
                    assembly.add(others)
            else:
                progress(f"There is no {name} table, so its events are missing")

        progress("Turning orders into changes of rate")
        assembly.finish(reader.notes)
        for events in assembly.events():
            sorter.add(events)
        progress("Sorting and writing the events")
        count, stays = _write(draft, sorter, reader.judge_records(stays, assembly), list(reader.map.catalogue.concepts))
        about = About(
            source=kind, simulated=False, notes=dict(sorted((+reader.notes).items())), concepts=reader.map.concepts
        )
        return write_rest(draft, checked_stays(stays, str(source)), about, count)


def _usable_stays(reader: Reader) -> pd.DataFrame:
    """In the cohort's order, with the reader's own columns too."""
    stays = reader.stays()
    still_open = stays["discharged"].isna()
    stays = stays.assign(
        discharged=stays["discharged"].fillna(OPEN_ENDED),
        outcome_recorded=stays.get("outcome_recorded", True) & ~still_open,
        weight=stays.get("weight", np.nan),
    )
    usable = stays[["stay_id", "subject_id"]].notna().all(axis=1) & (stays["admitted"] <= stays["discharged"])
    reader.notes["stays: dropped, no id or no admission before the discharge"] = int((~usable).sum())
    reader.notes["stays: kept, but not yet discharged, so the outcome is unknown"] = int((usable & still_open).sum())
    stays["weight"] = stays["weight"].where(stays["weight"].between(*reader.map.readable["weight"].range))
    checked = checked_stays(stays[usable], str(reader.folder))
    return checked.merge(stays.loc[usable, ["stay_id", *stays.columns.difference(checked.columns)]], on="stay_id")


def _write(draft: Path, sorter: EventSorter, stays: pd.DataFrame, concepts: list[str]) -> tuple[int, pd.DataFrame]:
    """The number of events, and the stays. One that is still open now lasts until its last event."""
    stay_ids, last = stays["stay_id"].tolist(), microseconds(stays["admitted"]).copy()

    def parts() -> Iterator[pa.RecordBatch]:
        for events in sorter.parts():
            np.maximum.at(last, events["stay"], events["available"])
            yield event_part(stay_ids, concepts, events)

    count = write_events(draft, parts())
    return count, stays.assign(discharged=stays["discharged"].mask(stays["discharged"] == OPEN_ENDED, last.view(TIME)))


def _required(reader: Reader, table: str) -> list[str]:
    layout = reader.map.tables[table]
    named = [*layout.columns, *(drop.column for drop in reader.map.drop if drop.table == table)]
    return [name for name in dict.fromkeys(named) if name not in layout.optional_columns]


def _clean_rows(
    name: str, table: OpenTable, reader: Reader, setting: Setting, progress: Progress
) -> Iterator[CleanRows]:
    layout = reader.map.tables[name]
    coder = Coder(name, layout, reader.map)
    tests = [test for rule in coder.rules for test in rule.tests]
    tests += [drop for drop in reader.map.drop if drop.table in (None, name)]
    wanted = [*layout.columns, *coder.value_columns(table.columns), *(test.column for test in tests)]
    columns = [column for column in dict.fromkeys(wanted) if column in table.columns]
    row_reader = RowReader(name, coder, setting, semicolons=table.semicolons)

    def cleaned(rows: pd.DataFrame) -> CleanRows:
        return row_reader.clean(rows, lambda row: table.place(int(rows[POSITION].iloc[row])))

    progress(f"Reading {name}")
    batches = read_ahead(coder.mapped(_reported(table.parts(columns), name, progress)))
    yield from read_ahead(map(cleaned, batches))
    mapped, unmapped, ignored = coder.tally()
    reader.check(name, mapped, unmapped)
    commonest = sorted(unmapped.items(), key=lambda item: (-item[1], item[0]))[:CODES_NAMED]
    reader.notes.update({f"{name} code {code[:80]}: unmapped": count for code, count in commonest})
    reader.notes[f"{name}, other codes: unmapped"] = unmapped.total() - sum(count for _, count in commonest)
    reader.notes[f"{name}: ignored by a rule"] = ignored


def _reported(parts: Iterable[pa.RecordBatch], name: str, progress: Progress) -> Iterator[pa.RecordBatch]:
    rows = 0
    for part in parts:
        if (rows + len(part)) // ROWS_PER_REPORT > rows // ROWS_PER_REPORT:
            progress(f"Reading {name}: {rows + len(part):,} rows so far")
        rows += len(part)
        yield part
