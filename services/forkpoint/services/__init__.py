"""The three gRPC services, the alert worker, the local stack, and the Python client."""

from typing import TYPE_CHECKING

from forkpoint.base.exports import lazy_exports

if TYPE_CHECKING:
    from forkpoint.services.client import Client, Event
else:
    __getattr__ = lazy_exports(__name__, {"Client": "client", "Event": "client"})

__all__ = ["Client", "Event"]
