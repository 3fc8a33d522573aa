"""What an administration is, in either standard: an infusion, a bolus, or neither."""

import math
import re
from typing import NamedTuple, TypeAlias

from forkpoint.alerting.amendments import CORRECTED, RETRACTED
from forkpoint.base.records import MINUTE
from forkpoint.cohort.concepts import catalogue
from forkpoint.cohort.sources.source_map import Rule
from forkpoint.cohort.units import unit_key
from forkpoint.feeds.codes import Codes
from forkpoint.feeds.reports import Infusion, PassedOverError, RefusalError, Report

LEAST_BOLUS_ML = 200
"""Less is a flush, or carries a drug."""
PER_TIME = re.compile(r"[/.(](s|min|h|hr|d)(-1|\)|/kg)?$")
PUSH = re.compile(r"([num]?g|m?l|cc|u|iu|units?)(/(kg|ml))?")

Amount: TypeAlias = tuple[float, str]


class Dose(NamedTuple):
    start: int
    end: int | None
    amount: Amount | None
    rate: Amount | None = None
    status: int = 0
    category: str = ""
    record: str = ""
    """Its id, where an update would have the same."""


def is_rate(amount: Amount | None) -> bool:
    return bool(amount and PER_TIME.search(unit_key(amount[1])))


def give(codes: Codes, report: Report, rule: Rule, dose: Dose) -> None:
    if dose.end is not None and dose.end < dose.start:
        raise RefusalError("time", "it ends before it starts")
    if is_rate(dose.amount):
        # Medication records call 0.1 mcg/kg/min the dose, and the pump's speed the rate.
        dose = dose._replace(amount=None, rate=dose.amount)
    minutes, kind = ((dose.end or dose.start) - dose.start) / MINUTE, catalogue().concepts[rule.concept].kind
    if kind == "infusion":
        report.infusions.append(_infusion(codes, rule, dose, minutes))
    elif kind == "amount":
        _fluid(codes, report, rule, dose, minutes)
    else:
        codes.observe(report, rule, 1, "", dose.start, dose.start, dose.status)


def _infusion(codes: Codes, rule: Rule, dose: Dose, minutes: float) -> Infusion:
    amount, rate = dose.amount, dose.rate
    if amount and not rate:
        if minutes or not amount[0]:
            rate = amount[0] / (minutes or 1), f"{amount[1]}/min"
        elif PUSH.fullmatch(unit_key(amount[1])):
            raise PassedOverError("a single dose with no rate or duration is no infusion")
        else:
            raise RefusalError("unit", f"{amount[1][:40]!r} is neither a dose nor a rate")
    value, by_weight = codes.rate(rule, *rate) if rate else (math.nan, False)
    flags = dose.status == RETRACTED, dose.status == CORRECTED
    return Infusion(rule.concept, dose.start, dose.end if minutes else None, value, by_weight, *flags, dose.record[:64])


def _fluid(codes: Codes, report: Report, rule: Rule, dose: Dose, minutes: float) -> None:
    if rule.only and not re.search(rule.only.matching, dose.category, re.IGNORECASE):
        raise PassedOverError(rule.only.otherwise)
    if dose.amount is None:
        raise PassedOverError("a fluid counts once its volume is given")
    volume = codes.converted(rule, *dose.amount)[0]
    if not minutes and dose.rate and (per := {"ml/h": 60, "cc/h": 60, "ml/min": 1}.get(unit_key(dose.rate[1]))):
        minutes = per * volume / dose.rate[0] if dose.rate[0] else math.inf
    is_slight = minutes > codes.longest_bolus_minutes or (volume < LEAST_BOLUS_ML and not rule.only)
    if rule.concept == "fluid_bolus" and is_slight:
        if dose.status != CORRECTED:
            raise PassedOverError("it was too slow or too small to be a bolus")
        return codes.observe(report, rule, math.nan, "", dose.start, dose.start, RETRACTED)
    codes.observe(report, rule, *dose.amount, dose.start, dose.start, dose.status)
    report.events[-1] = (dose.start, dose.end or dose.start, *report.events[-1][2:])
    return None
