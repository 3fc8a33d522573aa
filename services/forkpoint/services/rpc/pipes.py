"""Streaming calls that are used one request at a time, which costs less than a unary call."""

import math
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import grpc

from forkpoint.base.errors import ForkpointError, NotFoundError, RetryError
from forkpoint.services.errors import RefusedRequestError
from forkpoint.services.rpc.channels import open_channel
from forkpoint.services.security import Security

Code = grpc.StatusCode
BROKEN = (Code.UNAVAILABLE, Code.CANCELLED)
KINDS: dict[Code, type[ForkpointError]] = {
    Code.NOT_FOUND: NotFoundError,
    Code.DATA_LOSS: NotFoundError,
    Code.INVALID_ARGUMENT: RefusedRequestError,
    Code.UNAUTHENTICATED: ForkpointError,
}


class Link:
    """To one service, at any of its addresses. Services store nothing, so a call that breaks is simply made again."""

    def __init__(
        self,
        name: str,
        stub: Callable[[grpc.Channel], Any],
        addresses: Sequence[str],
        security: Security,
        seconds: float,
    ) -> None:
        self._name, self._seconds, self._metadata = name, seconds, [("authorization", security.header)]
        self._channels = [open_channel(address, security) for address in addresses]
        self._stubs = [stub(channel) for channel in self._channels]
        self._streams: dict[str, tuple[queue.SimpleQueue[Any], Any]] = {}
        self._deadline = math.inf

    def unary(self, method: str, request: Any) -> Any:
        return self._tried(
            lambda: getattr(self._stubs[0], method)(request, timeout=self._seconds, metadata=self._metadata)
        )

    def streamed(self, method: str, request: Any) -> Any:
        def ask() -> Any:
            if method not in self._streams:
                waiting = queue.SimpleQueue[Any]()
                self._streams[method] = (
                    waiting,
                    getattr(self._stubs[0], method)(iter(waiting.get, None), metadata=self._metadata),
                )
            requests, replies = self._streams[method]
            requests.put(request)
            return next(replies).response

        return self._tried(ask)

    def enforce_deadline(self) -> None:
        """For another thread to call, since a request within a stream has no deadline of its own."""
        if time.monotonic() > self._deadline:
            for _, replies in list(self._streams.values()):
                replies.cancel()

    def close(self) -> None:
        self._drop_streams()
        for channel in self._channels:
            channel.close()

    def _tried(self, call: Callable[[], Any]) -> Any:
        self._deadline = time.monotonic() + self._seconds
        try:
            for _ in range(len(self._stubs) + 1):
                try:
                    return call()
                except grpc.RpcError as error:
                    code, details = error.code(), error.details()
                    self._drop_streams()
                except BaseException:
                    # Its reply must not be taken for that of the next request.
                    self._drop_streams()
                    raise
                if time.monotonic() > self._deadline:
                    code, details = Code.DEADLINE_EXCEEDED, f"no answer in {self._seconds:g} s"
                lacks_model = KINDS.get(code) is NotFoundError and len(self._stubs) > 1
                if lacks_model or code in (*BROKEN, Code.DEADLINE_EXCEEDED):
                    self._stubs.append(self._stubs.pop(0))
                if not (lacks_model or code in BROKEN):
                    break
        finally:
            self._deadline = math.inf
        too_large = code is Code.RESOURCE_EXHAUSTED and "large" in (details or "")
        kind = RefusedRequestError if too_large else KINDS.get(code, RetryError)
        raise kind(f"the {self._name} service answered {code.name}: {details}")

    def _drop_streams(self) -> None:
        streams, self._streams = self._streams, {}
        for requests, replies in streams.values():
            requests.put(None)
            replies.cancel()


def watch_deadlines(links: Sequence[Link], closed: threading.Event) -> None:
    while not closed.wait(0.1):
        for link in links:
            link.enforce_deadline()
