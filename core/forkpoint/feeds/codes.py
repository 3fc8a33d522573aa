"""From a feed's codes and units to concepts and their values, by the data that the file readers use."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from forkpoint.alerting.amendments import RETRACTED
from forkpoint.base.records import MINUTE
from forkpoint.cohort.concepts import ADMISSION, DISCHARGE, catalogue
from forkpoint.cohort.sources.source_map import IGNORE, Rule, SourceMap
from forkpoint.cohort.units import Conversion
from forkpoint.features.events import concept_id
from forkpoint.feeds.reports import Infusion, PassedOverError, RefusalError, Report

SYSTEMS = {
    "loinc": ("ln", "http://loinc.org", "2.16.840.1.113883.6.1"),
    "mdc": ("urn:iso:std:iso:11073:10101", "urn:oid:2.16.840.1.113883.6.24"),
    "rxnorm": ("rxn", "http://www.nlm.nih.gov/research/umls/rxnorm", "2.16.840.1.113883.6.88"),
    "mimic": tuple(
        f"http://mimic.mit.edu/fhir/mimic/codesystem/mimic-{it}"
        for it in ("d-items", "medication-icu", "chartevents-d-items", "d-labitems")
    ),
    "forkpoint": ("urn:forkpoint:concept",),
}
LEAST_BOLUS_ML = 200
"""Less is a flush, or carries a drug."""
LOINC = re.compile(r"\d{1,6}-\d")


class Code(NamedTuple):
    code: str
    name: str
    system: str


class Dose(NamedTuple):
    start: int
    end: int | None
    amount: tuple[float, str] | None
    rate: tuple[float, str] | None
    category: str = ""


class Codes:
    def __init__(self, site: Path | None = None) -> None:
        self._map = SourceMap.load(("feeds",), site)
        built_in = len(SourceMap.load(("feeds",), None).rules)
        live = {*catalogue().concepts, IGNORE}
        if stray := [rule.concept for rule in self._map.rules if rule.concept not in live]:
            raise RefusalError("malformed", f"{site}: live events cannot have the concept {stray[0]}")
        self._own, self._standard = self._map.rules[:-built_in], self._map.rules[-built_in:]
        self._coded = {(rule.tables[0], code): rule for rule in self._standard for code in rule.codes}
        self._coded |= {
            ("mimic", code): rule
            for rule in SourceMap.load(("mimic",), None).rules
            if rule.concept in live and not rule.true_if
            for code in rule.codes
        }
        self._coded |= {("forkpoint", name): Rule(concept=name) for name in live - {ADMISSION, DISCHARGE}}
        self._systems = {name: key for key, names in SYSTEMS.items() for name in (key, *names)}
        self._rule = lru_cache(maxsize=1 << 14)(self._find)
        self._conversion = lru_cache(maxsize=1 << 12)(self._map.catalogue.conversion)

    def rule(self, codes: Sequence[Code], *, is_drug: bool = False) -> Rule:
        """A site's rules come first, then the codes in their order, and last a drug's name."""
        if (rule := self._rule(tuple(codes), is_drug)) is None:
            named = next(
                (f"{it.code} of {it.system or 'no system'}" for it in codes if it.code), "a thing with no code"
            )
            raise PassedOverError(f"{named[:120]} is not in the map", "unmapped")
        if rule.concept == IGNORE:
            raise PassedOverError("the map ignores it")
        return rule

    def observe(self, report: Report, rule: Rule, value: float, unit: str, time: int, known: int, status: int) -> None:
        """NaN is no value, which only a retraction or a rule with a value of its own may have."""
        concept = catalogue().concepts[rule.concept]
        if concept.kind == "infusion":
            return self.give(report, rule, Dose(time, None, None, (value, unit)), retracted=status == RETRACTED)
        if rule.value is not None or concept.is_moment:
            value = 1 if rule.value is None else rule.value
        elif not math.isnan(value):
            value = self._converted(rule, value, unit)[0]
            value *= 100 if concept.may_be_fraction and 0 < value <= 1 else 1
        if not concept.range[0] <= value <= concept.range[1] and status != RETRACTED:
            raise RefusalError(
                "value", f"the {concept.label} is missing, or outside {concept.range[0]:g} to {concept.range[1]:g}"
            )
        # An amount that is sent again with a later time of issue must not count twice.
        known = time if concept.kind == "amount" else max(time, known)
        return report.events.append((time, known, value, concept_id(rule.concept), rule.secondary + status))

    def give(self, report: Report, rule: Rule, dose: Dose, *, retracted: bool = False) -> None:
        concept = catalogue().concepts[rule.concept]
        if dose.end is not None and dose.end < dose.start:
            raise RefusalError("time", "it ends before it starts")
        minutes = 0 if dose.end is None else (dose.end - dose.start) / MINUTE
        if concept.kind == "infusion":
            rate = dose.rate or (dose.amount and minutes and (dose.amount[0] / minutes, f"{dose.amount[1]}/min"))
            if not rate and dose.amount and dose.amount[0] and not retracted:
                raise PassedOverError("a single dose with no rate or duration is no infusion")
            # It runs even if its dose cannot be worked out, and to drop it would say that it does not.
            value, way = self._rate(rule, *rate) if rate else (0 if dose.amount else math.nan, None)
            return report.infusions.append(
                Infusion(
                    rule.concept,
                    dose.start,
                    dose.end if minutes else None,
                    value,
                    bool(way and way.by_weight),
                    retracted,
                )
            )
        if concept.kind != "amount":
            return self.observe(report, rule, 1, "", dose.start, dose.start, RETRACTED * retracted)
        if rule.only and not re.search(rule.only.matching, dose.category, re.IGNORECASE):
            raise PassedOverError(rule.only.otherwise)
        if dose.amount is None:
            raise PassedOverError("a fluid counts once its volume is given")
        volume = self._converted(rule, *dose.amount)[0]
        if rule.concept == "fluid_bolus" and (
            minutes > self._map.longest_bolus_minutes or (volume < LEAST_BOLUS_ML and not rule.only)
        ):
            raise PassedOverError("it was too slow or too small to be a bolus")
        self.observe(report, rule, *dose.amount, dose.start, dose.start, RETRACTED * retracted)
        report.events[-1] = (dose.start, dose.end or dose.start, *report.events[-1][2:])
        return None

    def _rate(self, rule: Rule, value: float, unit: str) -> tuple[float, Conversion | None]:
        if not value:
            return 0, None
        try:
            return self._converted(rule, value, unit)
        except RefusalError:
            return math.nan, None

    def _converted(self, rule: Rule, value: float, unit: str) -> tuple[float, Conversion]:
        concept = catalogue().concepts[rule.concept]
        if (
            way := self._conversion(rule.concept, unit or rule.unit or (concept.unit if concept.unit_optional else ""))
        ) is None:
            raise RefusalError("unit", f"{concept.label} in {unit[:40]!r} cannot be converted to {concept.unit!r}")
        return math.nan if way.dose_unknown else (value + way.shift) * way.times / way.over, way

    def _find(self, codes: tuple[Code, ...], is_drug: bool) -> Rule | None:
        def named(rule: Rule) -> bool:
            return bool(rule.matching and any(re.search(rule.matching, it.name[:500], re.IGNORECASE) for it in codes))

        for rule in self._own:
            if named(rule) or any(it.code in rule.codes for it in codes):
                return rule
        for code, _, system in codes:
            # Older senders leave the system out, or put something else there.
            known = self._systems.get(system.lower()) or (
                "loinc" if LOINC.fullmatch(code) and "/" not in system[:8] else ""
            )
            if found := self._coded.get((known, code)):
                return found
        is_mimic = any(self._systems.get(it.system.lower()) == "mimic" for it in codes)
        return next(filter(named, self._standard), None) if is_drug and not is_mimic else None
