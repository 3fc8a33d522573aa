"""What a source's tables and codes mean. The files in `maps/` and a site's own map file have this one form."""

import re
import tomllib
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, StringConstraints

from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import column_name
from forkpoint.base.records import Record
from forkpoint.base.toml_files import read_toml, validated
from forkpoint.cohort.concepts import ADMISSION, DISCHARGE, Catalogue, Concept, catalogue
from forkpoint.cohort.units import Conversion

IGNORE = "ignore"


def _valid_pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


Pattern = Annotated[str, AfterValidator(_valid_pattern)]
"""A regular expression that may match anywhere, in any letter case."""
Code = Annotated[str, BeforeValidator(lambda code: str(code) if isinstance(code, int) else code)]
ColumnName = Annotated[str, AfterValidator(column_name)]
ConceptName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,63}$")]


class Layout(Record):
    """One table of events: which column holds what."""

    optional: bool = False
    """A download may lack the table."""
    optional_columns: tuple[ColumnName, ...] = ()
    stay: ColumnName | None = None
    subject: ColumnName | None = None
    """A row with no stay goes to each of this patient's stays that it is near in time."""
    code: ColumnName | None = None
    """Without it, each column that a rule names as its code holds values."""
    code_pattern: Pattern | None = None
    """Finds the groups `code` and `unit` inside a longer code."""
    time: ColumnName | None = None
    day: ColumnName | None = None
    """The date, where there is no time. Such a row is known only once that day is over."""
    available: ColumnName | None = None
    end: ColumnName | None = None
    minutes: bool = False
    """Times count minutes from admission."""
    value: ColumnName | None = None
    unit: ColumnName | None = None
    rate: ColumnName | None = None
    """For infusions, in place of `value`."""
    rate_unit: ColumnName | None = None
    free_text: bool = False
    """A value that is no number is missing, rather than a fault of the file."""
    weight: ColumnName | None = None
    order: ColumnName | None = None
    """Tells two like treatments from one row written twice."""
    amount_known_at_end: bool = False
    lapse_hours: float | None = Field(default=None, gt=0, le=24 * 366)
    """An infusion or state with no end stops this long after its last row."""

    @property
    def columns(self) -> list[str]:
        placing = (self.stay, self.subject, self.code, self.time, self.day, self.available, self.end)
        return list(filter(None, (*placing, self.value, self.unit, self.rate, self.rate_unit, self.weight, self.order)))


class Test(Record):
    column: ColumnName
    matching: Pattern


class Drop(Test):
    reason: str
    table: str | None = None


class Only(Test):
    otherwise: str
    """Why the other rows are dropped."""


class Rule(Record):
    """Codes that mean one concept. The first rule that fits a code counts."""

    concept: str
    """Or `ignore`."""
    codes: tuple[Code, ...] = ()
    matching: Pattern | None = None
    table: str | tuple[str, ...] = ()
    """Where it applies. By default, everywhere."""
    unit: str | None = None
    """Assumed where a row gives none."""
    secondary: bool = False
    """It yields to another reading of the same moment, as a cuff does to an arterial line."""
    value: float | None = None
    """The value of every row."""
    true_if: Test | None = None
    """The value is 1 for these rows, and 0 for the others."""
    zero_if: Test | None = None
    only: Only | None = None
    lapse_hours: float | None = Field(default=None, gt=0, le=24 * 366)

    @property
    def tests(self) -> list[Test]:
        return [test for test in (self.true_if, self.zero_if, self.only) if test]

    @property
    def tables(self) -> tuple[str, ...]:
        return (self.table,) if isinstance(self.table, str) else self.table


class SourceMap(Record):
    concepts: dict[ConceptName, Concept] = {}  # noqa: RUF012
    conversions: dict[str, tuple[Conversion, ...]] = {}  # noqa: RUF012
    tables: dict[str, Layout] = {}  # noqa: RUF012
    rules: tuple[Rule, ...] = ()
    drop: tuple[Drop, ...] = ()
    patterns: dict[str, Pattern] = {}  # noqa: RUF012
    """What marks a kind of unit, admission or discharge."""
    longest_bolus_minutes: float = Field(default=60, gt=0, le=24 * 60)
    other_stays: Literal["refuse", "drop"] = "refuse"
    """What becomes of a plain cohort's events whose stay is not among its stays."""

    _site_columns: list[str] = PrivateAttr(default_factory=list)

    @property
    def site_columns(self) -> list[str]:
        """Those that the site's own tests name."""
        return self._site_columns

    @classmethod
    def load(cls, names: tuple[str, ...], site: Path | None) -> Self:
        """The built-in maps of these names, each extended by the next, and then by a site's."""
        folder = files(__package__) / "maps"
        merged = cls()
        for name in names:
            merged = merged._extended(cls.model_validate(tomllib.loads((folder / f"{name}.toml").read_text("utf-8"))))
        if site:
            settings = read_toml(site)
            if isinstance(changed := settings.get("concepts"), dict):
                for name, known in catalogue().concepts.items():
                    if isinstance(changed.get(name), dict):
                        changed[name] = known.model_dump() | changed[name]
            own = validated(cls, settings, site)
            known_patterns, merged = merged.patterns, merged._extended(own)
            if fault := merged._fault(own, known_patterns):
                raise ForkpointError(f"{site}: {fault}")
            merged._site_columns = [test.column for test in (*own.drop, *(t for rule in own.rules for t in rule.tests))]
        return merged

    @cached_property
    def catalogue(self) -> Catalogue:
        known = catalogue()
        conversions = _joined(self.conversions, known.conversions)
        return Catalogue(concepts=known.concepts | self.concepts, parts=known.parts, conversions=conversions)

    @cached_property
    def readable(self) -> dict[str, Concept]:
        """The concepts, and after them the parts."""
        return self.catalogue.concepts | self.catalogue.parts

    def _extended(self, other: Self) -> Self:
        tables = {
            name: self.tables.get(name, layout).model_copy(update=layout.model_dump(exclude_unset=True))
            for name, layout in other.tables.items()
        }
        settings = other.model_dump(include={"longest_bolus_minutes", "other_stays"}, exclude_unset=True)
        return type(self)(
            concepts=self.concepts | other.concepts,
            conversions=_joined(other.conversions, self.conversions),
            tables=self.tables | tables,
            rules=other.rules + self.rules,
            drop=other.drop + self.drop,
            patterns=self.patterns | other.patterns,
            **self.model_dump(include={"longest_bolus_minutes", "other_stays"}) | settings,
        )

    def _fault(self, site: Self, known_patterns: dict[str, str]) -> str | None:
        """What is wrong with a site's part of this map."""
        for name, concept in site.concepts.items():
            known = (catalogue().concepts | catalogue().parts).get(name, concept)
            if (known.kind, known.unit) != (concept.kind, concept.unit):
                return f"{name} must stay a {known.kind} in {known.unit!r}; add a conversion for another unit"
        for rule in site.rules:
            if rule.concept in (ADMISSION, DISCHARGE) or rule.concept not in (*self.readable, IGNORE):
                return f"a rule names the concept {rule.concept!r}, which events cannot have; add it under [concepts]"
            if rule.value is not None and rule.unit:
                return f"a rule's value is in its concept's unit, so the one for {rule.concept} cannot have a unit"
            if not (rule.codes or rule.matching):
                return f"a rule for {rule.concept} needs codes or matching"
            if rule.concept != IGNORE and rule.unit and not self.catalogue.conversion(rule.concept, rule.unit):
                return f"{rule.concept} in {rule.unit!r} cannot be converted; add it under [conversions]"
        for name, layout in self.tables.items():
            if not ((layout.stay or layout.subject) and (layout.time or layout.day)) or layout.minutes > bool(
                layout.stay
            ):
                return f"the table {name} needs a stay or subject column, and a time column"
        tables = [name for rule in site.rules for name in rule.tables] + [d.table for d in site.drop if d.table]
        units = {concept.unit for concept in self.readable.values()}
        for what, named, known_names in (
            ("table", tables, list(self.tables)),
            ("pattern", list(site.patterns), list(known_patterns)),
            ("stored unit or concept", list(site.conversions), [*sorted(units), *self.readable]),
        ):
            if unknown := [name for name in named if name not in known_names]:
                return f"there is no {what} {unknown[0]!r}; use one of {', '.join(filter(None, known_names))}"
        return None


def _joined(
    first: dict[str, tuple[Conversion, ...]], second: dict[str, tuple[Conversion, ...]]
) -> dict[str, tuple[Conversion, ...]]:
    return {key: first.get(key, ()) + second.get(key, ()) for key in first | second}
