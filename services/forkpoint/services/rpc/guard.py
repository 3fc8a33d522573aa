"""What every call passes through: the token, the deadline, the log, and the one place where errors become statuses."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import grpc

from forkpoint.base.errors import ForkpointError, LimitError, NotFoundError, RetryError
from forkpoint.registry.bundle import DamagedBundleError
from forkpoint.services.errors import GapError
from forkpoint.services.logs import cause_of, log
from forkpoint.services.metrics import count_call
from forkpoint.services.security import Security

CODES: dict[type[BaseException], grpc.StatusCode] = {
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    DamagedBundleError: grpc.StatusCode.DATA_LOSS,
    LimitError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    RetryError: grpc.StatusCode.UNAVAILABLE,
    GapError: grpc.StatusCode.OUT_OF_RANGE,
    ForkpointError: grpc.StatusCode.INVALID_ARGUMENT,
}
OPEN = "/grpc.health."
"""Probes send no token, and learn only whether the service is up."""
LOGGABLE = re.compile(r"[\w./-]{1,80}", re.ASCII)


class Guard(grpc.ServerInterceptor):
    def __init__(self, security: Security) -> None:
        self._security = security

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        handler, path = continuation(handler_call_details), handler_call_details.method
        if handler is None or path.startswith(OPEN):
            return handler
        method = path.rpartition("/")[2]
        if not self._security.admits(dict(handler_call_details.invocation_metadata).get("authorization")):
            # As a stream, it is refused before any of its body is read.
            return grpc.stream_stream_rpc_method_handler(lambda _, context: _refuse(method, context))
        if not path.startswith("/forkpoint."):
            return handler

        def unary(request: Any, context: grpc.ServicerContext) -> Any:
            if context.time_remaining() == 0:
                _record(method, request, grpc.StatusCode.DEADLINE_EXCEEDED, time.perf_counter())
                context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "the deadline passed before the call began")
            return _answer(method, partial(handler.unary_unary, request, context), request, context)

        def subscription(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            try:
                yield from handler.unary_stream(request, context)
            except Exception as error:
                _abort(method, request, context, error, time.perf_counter())

        def stream(requests: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:
            # The method gives one reply for each request, and is handed them one at a time.
            handed: list[Any] = []
            reply = partial(next, handler.stream_stream(iter(handed.pop, None), context))
            try:
                for wrapped in requests:
                    handed.append(wrapped)
                    yield _answer(method, reply, wrapped.request, context)
            except grpc.RpcError:
                return  # The caller has gone.

        if handler.unary_unary:
            return handler._replace(unary_unary=unary)
        return (
            handler._replace(unary_stream=subscription)
            if handler.unary_stream
            else handler._replace(stream_stream=stream)
        )


def _answer(method: str, work: Callable[[], Any], request: Any, context: grpc.ServicerContext) -> Any:
    started = time.perf_counter()
    try:
        reply = work()
    except Exception as error:
        _abort(method, request, context, error, started)
    _record(method, request, grpc.StatusCode.OK, started)
    return reply


def _abort(method: str, request: Any, context: grpc.ServicerContext, error: Exception, started: float) -> NoReturn:
    code = next((code for kind, code in CODES.items() if isinstance(error, kind)), grpc.StatusCode.INTERNAL)
    is_ours = code is grpc.StatusCode.INTERNAL
    _record(method, request, code, started, f"a call failed: {cause_of(error)}" if is_ours else "a call was refused")
    context.abort(code, "internal error; see the service's log" if is_ours else str(error))


def _refuse(method: str, context: grpc.ServicerContext) -> NoReturn:
    _record(method, None, grpc.StatusCode.UNAUTHENTICATED, time.perf_counter())
    context.abort(grpc.StatusCode.UNAUTHENTICATED, "send the metadata `authorization: Bearer TOKEN`")


def _record(method: str, request: Any, code: grpc.StatusCode, started: float, message: str = "") -> None:
    seconds, level = time.perf_counter() - started, logging.WARNING if message else logging.DEBUG
    count_call(method, code.name, seconds)
    if log.isEnabledFor(level):
        named = {
            key: value for key in ("request_id", "model") if LOGGABLE.fullmatch(value := getattr(request, key, ""))
        }
        log.log(
            level,
            "%s",
            message or "a call",
            extra={"method": method, "code": code.name, "seconds": round(seconds, 6), **named},
        )
