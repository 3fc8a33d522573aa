"""The three gRPC services, the alert worker, the local stack, and the Python client."""

from typing import TYPE_CHECKING

from forkpoint.base.errors import RetryError
from forkpoint.base.exports import lazy_exports
from forkpoint.services.errors import GapError

if TYPE_CHECKING:
    from forkpoint.services.client.client import Client
    from forkpoint.services.client.decisions import Decision, Decisions
    from forkpoint.services.client.events import Event, Stays
else:
    _HOMES = {
        "Client": "client",
        "Decision": "decisions",
        "Decisions": "decisions",
        "Event": "events",
        "Stays": "events",
    }
    __getattr__ = lazy_exports(__name__, {name: f"client.{home}" for name, home in _HOMES.items()})

__all__ = ["Client", "Decision", "Decisions", "Event", "GapError", "RetryError", "Stays"]
