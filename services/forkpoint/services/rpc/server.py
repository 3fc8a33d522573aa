"""Runs one service on loopback, with health checks and reflection."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from forkpoint.base.errors import ForkpointError
from forkpoint.services.ports import HOST, claimable
from forkpoint.services.rpc.catalog import Catalog
from forkpoint.services.rpc.channels import SIZE_LIMITS
from forkpoint.services.rpc.statuses import Statuses

MOST_CALLS = 256
"""At once. An open stream is one."""
GRACE_SECONDS = 2

log = logging.getLogger(__name__)


def run_server(
    service: str, attach: Callable[[grpc.Server], None], catalog: Catalog, port: int, stop: threading.Event
) -> None:
    """Serve until `stop` is set. `service` is its full name, and `attach` adds its methods."""
    port = claimable({service: port})[service]
    server = grpc.server(
        ThreadPoolExecutor(MOST_CALLS),
        interceptors=[Statuses()],
        # Otherwise a second server would silently share the port.
        options=[("grpc.so_reuseport", 0), *SIZE_LIMITS],
        maximum_concurrent_rpcs=MOST_CALLS,
    )
    attach(server)
    checks = health.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    checks.set(service, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection([service, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    catalog.load_promoted(fetch=False)
    try:
        server.add_insecure_port(f"{HOST}:{port}")
    except RuntimeError:
        raise ForkpointError(f"{service} cannot listen on port {port}; choose another port") from None
    server.start()
    threading.Thread(target=catalog.follow, args=[stop], daemon=True).start()
    log.info("%s is serving on %s:%d", service, HOST, port)
    stop.wait()
    checks.enter_graceful_shutdown()
    server.stop(GRACE_SECONDS).wait()
