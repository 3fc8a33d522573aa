"""Where the services listen. It is always loopback."""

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


def claimable(wanted: dict[str, int]) -> dict[str, int]:
    """Check that these ports are free, and choose one for each 0."""
    probes: dict[str, socket.socket] = {}
    try:
        for name, port in wanted.items():
            try:
                probes[name] = socket.create_server((HOST, port))
            except OSError as error:
                cause = "it is already in use" if "in use" in str(error) else error.strerror
                raise ForkpointError(f"{name} cannot listen on port {port}: {cause}; choose another port") from None
        return {name: probe.getsockname()[1] for name, probe in probes.items()}
    finally:
        for probe in probes.values():
            probe.close()
