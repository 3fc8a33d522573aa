"""Connections to the services."""

import re
from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from forkpoint.base.errors import ForkpointError
from forkpoint.services.security import Security

LARGEST_MESSAGE = 128 << 20
SIZE_LIMITS = [("grpc.max_receive_message_length", LARGEST_MESSAGE), ("grpc.max_send_message_length", LARGEST_MESSAGE)]
OPTIONS = [
    # gRPC would send even loopback calls to a proxy that the environment names.
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    *SIZE_LIMITS,
]


def open_channel(address: str, security: Security) -> grpc.Channel:
    if not (parts := re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address)):
        raise ForkpointError(f"{address[:80]!r} is not an address; write HOST:PORT")
    security.check_peer(parts[1])
    if not security.trusted:
        return grpc.insecure_channel(address, OPTIONS)
    files = security.trusted, security.settings.tls_key, security.settings.tls_cert
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*map(_read, files)), OPTIONS)


def server_credentials(security: Security) -> grpc.ServerCredentials | None:
    settings = security.settings
    if not (settings.tls_key and settings.tls_cert):
        return None
    pair, clients = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()), _read(settings.tls_client_ca)
    return grpc.ssl_server_credentials([pair], clients, require_client_auth=bool(clients))


def is_serving(address: str, security: Security) -> bool:
    with open_channel(address, security) as channel:
        try:
            check = health_pb2_grpc.HealthStub(channel).Check  # type: ignore[attr-defined]
            reply = check(health_pb2.HealthCheckRequest(), timeout=1)
        except grpc.RpcError:
            return False
    return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)


def _read(path: Path | None) -> bytes | None:
    return path.read_bytes() if path else None
