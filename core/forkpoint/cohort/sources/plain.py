"""A plain cohort: a site's own export, as one file of stays and one of events."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

from forkpoint.base.cells import Column, as_flags, spelled
from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import column_name
from forkpoint.cohort.concepts import ADMISSION, DISCHARGE
from forkpoint.cohort.sources.download import SmallTable, require_table
from forkpoint.cohort.sources.reader import OpenTable, Reader
from forkpoint.cohort.sources.source_map import Rule, SourceMap
from forkpoint.cohort.sources.times import bare_dates, require_clock_times
from forkpoint.cohort.sources.verdicts import IMPOSSIBLE, IMPOSSIBLE_RATE, OUTSIDE
from forkpoint.cohort.stays import microseconds

FLAGS = ("surgical_icu", "emergency", "urgent", "readmission")
OPTIONAL = ("subject_id", "died_at", "last_seen", "age", "sex", "weight_kg", "ethnicity", "hours_before_icu", *FLAGS)
SEXES = dict.fromkeys(["f", "female", "w", "woman"], "F") | dict.fromkeys(["m", "male", "man"], "M")
NO_SEX = ("u", "unknown", "o", "other", "x", "d", "diverse", "undisclosed")
TIMES = ("admitted", "discharged", "died_at", "last_seen")
STAY_LOOKALIKES = {
    "died_at": r"(^|_)(died|dead|death|deceased|expired?|mortality|outcome|survived|dod$)",
    "subject_id": r"^(patient|subject|person)_?(id)?$|^mrn$",
    "weight_kg": r"^(body_|admission_)?weight",
}
EVENT_LOOKALIKES = {
    "end": r"^(end|stop)(ed|ped)?_?(time|at|date)*$",
    "available": r"^(available|result|store)d?(ed)?_?(time|at)$",
}
CODES_COMPARED = 2000
LIKENESS = 0.85
TELLING_ROWS = 10
"""Fewer faulty rows than this may be artefacts, even if they are most of the rows."""


class Plain(Reader):
    maps = ("plain",)
    strict = True

    def completed(self, source_map: SourceMap) -> SourceMap:
        own_names = tuple(
            Rule(concept=name, codes=(name, concept.label, *concept.also))
            for name, concept in source_map.readable.items()
            if name not in (ADMISSION, DISCHARGE)
        )
        return source_map.model_copy(update={"rules": source_map.rules + own_names})

    def stays(self) -> pd.DataFrame:
        table = self.small_table("stays", ["stay_id", "admitted", "discharged"], OPTIONAL)
        self._check_columns(table.file.path, table.file.columns, table.cells.columns, STAY_LOOKALIKES)
        if "died_at" not in table.file.columns:
            self.notes["stays: kept, but with no died_at column, so all count as survivors"] = len(table.cells)
        table.settle_date_order(TIMES)
        stay_id = table.labels("stay_id")
        times = {name: table.times(name) for name in TIMES}
        for name in ("admitted", "discharged"):
            require_clock_times(name, table.cells[name], microseconds(times[name]), table.where)
        for name in ("died_at", "last_seen"):
            times[name] = self._within_day(table.cells[name], times[name], times["discharged"])
        # Someone who died in the ICU may have no discharge.
        times["discharged"] = times["discharged"].fillna(times["died_at"])
        table.cells["age"] = table.labels("age").str.replace(r"^(>\s*89|90\s*\+)$", "90", regex=True)
        stays = pd.DataFrame(
            {
                "stay_id": stay_id,
                "subject_id": table.labels("subject_id") if "subject_id" in table.file.columns else stay_id,
                **times,
                "age": self._within_range(table, "age", "age"),
                "weight": self._within_range(table, "weight_kg", "weight"),
                "hours_before_icu": self._within_range(table, "hours_before_icu", "hours_before_icu"),
                "sex": self._sexes(table),
                "ethnicity": table.labels("ethnicity"),
                **{name: as_flags(name, table.cells[name], table.where) for name in FLAGS},
            }
        )
        for name in ("stay_id", "subject_id", "admitted"):
            table.refuse(stays[name].isna(), f"{name} is empty")
        for name in ("discharged", "died_at", "last_seen"):
            table.refuse(stays[name] < stays["admitted"], f"{name} is before admitted")
        repeated = stays.duplicated()
        table.refuse(stay_id.duplicated() & ~repeated, "this stay_id is on an earlier row too, with other values")
        self.notes["stays: dropped, repeated row"] = int(repeated.sum())
        return stays[~repeated]

    def open(self, table: str, required: Sequence[str]) -> OpenTable | None:
        opened, layout = super().open(table, required), self.map.tables[table]
        if opened and (layout.end, layout.available) == ("end", "available"):
            self._check_columns(require_table(self.folder, table), opened.columns, layout.columns, EVENT_LOOKALIKES)
        return opened

    def check(self, table: str, mapped: Counter[str], unmapped: Counter[str]) -> None:
        """Faults that no single row shows."""
        path = require_table(self.folder, table, strict=True)
        names = {column_name(code): rule.concept for rule in self.map.rules for code in rule.codes if len(code) > 5}
        for code, count in unmapped.most_common(CODES_COMPARED):
            if close := get_close_matches(column_name(code), names, 1, LIKENESS):
                raise ForkpointError(
                    f"{path} has {count:,} rows of {code[:40]!r}, which is no concept but is like {names[close[0]]}. "
                    'Correct it, or give it a rule in a map file, with the concept "ignore" if it is something else'
                )
        if not mapped:
            raise ForkpointError(f"{path} has no row of a known concept, such as map; a map file can translate codes")
        for name, count in mapped.items():
            if (
                impossible := self.notes[f"{name}: dropped, {IMPOSSIBLE}"] + self.notes[f"{name}: {IMPOSSIBLE_RATE}"]
            ) > max(TELLING_ROWS, count / 2):
                concept = self.map.readable[name]
                raise ForkpointError(
                    f"{path}: {impossible:,} of {count:,} values of {name} are outside {concept.range[0]:g} to "
                    f"{concept.range[1]:g} {concept.unit}; is their unit right?"
                )
        outside = sum(count for note, count in self.notes.items() if note.endswith(OUTSIDE))
        if outside > 0.9 * mapped.total():
            raise ForkpointError(
                f"{path}: {outside:,} of {mapped.total():,} rows are dated outside their stay; "
                "do the two files write dates the same way?"
            )

    def _check_columns(
        self, path: Path, found: Sequence[str], read: Collection[str], lookalikes: dict[str, str]
    ) -> None:
        """An optional column under another name would be ignored, and the result silently wrong."""
        for wanted, pattern in lookalikes.items():
            if wanted not in found and (alike := [n for n in found if n not in read and re.search(pattern, n)]):
                raise ForkpointError(
                    f"{path} has a column {alike[0]} but none named {wanted}; rename it, or if it is something else, "
                    f"add an empty column {wanted}"
                )

    def _within_day(self, cells: Column, time: Column, discharged: Column) -> Column:
        """A date alone means the discharge if that was on the same day, and else the day's end."""
        end = (time + pd.Timedelta(days=1, seconds=-1)).mask(discharged.dt.floor("D") == time, discharged)
        all_midnight = cells.dtype != "str" and (time.dropna() == time.dropna().dt.floor("D")).all()
        return time.mask(bare_dates(cells, microseconds(time)) | all_midnight, end)

    def _within_range(self, table: SmallTable, column: str, concept: str) -> Column:
        values, (low, high) = table.numbers(column), self.map.readable[concept].range
        impossible = (values < low) | (values > high)
        self.notes[f"{column} of a stay: dropped, {IMPOSSIBLE}"] = int(impossible.sum())
        return values.mask(impossible)

    def _sexes(self, table: SmallTable) -> Column:
        written = spelled(table.cells["sex"])
        sex = written.map(SEXES)
        table.refuse(written.notna() & sex.isna() & ~np.isin(written, NO_SEX), "sex must be F, M, other or empty")
        return sex
