"""CDS Hooks 2.0. A card shows the present state; it cannot push an alert."""

import re
from typing import Any, Literal
from uuid import UUID

from fastapi import APIRouter
from pydantic import Field

from forkpoint.alerting.alert import advice_in_words, practice_in_words, review_in_words
from forkpoint.alerting.messages import ACKNOWLEDGED, OVERRIDDEN
from forkpoint.base.errors import NotFoundError
from forkpoint.feeds.fhir_shapes import Coding, Shape
from forkpoint.feeds.patients import stay_id, surviving
from forkpoint.regions.assignment import UNMEASURED
from forkpoint.regions.model import Practice
from forkpoint.services.gateway import views
from forkpoint.services.gateway.alert_book import AlertBook
from forkpoint.services.gateway.board import NO_SERVICES, NOT_CURRENT, Board
from forkpoint.services.gateway.intake import Intake

SERVICE, LONGEST_SUMMARY = "forkpoint", 139
REASONS = {
    "not-indicated": "Not right for this patient",
    "already-done": "Already done",
    "data-wrong": "The values are wrong",
    "goals-of-care": "Against the goals of care",
}


class Context(Shape):
    patient_id: str = Field(min_length=1, max_length=256)


class Call(Shape):
    """Its `fhirServer` is never contacted."""

    hook: Literal["patient-view"]
    context: Context


class OverrideReason(Shape):
    reason: Coding = Coding()
    user_comment: str = ""


class Feedback(Shape):
    card: UUID
    outcome: Literal["accepted", "overridden"]
    override_reason: OverrideReason = OverrideReason()


class Feedbacks(Shape):
    feedback: list[Feedback] = Field(max_length=100)


def cds_hooks(board: Board, book: AlertBook, intake: Intake) -> APIRouter:
    router = APIRouter(prefix="/cds-services", tags=["CDS Hooks"])

    @router.get("")
    def discovery() -> dict[str, Any]:
        about = (
            "Says whether a hypotensive ICU patient is in a decision region, what colleagues did there, and any advice."
        )
        return {"services": [{"hook": "patient-view", "id": SERVICE, "title": "Forkpoint", "description": about}]}

    @router.post(f"/{SERVICE}")
    def patient_view(call: Call) -> dict[str, Any]:
        patient_id, record = surviving(call.context.patient_id.removeprefix("Patient/"), intake.find)
        try:
            return {"cards": _cards(board.patient(stay_id(patient_id, record.stay)), board.feed.simulated)}
        except NotFoundError:
            return {"cards": []}

    @router.post(f"/{SERVICE}/feedback")
    def feedback(given: Feedbacks) -> dict[str, Any]:
        """It is recorded as an answer to the card's alert."""
        answers = []
        for it in given.feedback:
            coded, is_override = it.override_reason.reason, it.outcome == "overridden"
            why = "; ".join(
                filter(None, (coded.display or REASONS.get(coded.code, coded.code), it.override_reason.user_comment))
            )
            reason = " ".join(why.split())[:1000] or "no reason was given" * is_override
            answers.append(book.answer(it.card.hex, OVERRIDDEN if is_override else ACKNOWLEDGED, "CDS Hooks", reason))
        book.record(answers)
        return {}

    return router


def _cards(patient: views.Patient, simulated: bool) -> list[dict[str, Any]]:
    source = {"label": f"Forkpoint {patient.model}{' (simulated patient)' * simulated}"}
    if (found := patient.guidance) is None:
        # That no card shows must not be taken for good news when the feed or the stack has failed.
        is_blind = patient.why in ("stale MAP", UNMEASURED, NOT_CURRENT, NO_SERVICES)
        return [
            {"summary": f"Forkpoint cannot assess this patient: {patient.why}", "indicator": "info", "source": source}
        ] * is_blind
    summary = f"MAP {patient.map:.0f}: " * (patient.map is not None) + (
        f"consider {found.advice}" if found.advice else "colleagues differ on what to do next"
    )
    choices = (Practice(**it.model_dump()) for it in found.choices)
    lines = [
        f"Region {found.region}: {found.rule}",
        practice_in_words(found.patients, choices, found.simulated_patients),
        advice_in_words(found.advice, found.advantage, found.why_no_advice),
        *[review_in_words(found.review)] * bool(found.advice),
    ]
    card: dict[str, Any] = {
        "summary": summary[:LONGEST_SUMMARY],
        "detail": "\n\n".join(re.sub(r"([\\`*_{}\[\]<>#|!~&])", r"\\\1", line) for line in lines),
        "indicator": "warning" if patient.alert and not patient.alert.answer else "info",
        "source": source,
    }
    if patient.alert:
        card["uuid"] = str(UUID(patient.alert.id))
        card["overrideReasons"] = [
            {"code": code, "system": "urn:forkpoint:override", "display": it} for code, it in REASONS.items()
        ]
    return [card]
