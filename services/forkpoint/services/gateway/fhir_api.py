"""FHIR R4 over HTTP. Every reply is an OperationOutcome."""

from collections.abc import Sequence

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from forkpoint.feeds.codes import Codes
from forkpoint.feeds.config import FeedConfig
from forkpoint.feeds.fhir import FhirReader
from forkpoint.feeds.reports import LeftOut
from forkpoint.services.gateway.intake import Intake, screen

MOST_ISSUES, SMALL_BODY = 100, 1 << 14
ISSUE_CODES = {"malformed": "structure", "patient": "required", "status": "code-invalid", "unit": "code-invalid"}


def fhir_api(intake: Intake, codes: Codes, config: FeedConfig) -> APIRouter:
    router = APIRouter(prefix="/fhir", tags=["FHIR"])

    @router.post("")
    @router.post("/", include_in_schema=False)
    @router.post("/{kind}")
    @router.put("/{kind}/{name}")
    async def receive(request: Request) -> JSONResponse:
        """A resource, a Bundle or NDJSON. With status 200 all but the errors listed is stored, and else nothing."""
        reader, body = FhirReader(codes, config), await request.body()
        reader.read_text(body) if len(body) < SMALL_BODY else await run_in_threadpool(reader.read_text, body)
        screen("fhir", reading := reader.reading)
        if reading.refusals and (reader.is_transaction or not any(it.says_something for it in reading.reports)):
            is_unreadable = all(it.reason == "malformed" for it in reading.refusals)
            return outcome(400 if is_unreadable else 422, _issues(reading.left_out))
        await intake.submit("fhir", reading)
        events = sum(len(it.events) + len(it.infusions) + len(it.movements) for it in reading.reports)
        return outcome(
            200, [issue("information", "informational", f"{events} events were stored"), *_issues(reading.left_out)]
        )

    return router


def issue(severity: str, code: str, words: str) -> dict[str, str]:
    return {"severity": severity, "code": code, "diagnostics": words}


def outcome(status: int, issues: Sequence[dict[str, str]]) -> JSONResponse:
    return JSONResponse(
        {"resourceType": "OperationOutcome", "issue": issues}, status, media_type="application/fhir+json"
    )


def _issues(left_out: Sequence[LeftOut]) -> list[dict[str, str]]:
    """The errors come first."""
    shown = sorted(left_out, key=lambda it: it.kind != "refused")[:MOST_ISSUES]
    kinds = {"unmapped": ("warning", "not-supported"), "ignored": ("information", "informational")}
    issues = [
        issue(*kinds.get(it.kind, ("error", ISSUE_CODES.get(it.reason, "value"))), f"{it.place}: {it.why}")
        for it in shown
    ]
    return issues + [issue("warning", "incomplete", f"{len(left_out) - len(shown)} more were left out")] * (
        len(left_out) > len(shown)
    )
