"""FHIR R4: Observation, MedicationAdministration, Encounter and Patient, singly or in a Bundle."""

import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from forkpoint.alerting.amendments import CORRECTED, RETRACTED
from forkpoint.base.records import describe_invalid
from forkpoint.feeds import fhir_shapes as shapes
from forkpoint.feeds.codes import Code, Codes
from forkpoint.feeds.config import FeedConfig
from forkpoint.feeds.drugs import Dose, give, is_rate
from forkpoint.feeds.fhir_encounters import read_encounter
from forkpoint.feeds.fhir_shapes import ERROR, moment
from forkpoint.feeds.reports import PassedOverError, Reading, RefusalError, Report, birth_date, checked_patient

STATUSES = {"final": 0, "preliminary": 0, "unknown": 0, "amended": CORRECTED, "corrected": CORRECTED, ERROR: RETRACTED}
GIVEN = ("in-progress", "completed", "stopped", "on-hold", "unknown", ERROR)
PATIENT = re.compile(r"(?:^|/)Patient/([^/]+)(?:/_history/[^/]+)?$")


def parsed(data: bytes) -> Any:
    """Nesting is refused past 200 levels."""
    try:
        return from_json(data.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise RefusalError("malformed", f"it is not JSON: {error}") from None


class FhirReader:
    def __init__(self, codes: Codes, config: FeedConfig) -> None:
        self._codes, self._config, self.reading = codes, config, Reading()
        self.is_transaction = False
        """If so, it must be stored whole or not at all."""

    def read_text(self, data: bytes) -> None:
        """One resource, or NDJSON, which has a whole one on its first line and more after it."""
        first, _, rest = data.strip().partition(b"\n")
        lines = data.split(b"\n") if rest and first.rstrip().endswith(b"}") else [data]
        for number, line in enumerate(lines, 1):
            place = f"line {number}" * (len(lines) > 1)
            try:
                if line.strip() or not place:
                    self.read(parsed(line), place)
            except RefusalError as error:
                self.reading.note(place or "the resource", error)
        # An export is in no order, and only a patient's recent infusions are remembered. An update keeps its turn.
        reports = self.reading.reports
        doses = [it for it in reports if it.infusions]
        began = {dose.record: dose.start for it in reversed(doses) if (dose := it.infusions[0]).record}
        in_order = iter(sorted(doses, key=lambda it: began.get(it.infusions[0].record, it.infusions[0].start)))
        reports[:] = [next(in_order) if it.infusions else it for it in reports]

    def read(self, resource: Any, place: str = "", bundled: Mapping[str, dict[str, Any]] | None = None) -> None:
        """`bundled` has what references may point to."""
        kind = resource.get("resourceType") if isinstance(resource, dict) else None
        place = place or (kind if isinstance(kind, str) and kind.isalpha() else "the resource")[:40]
        try:
            if kind == "Observation":
                self._observation(shapes.Observation.model_validate(resource), place, bundled or {})
            elif kind == "MedicationAdministration":
                self._administration(shapes.MedicationAdministration.model_validate(resource), bundled or {})
            elif kind == "Encounter":
                visit = shapes.Encounter.model_validate(resource)
                read_encounter(visit, self._config, self._report(visit, _patient_of(visit.subject, bundled or {})))
            elif kind == "Patient":
                self._patient(shapes.Patient.model_validate(resource), bundled or {})
            elif kind == "Bundle" and bundled is None:
                self._bundle(shapes.Bundle.model_validate(resource), place)
            elif isinstance(kind, str) and kind != "Bundle":
                raise PassedOverError(f"{kind[:40]} resources are not read")
            else:
                raise RefusalError("malformed", "it has no resourceType, or is a Bundle within a Bundle")
        except ValidationError as error:
            self.reading.note(place, RefusalError("malformed", describe_invalid(error)[:300]))
        except (RefusalError, PassedOverError) as error:
            self.reading.note(place, error)

    def _bundle(self, bundle: shapes.Bundle, place: str) -> None:
        self.is_transaction |= bundle.type == "transaction"
        bundled = {it.full_url: it.resource for it in bundle.entry if it.resource and it.full_url}
        bundled |= {
            f"{it['resourceType']}/{it['id']}": it
            for entry in bundle.entry
            if (it := entry.resource) and {"resourceType", "id"} <= it.keys()
        }
        for number, entry in enumerate(bundle.entry):
            if entry.resource is None:
                self.reading.note(
                    f"{place}.entry[{number}]",
                    RefusalError("malformed", "it has no resource; to take one back, send it as entered-in-error"),
                )
            else:
                self.read(entry.resource, f"{place}.entry[{number}]", bundled)

    def _report(self, resource: shapes.Resource, patient: str) -> Report:
        if resource.modifier_extension:
            raise RefusalError("status", "it has a modifierExtension, which could change its meaning")
        self.reading.reports.append(
            report := Report(checked_patient(patient), any(it.code == "HTEST" for it in resource.meta.security))
        )
        return report

    def _observation(self, found: shapes.Observation, place: str, bundled: Mapping[str, dict[str, Any]]) -> None:
        if found.status in ("registered", "cancelled") or found.focus:
            raise PassedOverError(
                "it is about someone else" if found.focus else f"it is {found.status}, so it has no result"
            )
        if found.status not in STATUSES:
            raise RefusalError("status", f"its status {found.status[:20]!r} is not an Observation's")
        report, status = self._report(found, _patient_of(found.subject, bundled)), STATUSES[found.status]
        is_panel = bool(found.component) and found.value_quantity is None
        for number, part in list(enumerate([found, *found.component], -1))[is_panel:]:
            try:
                rule = self._codes.rule(_codes_in(part.code))
                if part.data_absent_reason and not status:
                    raise PassedOverError("it says that there is no value")
                if (quantity := part.value_quantity or shapes.Quantity()).comparator:
                    raise RefusalError("value", "its value is only a bound")
                value = next(
                    (it for it in (quantity.value, part.value_integer, part.value_boolean) if it is not None), math.nan
                )
                period = found.effective_period
                time = moment(found.effective_date_time or found.effective_instant or period.end or period.start)
                known = moment(found.issued) if found.issued else time
                # A result that is amended to have no value is taken back.
                own = RETRACTED if part.data_absent_reason else status
                self._codes.observe(report, rule, float(value), quantity.written, time, known, own)
            except (RefusalError, PassedOverError) as error:
                self.reading.note(place + f".component[{number}]" * (number >= 0), error)

    def _administration(self, given: shapes.MedicationAdministration, bundled: Mapping[str, dict[str, Any]]) -> None:
        if given.status == "not-done":
            raise PassedOverError("it was not given")
        if given.status not in GIVEN:
            raise RefusalError("status", f"its status {given.status[:20]!r} is not a MedicationAdministration's")
        rule = self._codes.rule(_drug_of(given, bundled), is_drug=True)
        report, period, dosage = (
            self._report(given, _patient_of(given.subject, bundled)),
            given.effective_period,
            given.dosage,
        )
        start, end = moment(given.effective_date_time or period.start), moment(period.end) if period.end else None
        amount, rate = (
            None if it.value is None else (it.value, it.written) for it in (dosage.dose, dosage.rate_quantity)
        )
        if (top := dosage.rate_ratio.numerator).value is not None and (bottom := dosage.rate_ratio.denominator).value:
            rate = top.value / bottom.value, f"{top.written}/{bottom.written}"
        if given.status == "in-progress":
            # Its end is only a plan, and its dose only what has gone in so far.
            amount, end = amount if is_rate(amount) else None, None
        elif given.status in ("stopped", "on-hold") and end in (None, start):
            if not given.effective_date_time and end is None:
                raise RefusalError("time", f"it is {given.status}, and does not say since when")
            amount, rate = None, (0, "")
        elif given.status == "completed" and end is None and period.start and (is_rate(amount) or not amount):
            raise RefusalError("time", "it is completed, and does not say when it ended")
        elif given.status != ERROR and end in (None, start) and not (amount or rate):
            raise RefusalError("value", "it gives no dose, rate or end, so the drug may be running or not")
        category = " ".join([given.category.text, *(it.code for it in given.category.coding)]).strip()
        status = RETRACTED * (given.status == ERROR)
        give(self._codes, report, rule, Dose(start, end, amount, rate, status, category, given.id))

    def _patient(self, patient: shapes.Patient, bundled: Mapping[str, dict[str, Any]]) -> None:
        report = self._report(patient, patient.id)
        report.male = {"male": True, "female": False}.get(patient.gender)
        same = [_patient_of(it.other, bundled) for it in patient.link if it.type == "replaced-by"]
        same += [it.value for it in patient.identifier if it.system == self._config.patient_system]
        report.becomes = checked_patient(same[0]) if same else ""
        report.born = birth_date(patient.birth_date)


def _patient_of(subject: shapes.Reference, bundled: Mapping[str, dict[str, Any]]) -> str:
    if found := PATIENT.search(subject.reference):
        return found[1]
    if (named := bundled.get(subject.reference, {})).get("resourceType") == "Patient":
        return str(named.get("id", ""))
    return "" if subject.reference else subject.identifier.value


def _drug_of(given: shapes.MedicationAdministration, bundled: Mapping[str, dict[str, Any]]) -> tuple[Code, ...]:
    if given.medication_codeable_concept:
        return _codes_in(given.medication_codeable_concept)
    wanted = given.medication_reference
    found = next((it for it in given.contained if f"#{it.get('id')}" == wanted.reference), None) or bundled.get(
        wanted.reference
    )
    if found is None and not wanted.display:
        raise RefusalError("malformed", "its Medication is neither contained nor in the Bundle, and it has no display")
    drug = shapes.Medication.model_validate(found or {})
    # Saline among the ingredients only carries the others.
    ingredients = [
        code._replace(name=f"with {code.name}")
        for it in drug.ingredient
        for code in _codes_in(it.item_codeable_concept)
    ]
    return *_codes_in(drug.code), *(it._replace(code="") for it in ingredients), Code("", wanted.display, "")


def _codes_in(concept: shapes.Concept) -> tuple[Code, ...]:
    return *(Code(it.code, it.display, it.system) for it in concept.coding), Code("", concept.text, "")
