"""From reports about patients to messages about stays. Monitors and laboratories seldom know of any stay."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date

from forkpoint.alerting.amendments import CORRECTED, RETRACTED
from forkpoint.alerting.messages import EventRow, StayMessage
from forkpoint.base.records import DAY, HOUR
from forkpoint.cohort.concepts import ADMISSION, DISCHARGE, OLDEST_AGE
from forkpoint.features.events import EARLIEST, concept_id
from forkpoint.feeds.infusions import Drug
from forkpoint.feeds.reports import Movement, RefusalError, Report

MOST_MERGES = 8
LONGEST_TRIP = 4 * HOUR
"""To a scanner or a theatre. The stay then goes on, which a worker allows for six hours."""
_WEIGHT = concept_id("weight")


@dataclass
class Patient:
    """What is kept of one. Times are in microseconds."""

    stay: int = 1
    """The number of the stay that new events go to, though it may not have begun."""
    stays: int = 1
    admitted: int | None = None
    admitted_is_guess: bool = False
    visit: str = ""
    """No other visit can end the stay."""
    last_stay: tuple[int, int | None, int] = (0, None, EARLIEST)
    """The number, admission and end of the one before."""
    born: date | None = None
    male: bool | None = None
    weight: tuple[int, float] | None = None
    drugs: dict[str, Drug] = field(default_factory=dict)
    merged_into: str = ""


def stay_id(patient_id: str, number: int) -> str:
    return patient_id if number == 1 else f"{patient_id}~{number}"


def surviving(patient_id: str, find: Callable[[str], Patient]) -> tuple[str, Patient]:
    for _ in range(MOST_MERGES):
        if not (patient := find(patient_id)).merged_into:
            return patient_id, patient
        patient_id = patient.merged_into
    raise RefusalError("patient", f"the patient has been merged over {MOST_MERGES} times")


def messages_of(report: Report, find: Callable[[str], Patient], now: int = EARLIEST) -> Iterator[StayMessage]:
    """`find` gives a patient's record, new if need be, which this changes. `now` is for a live feed."""
    patient_id, patient = surviving(report.patient, find)

    def told(number: int, events: list[EventRow], **more: str) -> StayMessage:
        return StayMessage(0, stay_id(patient_id, number), events, patient_id=patient_id, **more)  # type: ignore[arg-type]

    facts = _facts(patient)
    patient.born, patient.male = report.born or patient.born, patient.male if report.male is None else report.male
    if changed := [it for it in _facts(patient) if it not in facts]:
        yield told(patient.stay, [(*it[:4], CORRECTED * bool(facts)) for it in changed])
    for movement, time in report.movements:
        if movement in ("left", "cancelled"):
            if patient.admitted is not None and "" != report.visit != patient.visit != "":
                continue
        elif patient.admitted is None:
            is_back = time >= patient.last_stay[2] > max(time, now) - LONGEST_TRIP
            movement, patient.visit = "returned" if is_back else movement, report.visit
        elif report.location:
            patient.visit = report.visit or patient.visit
        for number, events, merges in _moved(patient, movement, time):
            location = report.location if number == patient.stay else ""
            yield told(number, events, location=location, merge_into=stay_id(patient_id, patient.stay) * merges)
    for time, _, value, concept, flags in report.events:
        if concept == _WEIGHT and not flags & RETRACTED:
            patient.weight = max(patient.weight or (time, value), (time, value))
    # What came before the last discharge belongs to a stay that has ended. A drug may run on from it.
    events = [event for event in report.events if event[0] > patient.last_stay[2]]
    for infusion in report.infusions:
        weight = patient.weight[1] if patient.weight else math.nan
        events += patient.drugs.setdefault(infusion.concept, Drug()).take(infusion, weight)
    if events:
        yield told(patient.stay, events)
    if report.becomes and (survivor := surviving(report.becomes, find))[0] != patient_id:
        _absorb(patient, survivor[1])
        patient.merged_into = survivor[0]
        yield told(patient.stay, [], merge_into=stay_id(survivor[0], survivor[1].stay))
        if facts := _facts(survivor[1]):
            yield StayMessage(0, stay_id(survivor[0], survivor[1].stay), facts, patient_id=survivor[0])


def _moved(patient: Patient, movement: Movement, time: int) -> Iterator[tuple[int, list[EventRow], bool]]:
    """Each stay's number and events, and whether it is merged into the present one."""
    stay, (last, last_admitted, last_ended) = patient.stay, patient.last_stay
    if movement == "returned" and patient.admitted is None and last_admitted is not None:
        patient.stay, patient.admitted, patient.last_stay = last, last_admitted, (0, None, EARLIEST)
        yield last, [_moment(DISCHARGE, last_ended, RETRACTED)], False
        yield stay, [], True
    elif movement in ("arrived", "present", "returned"):
        if patient.admitted is None:
            if time >= last_ended:
                patient.admitted, patient.admitted_is_guess = time, movement == "present"
                running = [it for name, drug in patient.drugs.items() for it in drug.carry_over(name, last_ended, time)]
                yield stay, [_moment(ADMISSION, time), *_facts(patient), *running], False
        elif movement == "arrived" and patient.admitted_is_guess and time > patient.admitted:
            guessed, patient.admitted, patient.admitted_is_guess = patient.admitted, time, False
            yield stay, [_moment(ADMISSION, guessed, RETRACTED), _moment(ADMISSION, time), *_facts(patient)], False
        else:
            patient.admitted_is_guess &= movement != "arrived"
            yield stay, [], False
    elif patient.admitted is None:
        if movement == "left" and time > last_ended:
            # Its admission may still be on its way, and must then begin nothing.
            patient.last_stay = last, last_admitted, time
    elif movement == "cancelled" or time >= patient.admitted:
        ended, admitted = (patient.admitted - 1, None) if movement == "cancelled" else (time, patient.admitted)
        undone = [_moment(ADMISSION, patient.admitted, RETRACTED)] * (admitted is None)
        patient.stays += 1
        patient.stay, patient.admitted, patient.last_stay = patient.stays, None, (stay, admitted, ended)
        yield stay, [*undone, _moment(DISCHARGE, ended)], False


def _absorb(old: Patient, survivor: Patient) -> None:
    survivor.admitted = min((it for it in (old.admitted, survivor.admitted) if it is not None), default=None)
    survivor.born, survivor.weight = survivor.born or old.born, survivor.weight or old.weight
    survivor.male = old.male if survivor.male is None else survivor.male
    survivor.drugs, survivor.visit = old.drugs | survivor.drugs, survivor.visit or old.visit


def _facts(patient: Patient) -> list[EventRow]:
    """What training knows from the moment of admission."""
    if (admitted := patient.admitted) is None:
        return []
    age = None if patient.born is None else (admitted / DAY - (patient.born - date(1970, 1, 1)).days) / 365.25
    known = {"age": None if age is None or age < 0 else min(age, OLDEST_AGE), "male": patient.male}
    return [
        (admitted, admitted, float(value), concept_id(name), 0) for name, value in known.items() if value is not None
    ]


def _moment(concept: str, time: int, status: int = 0) -> EventRow:
    return time, time, 1.0, concept_id(concept), status
