"""Runs one gRPC service, with health checks and reflection."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from forkpoint.base.errors import ForkpointError
from forkpoint.services.logs import log
from forkpoint.services.ports import claimable
from forkpoint.services.rpc.channels import SIZE_LIMITS, server_credentials
from forkpoint.services.rpc.guard import Guard
from forkpoint.services.security import Security, joined

MOST_CALLS = 256
"""At once. An open stream is one."""
GRACE_SECONDS = 1
OPTIONS = [
    # Otherwise a second server would silently share the port.
    ("grpc.so_reuseport", 0),
    # A caller that vanished would hold its stream's thread for hours.
    ("grpc.keepalive_time_ms", 60_000),
    *SIZE_LIMITS,
]


@contextmanager
def serving(service: str, attach: Callable[[grpc.Server], None], port: int, security: Security) -> Iterator[None]:
    """`service` is its full name, and `attach` adds its methods. Calls under way at the end may finish."""
    address = joined(security.host, claimable({service: port}, security.host)[service])
    server = grpc.server(
        ThreadPoolExecutor(MOST_CALLS),
        interceptors=[Guard(security)],
        options=OPTIONS,
        maximum_concurrent_rpcs=MOST_CALLS,
    )
    attach(server)
    checks = health.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    checks.set(service, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection([service, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    try:
        if credentials := server_credentials(security):
            server.add_secure_port(address, credentials)
        else:
            server.add_insecure_port(address)
    except RuntimeError:
        raise ForkpointError(f"{service} cannot listen on {address}; choose another port") from None
    server.start()
    log.info("%s is serving on %s", service, address)
    try:
        yield
    finally:
        checks.enter_graceful_shutdown()
        server.stop(GRACE_SECONDS).wait()
