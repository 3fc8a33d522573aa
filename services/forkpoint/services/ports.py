"""Where the stack listens."""

import socket
from typing import NamedTuple

from forkpoint.base.errors import ForkpointError

HOST = "127.0.0.1"


class Ports(NamedTuple):
    """0 stands for any free port."""

    redis: int = 7460
    features: int = 7461
    regions: int = 7462
    policy: int = 7463
    alerts: int = 7464
    gateway: int = 7465
    mllp: int = 7466
    metrics: int = 7471
    """The first of four: the three services' and the worker's."""


def listening(name: str, host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = "it is already in use" if "in use" in str(error) else error.strerror
        raise ForkpointError(f"{name} cannot listen on port {port}: {cause}; choose another port") from None


def claimable(wanted: dict[str, int], host: str = HOST) -> dict[str, int]:
    """Check that these ports are free, and choose one for each 0."""
    probes: dict[str, socket.socket] = {}
    try:
        for name, port in wanted.items():
            probes[name] = listening(name, host, port)
        return {name: probe.getsockname()[1] for name, probe in probes.items()}
    finally:
        for probe in probes.values():
            probe.close()
