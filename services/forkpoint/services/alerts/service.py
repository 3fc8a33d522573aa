"""The alert worker as a process."""

import threading
from contextlib import closing
from functools import cache

from forkpoint.registry.models import Registry
from forkpoint.registry.references import Version
from forkpoint.services.alerts.keys import connect
from forkpoint.services.alerts.worker import Worker
from forkpoint.services.ports import Ports
from forkpoint.services.rpc.remote import RemoteDecider


def serve(registry: Registry, model: str | None, redis_url: str, ports: Ports, stop: threading.Event) -> None:
    """Decide live events with `model`, following it if it is an alias. Without one, take only replays."""

    @cache
    def usable(version: Version) -> str:
        # The services fetch a new version into the cache, so the worker never has to wait for MLflow.
        registry.cached(version).require_alerting(version)
        return str(version)

    first = str(registry.alerting_version(model)) if model else ""
    with closing(connect(redis_url)) as client, closing(RemoteDecider(ports)) as decider:
        Worker(client, decider, first, lambda: usable(registry.resolve(model)) if model else "").run(stop)
