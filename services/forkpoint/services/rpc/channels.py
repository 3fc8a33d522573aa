"""Connections to the services."""

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from forkpoint.services.ports import HOST

LARGEST_MESSAGE = 128 << 20
SIZE_LIMITS = [("grpc.max_receive_message_length", LARGEST_MESSAGE), ("grpc.max_send_message_length", LARGEST_MESSAGE)]


def open_channel(port: int) -> grpc.Channel:
    options = [
        # gRPC would send even loopback calls to a proxy that the environment names.
        ("grpc.enable_http_proxy", 0),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
    ]
    return grpc.insecure_channel(f"ipv4:{HOST}:{port}", [*options, *SIZE_LIMITS])


def is_serving(port: int) -> bool:
    with open_channel(port) as channel:
        try:
            check = health_pb2_grpc.HealthStub(channel).Check  # type: ignore[attr-defined]
            reply = check(health_pb2.HealthCheckRequest(), timeout=1)
        except grpc.RpcError:
            return False
    return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)
