"""What a process counts, and the listener that Prometheus scrapes. No label holds an id or a caller's text."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
)

from forkpoint.services.logs import log
from forkpoint.services.ports import listening
from forkpoint.services.security import Security, joined

disable_created_metrics()  # type: ignore[no-untyped-call]
SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5, 30, 300)

CALLS = Counter("forkpoint_calls", "Calls and messages answered", ["method", "code"])
CALL_SECONDS = Histogram("forkpoint_call_seconds", "The time to answer one", ["method"], buckets=SECONDS)
MODEL = Gauge("forkpoint_model", "The version that this process takes an alias to be", ["alias"])
EVENTS = Counter("forkpoint_events", "Events processed", ["feed"])
ALERTS = Counter("forkpoint_alerts", "Entries written to the alert streams", ["feed", "stream", "kind"])
ALERT_SECONDS = Histogram(
    "forkpoint_alert_seconds", "From a live event's arrival until its alert is stored", buckets=SECONDS
)
REFUSALS = Counter("forkpoint_refusals", "Messages, or parts of them, that were refused", ["source", "reason"])
UNMAPPED = Counter("forkpoint_unmapped", "Observations and drugs whose code is not in the map", ["source"])
DELIVERIES = Counter("forkpoint_webhook_deliveries", "Attempts to deliver an alert", ["webhook", "result"])
MOST_UNCOUNTED = 64
_uncounted = deque[tuple[str, str, float]]()


def count_call(method: str, code: str, seconds: float) -> None:
    """It is added in later, so that no reply waits for that."""
    _uncounted.append((method, code, seconds))
    if len(_uncounted) > MOST_UNCOUNTED:
        _count_calls()


def scraped() -> bytes:
    _count_calls()
    return generate_latest()


def _count_calls() -> None:
    with suppress(IndexError):
        while True:
            method, code, seconds = _uncounted.popleft()
            calls, durations = _series(method, code)
            calls.inc()
            durations.observe(seconds)


@cache
def _series(method: str, code: str) -> tuple[Counter, Histogram]:
    return CALLS.labels(method, code), CALL_SECONDS.labels(method)


@contextmanager
def exposing(port: int, security: Security) -> Iterator[None]:
    """At /metrics, to whoever has the token."""
    context = security.server_context()

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def handle(self) -> None:
            with suppress(OSError):
                super().handle()

        def do_GET(self) -> None:
            if self.path == "/healthz":
                status, body = 200, b"up\n"
            elif security.admits(self.headers.get("Authorization")):
                status, body = 200, scraped()
            else:
                status, body = 401, b"send the header `Authorization: Bearer TOKEN`\n"
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any, **__: Any) -> None:
            pass

    with ThreadingHTTPServer(("", 0), Handler, bind_and_activate=False) as server:
        server.socket.close()
        plain = listening("metrics", security.host, port)
        # The handshake is left to each connection's own thread.
        server.socket = context.wrap_socket(plain, True, do_handshake_on_connect=False) if context else plain
        log.debug("metrics are on %s", joined(*server.socket.getsockname()[:2]))
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
