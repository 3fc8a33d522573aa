"""The one place where errors become gRPC statuses."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import grpc

from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.registry.bundle import DamagedBundleError
from forkpoint.services.lifetime import without_values

CODES = {
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    DamagedBundleError: grpc.StatusCode.DATA_LOSS,
    ForkpointError: grpc.StatusCode.INVALID_ARGUMENT,
}

log = logging.getLogger(__name__)


class Statuses(grpc.ServerInterceptor):
    """Guards Forkpoint's own methods. Health checks and reflection pass untouched."""

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        handler = continuation(handler_call_details)
        if handler is None or not handler_call_details.method.startswith("/forkpoint."):
            return handler

        def unary(request: Any, context: grpc.ServicerContext) -> Any:
            try:
                return handler.unary_unary(request, context)
            except Exception as error:
                _abort(context, error)

        def stream(requests: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:
            try:
                yield from handler.stream_stream(requests, context)
            except grpc.RpcError:
                return  # The caller has gone.
            except Exception as error:
                _abort(context, error)

        return handler._replace(unary_unary=unary) if handler.unary_unary else handler._replace(stream_stream=stream)


def _abort(context: grpc.ServicerContext, error: Exception) -> NoReturn:
    for kind, code in CODES.items():
        if isinstance(error, kind):
            context.abort(code, str(error))
    log.error("a call failed: %s", without_values(error))
    context.abort(grpc.StatusCode.INTERNAL, "internal error; see the service's log")
