"""From a feed's codes and units to concepts and their values, by the data that the file readers use."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache, reduce
from pathlib import Path
from typing import NamedTuple

from forkpoint.alerting.amendments import RETRACTED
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
MDC_WORDS = (("MDC_DIM_", ""), ("_PER_", "/"), ("MICRO_", "u"), ("MILLI_", "m"), ("NANO_", "n"), ("INTL_UNIT", "U"))
LOINC = re.compile(r"\d{1,6}-\d")


class Code(NamedTuple):
    code: str
    name: str
    system: str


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
        self.longest_bolus_minutes = self._map.longest_bolus_minutes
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
            rate = self.rate(rule, value, unit)
            return report.infusions.append(Infusion(rule.concept, time, None, *rate, status == RETRACTED))
        if rule.value is not None or concept.is_moment:
            value = 1 if rule.value is None else rule.value
        elif not math.isnan(value):
            value = self.converted(rule, value, unit)[0]
            value *= 100 if concept.may_be_fraction and 0 < value <= 1 else 1
        if not concept.range[0] <= value <= concept.range[1] and status != RETRACTED:
            raise RefusalError(
                "value", f"the {concept.label} is missing, or outside {concept.range[0]:g} to {concept.range[1]:g}"
            )
        # An amount that is sent again with a later time of issue must not count twice.
        known = time if concept.kind == "amount" else max(time, known)
        return report.events.append((time, known, value, concept_id(rule.concept), rule.secondary + status))

    def unit_among(self, rule: Rule, names: Sequence[str]) -> str:
        """Of a unit's code and names, the first that is understood, or else the first."""
        if names[0] and self._conversion(rule.concept, names[0]):
            return names[0]
        plain = [reduce(lambda name, words: name.replace(*words), MDC_WORDS, name) for name in names if name]
        usable = [it for it in plain if self._conversion(rule.concept, it)] + [it for it in plain if not it.isdecimal()]
        return next(iter(usable + plain), "")

    def rate(self, rule: Rule, value: float, unit: str) -> tuple[float, bool]:
        """And whether it must still be divided by weight. A drug runs even if its dose cannot be worked out."""
        try:
            value, way = self.converted(rule, value, unit) if value else (0, None)
        except RefusalError:
            return math.nan, False
        return value, bool(way and way.by_weight)

    def converted(self, rule: Rule, value: float, unit: str) -> tuple[float, Conversion]:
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
