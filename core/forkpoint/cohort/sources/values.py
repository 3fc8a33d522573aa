"""The values of a source's rows, in their concepts' units. Artefacts are dropped, never clipped."""

import re

import numpy as np
import pandas as pd

from forkpoint.base.cells import Column, Locate, Numbers, distinct_labels
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.cohort.sources.codes import CELL, Meaning
from forkpoint.cohort.sources.source_map import Layout, SourceMap, Test
from forkpoint.cohort.sources.verdicts import IMPOSSIBLE, IMPOSSIBLE_RATE, Verdicts
from forkpoint.cohort.units import Conversion

LIMIT = r"^\s*(?:[<>]=?|[≤≥])\s*"
DENIAL = r"^(none|n/a|-|\.)$"
SINGLE_PRECISION_DIGITS = 7


def matches(column: Column, pattern: str) -> Flags:
    positions, labels = distinct_labels(column)
    return np.array([bool(re.search(pattern, label, re.IGNORECASE)) for label in labels])[positions]


def passes(rows: pd.DataFrame, test: Test) -> Flags:
    """A column that the table lacks is empty."""
    return matches(rows.get(test.column, pd.Series(index=rows.index, dtype="str")), test.matching)


class Values:
    """Reads the batches of one table. Where it is `strict`, a unit that cannot be converted is an error."""

    def __init__(self, layout: Layout, source_map: SourceMap, *, strict: bool, semicolons: bool) -> None:
        self._layout, self._map, self._strict = layout, source_map, strict
        self._numbers = {
            name: Numbers(name.strip(), semicolons=semicolons, free_text=layout.free_text or name == layout.weight)
            for name in filter(None, (layout.value, layout.rate, layout.weight, CELL))
        }

    def read(
        self, rows: pd.DataFrame, meaning: Ints, meanings: list[Meaning], verdicts: Verdicts, where: Locate
    ) -> tuple[Floats, Flags]:
        """The values, NaN for an unknown dose, and which of them have yet to be divided by the patient's weight."""
        concepts = [self._map.readable[known.rule.concept] for known in meanings]
        infused = np.array([concept.kind == "infusion" for concept in concepts])[meaning]
        value, unitless = self._written(rows, meaning, meanings, infused, verdicts, where)
        verdicts.drop(np.isnan(value) & ~infused, "no value")

        unit, units = self._units(rows, infused)
        pair, pairs = pd.factorize(meaning * len(units) + unit)
        ways = []
        for number, (known, written) in enumerate(divmod(both, len(units)) for both in pairs.tolist()):
            name, spelled = meanings[known].rule.concept, units[written] or meanings[known].unit
            way = self._conversion(meanings[known], spelled)
            if way is None or way.changes_value:
                mine = (pair == number) & verdicts.kept & ~unitless & ~(infused & ((value == 0) | np.isnan(value)))
                if way:
                    verdicts.note(mine, f"converted from {spelled or meanings[known].rule.unit}")
                elif self._strict and mine.any():
                    raise ForkpointError(f"{where(int(mine.argmax()))}: {self._unit_fault(name, spelled)}")
                else:
                    verdicts.drop(mine & ~infused, f"unknown unit {spelled[:20]!r}")
            ways.append(way or Conversion(written=(), dose_unknown=True))

        shift, times, over = (
            np.array([getattr(way, part) for way in ways])[pair] for part in ("shift", "times", "over")
        )
        unknown, by_weight = (
            np.array([getattr(way, part) for way in ways])[pair] for part in ("dose_unknown", "by_weight")
        )
        as_written = unitless | (infused & (value == 0))
        value = np.where(as_written, value, np.where(unknown, np.nan, (value + shift) * times / over))
        fraction = np.array([concept.may_be_fraction for concept in concepts])[meaning] & (value > 0) & (value <= 1)
        verdicts.note(fraction, "converted from a fraction")
        value[fraction] *= 100
        value = value.round(9)
        low, high = np.array([concept.range for concept in concepts]).T
        impossible = (value < low[meaning]) | (value > high[meaning])
        impossible |= np.array([concept.is_state for concept in concepts])[meaning] & (value > 0) & (value < 1)
        verdicts.drop(impossible & ~infused, IMPOSSIBLE)
        verdicts.note(impossible & infused & ~by_weight, IMPOSSIBLE_RATE)
        return value, by_weight & infused & ~as_written

    def weights(self, rows: pd.DataFrame, where: Locate) -> Floats:
        """What each dose was worked out for, where the row says."""
        weight = self._column(rows, self._layout.weight, np.ones(len(rows), bool), where)
        low, high = self._map.readable["weight"].range
        return np.where((low <= weight) & (weight <= high), weight, np.nan)

    def _written(
        self,
        rows: pd.DataFrame,
        meaning: Ints,
        meanings: list[Meaning],
        infused: Flags,
        verdicts: Verdicts,
        where: Locate,
    ) -> tuple[Floats, Flags]:
        """The numbers, and which of them a rule gave."""
        layout, rules = self._layout, [known.rule for known in meanings]
        concepts = [self._map.readable[rule.concept] for rule in rules]
        given = np.array(
            [1.0 if c.is_moment and not self._strict else r.value for r, c in zip(rules, concepts, strict=True)], float
        )
        value = given[meaning]
        for test in {rule.true_if for rule in rules if rule.true_if}:
            mine = np.array([rule.true_if == test for rule in rules])[meaning]
            value[mine] = passes(rows[mine], test)
        for test in {rule.zero_if for rule in rules if rule.zero_if}:
            mine = np.array([rule.zero_if == test for rule in rules])[meaning]
            value[np.flatnonzero(mine)[passes(rows[mine], test)]] = 0
        unitless = ~np.isnan(value)
        rated = infused & bool(layout.rate)
        for name, wanted in ((layout.value if layout.code else CELL, ~rated), (layout.rate, rated)):
            wanted = wanted & ~unitless & verdicts.kept
            if self._strict and name and rows[name].dtype == "str" and (limit := rows[name].str.match(LIMIT)).any():
                verdicts.note(limit.to_numpy(), "a limit such as <0.2, read as that limit")
                rows = rows.assign(**{name: rows[name].str.replace(LIMIT, "", regex=True)})
            value = np.where(wanted, self._column(rows, name, wanted, where), value)
        if self._strict:
            unitless |= (marks := np.array([c.is_moment or c.is_state for c in concepts])[meaning])
            if (
                len(blank := np.flatnonzero((marks | infused) & np.isnan(value) & verdicts.kept))
                and layout.value in rows
            ):
                if (denied := matches(rows[layout.value].take(blank), DENIAL)).any():
                    raise ForkpointError(
                        f"{where(int(blank[denied.argmax()]))}: the value may mean no, or yes with no number; "
                        "write 0 for no, or leave it empty for yes"
                    )
                value[blank[marks[blank]]] = 1
        return value, unitless

    def _column(self, rows: pd.DataFrame, name: str | None, wanted: Flags, where: Locate) -> Floats:
        if name not in rows or name is None:
            return np.full(len(rows), np.nan)
        numbers = self._numbers[name].read(rows[name] if wanted.all() else rows[name].where(wanted), where)
        return numbers if self._strict and rows[name].dtype != np.float32 else _without_float_noise(numbers)

    def _units(self, rows: pd.DataFrame, infused: Flags) -> tuple[Ints, list[str]]:
        layout = self._layout
        if layout.unit not in rows and layout.rate_unit not in rows:
            return np.zeros(len(rows), np.int64), [""]
        units = rows[layout.unit if layout.unit in rows else layout.rate_unit]
        return distinct_labels(units.mask(infused, rows[layout.rate_unit]) if layout.rate_unit in rows else units)

    def _conversion(self, known: Meaning, spelled: str) -> Conversion | None:
        concept = self._map.readable[known.rule.concept]
        # A database's code fixes what a reading is measured in. Doses, and a site's own rows, come in many units.
        implied = concept.unit_optional or (not self._strict and concept.kind != "infusion")
        return self._map.catalogue.conversion(
            known.rule.concept, spelled or known.rule.unit or (concept.unit if implied else "")
        )

    def _unit_fault(self, name: str, spelled: str) -> str:
        ways = [way.written[0] for way in self._map.catalogue.conversions_for(name) if not way.dose_unknown]
        found = f'in "{spelled[:40]}" cannot be converted' if spelled else "has no unit"
        return f"{name} {found}; use {' or '.join(way or 'no unit' for way in ways)}"


def _without_float_noise(numbers: Floats) -> Floats:
    """Databases hold 200 mL as 199.99999523, which would miss a threshold of 200."""
    numbers, broken = numbers.copy(), np.flatnonzero(np.floor(numbers) < numbers)
    digits = SINGLE_PRECISION_DIGITS - 1 - np.floor(np.log10(abs(numbers[broken])))
    scale = 10 ** digits.clip(0, 15)
    numbers[broken] = np.rint(numbers[broken] * scale) / scale
    return numbers
