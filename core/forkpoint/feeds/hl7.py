"""HL7 v2: observations (ORU), drugs (RAS), and admissions, transfers, discharges and merges (ADT)."""

import math
import re

from forkpoint.alerting.amendments import CORRECTED, RETRACTED
from forkpoint.cohort.concepts import catalogue
from forkpoint.cohort.sources.source_map import Rule
from forkpoint.feeds.codes import Code, Codes
from forkpoint.feeds.config import FeedConfig
from forkpoint.feeds.drugs import Amount, Dose, give, is_rate
from forkpoint.feeds.hl7_syntax import Segment, moment, offset_of
from forkpoint.feeds.hl7_visits import ARRIVALS, movement_in
from forkpoint.feeds.reports import PassedOverError, Reading, RefusalError, Report, birth_date, checked_patient

STATUSES = dict.fromkeys(("F", "R", "P", "S", "U", "V", "A", "B", ""), 0) | {
    "C": CORRECTED,
    "D": RETRACTED,
    "W": RETRACTED,
}
NO_RESULT = ("X", "I", "O", "N")
NUMBER = re.compile(r"[+-]?(\d{1,15}\.?\d{0,30}|\.\d{1,30})", re.ASCII)
DISOWNED = {"INV", "DEMO", "TEST", "CAL"}
"""A device's own flags, in OBX-8."""
STOPS, MOST_DOSES = ("DC", "OD", "DR", "HD", "OH", "HR"), 200
PER = {"S": "s", "M": "min", "H": "h"}
MERGES = ("A18", "A34", "A40", "A47")


class Hl7Message:
    def __init__(self, segments: list[Segment], codes: Codes, config: FeedConfig) -> None:
        self.header, self._segments, self._codes, self._config = segments[0], segments[1:], codes, config
        self.sender = config.sender(self.header[3], self.header[4])
        self.zone = offset_of(self.header[7]) or (self.sender and self.sender.timezone) or config.timezone
        self._additives: tuple[Code, ...] = ()
        self.assumed_zone = False
        """Whether some time could only be read in this machine's zone."""

    def read(self) -> Reading:
        """It raises if nothing of the message can be used."""
        kind, trigger = self.header.parts(9, 2)
        if kind not in ("ORU", "RAS", "ADT"):
            raise RefusalError("status", f"its type is {kind[:20]!r}, and only ORU, RAS and ADT are read")
        names = [segment.name for segment in self._segments]
        if "MSH" in names:
            raise RefusalError("malformed", "it has a second MSH segment; send each message in a frame of its own")
        if names.count("RXA") > MOST_DOSES:
            raise RefusalError("size", f"it has over {MOST_DOSES} RXA segments")
        reading, latest, report = Reading(), dict[str, Segment](), None
        for number, segment in enumerate(self._segments, 2):
            latest[segment.name] = segment
            try:
                if segment.name == "ORC":
                    self._additives = ()
                elif segment.name == "RXC" and segment[1] == "A":
                    self._additives = (*self._additives, *_codes_in(segment, 2))[:20]
                elif segment.name == "PID":
                    latest, report, self._additives = {it: latest[it] for it in ("EVN",) if it in latest}, None, ()
                    reading.reports.append(report := self._patient(segment))
                    report.born = birth_date(segment[7])
                elif segment.name in ("OBX", "RXA", "MRG") or (segment.name == "PV1" and kind == "ADT"):
                    if report is None:
                        raise RefusalError("patient", "it follows no usable PID segment")
                    self._take(segment, latest, trigger, report, reading)
            except (RefusalError, PassedOverError) as error:
                reading.note(f"segment {number} ({segment.name})", error)
        if not reading.reports:
            raise RefusalError("patient", next((it.why for it in reading.refusals), "it has no PID segment"))
        if kind == "ADT" and not {"PV1", "MRG"} & latest.keys() and trigger in (*ARRIVALS, *MERGES, "A02", "A03"):
            raise RefusalError("malformed", f"an {trigger} needs a {'MRG' if trigger in MERGES else 'PV1'} segment")
        return reading

    def _take(
        self, segment: Segment, latest: dict[str, Segment], trigger: str, report: Report, reading: Reading
    ) -> None:
        if segment.name == "OBX":
            self._observation(segment, latest.get("OBR"), report)
        elif segment.name == "RXA":
            self._administration(segment, latest.get("ORC"), report)
        elif segment.name == "PV1":
            movement, time, report.location = movement_in(self.header, latest.get("EVN"), segment, self._config)
            report.movements.append((movement, self._moment(time)))
            report.visit = segment[19][:64]
        elif trigger in MERGES:
            reading.reports.append(Report(self._identifier(segment, 1), report.is_test, becomes=report.patient))

    def _moment(self, text: str) -> int:
        time = moment(text, self.zone)
        self.assumed_zone |= self.zone is None and offset_of(text) is None
        return time

    def _patient(self, pid: Segment) -> Report:
        report = Report(self._identifier(pid, 3), is_test=self.header[11] in ("T", "D"))
        report.male = {"M": True, "F": False}.get(pid[8])
        return report

    def _identifier(self, segment: Segment, field: int) -> str:
        ids = [(parts + [""] * 5)[:5] for parts in segment.repeats(field)]
        if authority := self._config.patient_authority:
            ids = [it for it in ids if it[3] == authority]
        elif len(ids) > 1:
            ids = [it for it in ids if it[4] in ("MR", "PI")] or ids
        if len(found := {it[0] for it in ids}) != 1:
            what = (
                f"no single id of {authority}"
                if authority
                else "several ids; set patient_authority"
                if found
                else "no id"
            )
            raise RefusalError("patient", f"{segment.name}-{field} has {what}")
        return checked_patient(found.pop())

    def _observation(self, obx: Segment, obr: Segment | None, report: Report) -> None:
        rule = self._codes.rule(_codes_in(obx, 3))
        if (status := obx[11]) in NO_RESULT:
            raise PassedOverError(f"its status is {status}, so it has no result")
        if status not in STATUSES:
            raise RefusalError("status", f"its status {status[:8]!r} is not one of OBX-11's")
        if obx.raw(8) and not DISOWNED.isdisjoint(it[0] for it in obx.repeats(8)):
            raise PassedOverError("its device marks it as no true reading")
        time, is_empty = self._moment(obx[14] or (obr[7] if obr else "")), not obx.raw(5).strip('" ')
        value = math.nan if rule.value is not None or is_empty else _value(obx)
        flags = RETRACTED if status == "C" and is_empty and rule.value is None else STATUSES[status]
        self._codes.observe(report, rule, value, self._unit(rule, obx, 6), time, time, flags)

    def _unit(self, rule: Rule, segment: Segment, field: int) -> str:
        code, name, _, other_code, other_name = segment.parts(field, 5)
        return self._codes.unit_among(rule, (code, name, other_code, other_name))

    def _administration(self, rxa: Segment, orc: Segment | None, report: Report) -> None:
        rule = self._codes.rule((*_codes_in(rxa, 5), *self._additives), is_drug=True)
        if self._additives and rule.concept == "fluid_bolus":
            rule = self._codes.rule(self._additives, is_drug=True)
        unit, runs = self._unit(rule, rxa, 7), catalogue().concepts[rule.concept].kind == "infusion"
        # 999 is the standard's "amount unknown", and has no unit.
        amount = None if not rxa[6] or (rxa[6], unit) == ("999", "") else (_number(rxa[6]), unit)
        start, end = self._moment(rxa[3]), self._moment(rxa[4]) if rxa[4] else None
        status, is_instant = {"D": RETRACTED, "U": CORRECTED}.get(rxa[21], 0), end in (None, start)
        if runs and is_instant and orc and orc[1] in STOPS:
            stopped = max(start, self._moment(orc[9] or self.header[7]))
            return give(self._codes, report, rule, Dose(stopped, None, (0, "")))
        if rxa[20] in ("RE", "NA") and status != CORRECTED and not (runs and amount and not amount[0]):
            raise PassedOverError("it was not given")
        if runs and is_instant and amount is None and status != RETRACTED:
            raise RefusalError("value", "it gives no dose, rate or end, so the drug may be running or not")
        if rxa[20] in ("RE", "NA") and status == CORRECTED:
            status = RETRACTED
        return give(self._codes, report, rule, Dose(start, end, *_with_rate(amount, rxa[12]), status))


def _with_rate(amount: Amount | None, per: str) -> tuple[Amount | None, Amount | None]:
    """RXA-12 should be a time such as H1, and is often a pump's speed."""
    if not amount or not per or is_rate(amount):
        return amount, None
    if every := re.fullmatch(r"([SMH])([1-9]\d{0,3})", per):
        return None, (amount[0] / int(every[2]), f"{amount[1]}/{PER[every[1]]}")
    speed = NUMBER.match(per)
    return amount, (float(speed[0]), per[speed.end() :]) if speed else (math.nan, "")


def _codes_in(segment: Segment, field: int) -> tuple[Code, Code]:
    parts = segment.parts(field, 6)
    return Code(*parts[:3]), Code(*parts[3:])


def _value(obx: Segment) -> float:
    if NUMBER.fullmatch(obx.raw(5)):
        return float(obx.raw(5))
    [first, *others] = obx.repeats(5)
    if others:
        raise RefusalError("value", "it has several values")
    if obx[2] == "SN":
        comparator, *first = first
        if comparator not in ("", "="):
            raise RefusalError("value", "its value is only a bound")
    if not first or any(first[1:]):
        raise RefusalError("value", "its value is not one number")
    return _number(first[0])


def _number(text: str) -> float:
    if not NUMBER.fullmatch(text):
        raise RefusalError(
            "value", "its value is only a bound" if text[:1] in ("<", ">") else "its value is not a number"
        )
    return float(text)
