"""The gateway's HTTP side: what every request passes through, and how errors are answered."""

import time
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import redis
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.telemetry import TelemetryConfig
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from forkpoint.base.errors import ForkpointError, LimitError, NotFoundError, RetryError
from forkpoint.services import metrics
from forkpoint.services.errors import GapError
from forkpoint.services.gateway.fhir_api import issue, outcome
from forkpoint.services.logs import Complaints, cause_of
from forkpoint.services.security import Security

PAGE = {"/": ("index.html", "text/html"), "/ward.css": ("ward.css", "text/css")}
PAGE |= {f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("ward", "chart", "dom")}
OPEN = {*PAGE, "/healthz", "/openapi.json"}
"""These say nothing of any patient."""
LARGEST_FHIR, LARGEST_OTHER = 16 << 20, 1 << 20
HEADERS = [
    (b"cache-control", b"no-store"),
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
]
STATUSES: dict[type[Exception], tuple[int, str]] = {
    NotFoundError: (404, "not-found"),
    GapError: (410, "deleted"),
    LimitError: (413, "too-long"),
    RetryError: (503, "transient"),
    redis.RedisError: (503, "transient"),
    ForkpointError: (400, "invalid"),
}


class Doorkeeper:
    """The token, the limit on size, errors and counts. No path or body is logged: either can name a patient."""

    def __init__(self, app: ASGIApp, security: Security) -> None:
        self._app, self._security, self._complain = app, security, Complaints()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status, headers = time.perf_counter(), 0, dict(scope["headers"])

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *HEADERS]
                route = getattr(scope.get("route"), "name", "other")
                metrics.count_call(f"HTTP {route}", str(status), time.perf_counter() - started)
            await send(message)

        try:
            if scope["path"] in OPEN or self._security.admits(headers.get(b"authorization")):
                return await self._app(scope, await _limited(scope, receive, headers), sending)
            reply = _error(scope, 401, "login", "send the header `Authorization: Bearer TOKEN`")
            reply.headers["WWW-Authenticate"] = "Bearer"
        except Exception as error:
            code, kind = next((it for cause, it in STATUSES.items() if isinstance(error, cause)), (500, "exception"))
            if code >= 500:
                self._complain(f"a request failed: {cause_of(error)}")
            words = {500: "internal error; see the gateway's log", 503: "the store is down or full; send it again"}
            reply = _error(scope, code, kind, words.get(code, str(error)))
            if code == 503:
                reply.headers["Retry-After"] = "1"
        return None if status else await reply(scope, receive, sending)


def application(routers: Sequence[APIRouter], security: Security) -> ASGIApp:
    # FastAPI's own pages of documentation load scripts from the internet, and its traces would name patients.
    silent: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    app = FastAPI(title="Forkpoint", version=version("forkpoint"), docs_url=None, redoc_url=None, telemetry=silent)
    for router in routers:
        app.include_router(router)

    async def page(request: Request) -> Response:
        name, kind = PAGE[request.url.path]
        return Response((files(__package__) / "page" / name).read_bytes(), media_type=kind)

    for path in PAGE:
        app.get(path, include_in_schema=False)(page)

    @app.get("/healthz", tags=["monitoring"])
    async def health() -> dict[str, str]:
        return {"status": "up"}

    @app.get("/metrics", tags=["monitoring"], response_class=Response)
    def scrape() -> Response:
        return Response(metrics.scraped(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        faults = (f"{'.'.join(map(str, it['loc']))[:100]}: {it['msg']}" for it in error.errors()[:5])
        return _error(request.scope, 422, "invalid", "; ".join(faults))

    schema: dict[str, Any] = app.openapi()
    schema["components"]["securitySchemes"], schema["security"] = (
        {"token": {"type": "http", "scheme": "bearer"}},
        [{"token": []}],
    )
    app.add_middleware(Doorkeeper, security)
    return app


async def _limited(scope: Scope, receive: Receive, headers: dict[bytes, bytes]) -> Receive:
    """Read the whole body now, unless it is too large."""
    most = 0 if scope["path"] in OPEN else LARGEST_FHIR if scope["path"].startswith("/fhir") else LARGEST_OTHER
    size, messages = int(headers.get(b"content-length", 0)), list[Message]()
    received = 0
    while max(size, received) <= most:
        messages.append(await receive())
        received += len(messages[-1].get("body", b""))
        if received <= most and not messages[-1].get("more_body"):
            return lambda: _replayed(messages, receive)
    raise LimitError(f"the body is over {most >> 20} MiB; send it in parts")


async def _replayed(messages: list[Message], receive: Receive) -> Message:
    return messages.pop(0) if messages else await receive()


def _error(scope: Scope, status: int, kind: str, words: str) -> Response:
    is_fhir = scope["path"].startswith("/fhir")
    return outcome(status, [issue("error", kind, words)]) if is_fhir else JSONResponse({"error": words}, status)
