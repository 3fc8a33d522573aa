"""From a source table's mapped rows to clean ones: each in a stay, with its times and its value."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from forkpoint.base.cells import Locate, distinct_labels
from forkpoint.base.dates import Dates
from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import column_name
from forkpoint.base.records import HOUR, MINUTE, NO_TIME, Flags, Ints, offsets_of
from forkpoint.cohort.sources.assembly import needs_assembly
from forkpoint.cohort.sources.codes import MEANING, Coder
from forkpoint.cohort.sources.source_map import Layout, SourceMap
from forkpoint.cohort.sources.times import read_times
from forkpoint.cohort.sources.values import Values, passes
from forkpoint.cohort.sources.verdicts import OUTSIDE, Verdicts
from forkpoint.cohort.stays import microseconds

CleanRows: TypeAlias = tuple[dict[str, NDArray[Any]], pa.Table]
"""The readings that are events as they stand, and the rows that need assembly."""
NOT_BOLUSES = ("urine", "operating_room_blood")


@dataclass(frozen=True)
class Setting:
    """What all the tables of one source share."""

    stays: pd.DataFrame
    source_map: SourceMap
    dates: Dates
    notes: Counter[str]
    strict: bool
    """A site's own export can be mended, so what a database would have dropped and counted is refused."""


class RowReader:
    def __init__(self, table: str, coder: Coder, setting: Setting, *, semicolons: bool) -> None:
        self._layout: Layout = setting.source_map.tables[table]
        self._table, self._coder, self._setting = table, coder, setting
        self._values = Values(self._layout, setting.source_map, strict=setting.strict, semicolons=semicolons)
        stays = setting.stays
        self._admitted, self._discharged = microseconds(stays["admitted"]), microseconds(stays["discharged"])
        self._stay_ids = pd.Index(stays["stay_id"])
        subject, self._subject_ids = pd.factorize(stays["subject_id"])
        self._by_subject, self._subject_starts = np.argsort(subject), offsets_of(np.bincount(subject))

    def clean(self, rows: pd.DataFrame, where: Locate) -> CleanRows:
        layout, source_map, meanings = self._layout, self._setting.source_map, self._coder.meanings[:]
        names, rules = list(source_map.readable), [known.rule for known in meanings]
        concepts = [source_map.readable[rule.concept] for rule in rules]
        meaning = rows[MEANING].to_numpy(np.int64)

        def each(by_meaning: list[int] | list[bool]) -> NDArray[Any]:
            return np.asarray(np.array(by_meaning).take(meaning))

        concept = each([names.index(rule.concept) for rule in rules])
        verdicts = Verdicts(concept, names, self._setting.notes)
        self._apply_filters(rows, meaning, verdicts)
        stay = self._named_stays(rows, verdicts, where)
        time, available, ended = read_times(
            rows, layout, self._admitted[stay], self._setting.dates, verdicts, where, strict=self._setting.strict
        )
        self._refuse(time == NO_TIME, "no time", verdicts, where)

        is_amount = each([known.kind == "amount" for known in concepts])
        lasts = each([known.kind == "infusion" or known.is_state for known in concepts])
        is_bolus = is_amount & ~np.isin(concept, [names.index(name) for name in NOT_BOLUSES])
        ends = ended != NO_TIME
        self._refuse(ends & (ended < time) & (lasts | is_amount), "the end is before the time", verdicts, where)
        minutes = source_map.longest_bolus_minutes
        verdicts.drop(is_bolus & ends & (ended > time + minutes * MINUTE), f"given over more than {minutes:g} minutes")
        if layout.amount_known_at_end:
            available = np.where(is_amount, np.maximum(available, ended), available)
        lapse = each([round(HOUR * (rule.lapse_hours or layout.lapse_hours or 0)) for rule in rules])
        # The team knows what it gives, however late it charts it.
        available = np.where(lasts & (lapse > 0), time, available)

        look_back = each([round(HOUR * known.look_back_hours) for known in concepts])
        # What began in a stay and has no end may have begun long before admission.
        until = np.where(lasts & ~ends & (stay >= 0), np.iinfo(np.int64).max // 2, np.where(lasts & ends, ended, time))
        row, stay = self._near_stays(rows, stay, time, until + look_back, verdicts)
        value, by_weight = self._values.read(rows, meaning, meanings, verdicts, where)
        # In a site's own export, a rate of 0 that takes no time is how a stop is written.
        stops = (instant := lasts & (ended == time)) & (value == 0) & self._setting.strict
        verdicts.drop(instant & ~stops, "ended as it began")
        columns = {"time": time, "available": available, "concept": concept, "value": value}
        columns["secondary"] = each([rule.secondary for rule in rules])
        more = {"ended": np.where(lasts & ~stops, ended, NO_TIME), "lapse": lapse, "by_weight": by_weight}

        assembled = each([needs_assembly(rule.concept, known) for rule, known in zip(rules, concepts, strict=True)])
        ready, raw = (np.flatnonzero((verdicts.kept & (assembled == wanted))[row]) for wanted in (False, True))
        events = {name: cells[row[ready]] for name, cells in columns.items()} | {"stay": stay[ready]}
        others = {name: cells[row[raw]] for name, cells in (columns | more).items()} | {"stay": stay[raw]}
        others["weight"] = self._values.weights(rows, where)[row[raw]]
        others["identity"] = self._identities(rows, meaning, row[raw])
        return events, pa.table(others)

    def _identities(self, rows: pd.DataFrame, meaning: Ints, chosen: Ints) -> NDArray[np.uint64]:
        """The same for rows that may be one written twice. Two drains, or two orders, may have like rows."""
        meanings = self._coder.meanings[:]
        sources = [
            f"{self._table} {'' if it.rule.concept in it.rule.codes else column_name(it.code)}" for it in meanings
        ]
        identities = pd.util.hash_array(np.array(sources, object))[meaning[chosen]]
        if self._layout.order in rows:
            positions, orders = distinct_labels(rows[self._layout.order].take(chosen))
            identities ^= pd.util.hash_array(np.array(orders, object))[positions]
        return np.asarray(identities)

    def _apply_filters(self, rows: pd.DataFrame, meaning: Ints, verdicts: Verdicts) -> None:
        for drop in self._setting.source_map.drop:
            if drop.table in (None, self._table) and drop.column in rows:
                verdicts.drop(passes(rows, drop), drop.reason)
        rules = [known.rule for known in self._coder.meanings]
        for only in dict.fromkeys(rule.only for rule in rules if rule.only):
            verdicts.drop(
                np.array([rule.only == only for rule in rules])[meaning] & ~passes(rows, only), only.otherwise
            )

    def _named_stays(self, rows: pd.DataFrame, verdicts: Verdicts, where: Locate) -> Ints:
        """-1 where a row names none."""
        if self._layout.stay not in rows:
            return np.full(len(rows), -1)
        positions, ids = distinct_labels(rows[self._layout.stay])
        stay, blank = self._stay_ids.get_indexer(pd.Index(ids))[positions], (np.array(ids, object) == "")[positions]
        if not self._layout.subject:
            self._refuse(blank, f"{self._layout.stay} is empty", verdicts, where)
        strays = (stay < 0) & ~blank & verdicts.kept
        if self._setting.strict and self._setting.source_map.other_stays == "refuse" and strays.any():
            raise ForkpointError(
                f"{where(int(strays.argmax()))}: there is no stay {ids[positions[strays.argmax()]][:40]!r} among the "
                'stays. If that file is meant to hold only some, put other_stays = "drop" in a map file'
            )
        verdicts.drop(strays, "no such stay")
        return np.asarray(stay)

    def _near_stays(
        self, rows: pd.DataFrame, stay: Ints, time: Ints, matters_until: Ints, verdicts: Verdicts
    ) -> tuple[Ints, Ints]:
        """Pairs of a row and a stay. A result from the day between two stays may belong to both."""
        row = np.flatnonzero((stay >= 0) & verdicts.kept)
        loose, stay = np.flatnonzero((stay < 0) & verdicts.kept), stay[row]
        if len(loose):
            positions, ids = distinct_labels(rows[self._layout.subject or ""].take(loose))
            subject = self._subject_ids.get_indexer(pd.Index(ids))[positions]
            counts = np.where(subject < 0, 0, np.diff(self._subject_starts)[subject])
            places = np.arange(counts.sum()) + np.repeat(
                self._subject_starts[subject] - offsets_of(counts)[:-1], counts
            )
            row, stay = np.append(row, np.repeat(loose, counts)), np.append(stay, self._by_subject[places])
        near = (time[row] <= self._discharged[stay]) & (matters_until[row] >= self._admitted[stay])
        placed = np.zeros(len(rows), bool)
        placed[row[near]] = True
        verdicts.drop(~placed, OUTSIDE)
        return row[near], stay[near]

    def _refuse(self, rows: Flags, fault: str, verdicts: Verdicts, where: Locate) -> None:
        if self._setting.strict and (faulty := rows & verdicts.kept).any():
            raise ForkpointError(f"{where(int(faulty.argmax()))}: {fault}")
        verdicts.drop(rows, fault)
