"""The alert worker as a process."""

import threading
from contextlib import closing
from functools import cache

from forkpoint.alerting.messages import ModelChange
from forkpoint.base.errors import ForkpointError
from forkpoint.registry.manifest import Method
from forkpoint.registry.models import Registry
from forkpoint.registry.references import Version
from forkpoint.services.alerts.keys import connect
from forkpoint.services.alerts.worker import Worker
from forkpoint.services.ports import Ports
from forkpoint.services.rpc.remote import RemoteDecider

METHODS: tuple[Method, ...] = ("regions", "relive")


def serve(registry: Registry, named: ModelChange, redis_url: str, ports: Ports, stop: threading.Event) -> None:
    """Decide live events with a model and any regime, following aliases. Without a model, take only replays."""
    wanted = list(zip(named, METHODS, strict=True))
    serving = [name and str(registry.alerting_version(name, method)) for name, method in wanted]

    @cache
    def usable(version: Version, method: Method) -> str:
        # The services fetch a new version into the cache, so the worker never has to wait for MLflow.
        registry.cached(version).require_alerting(version, method)
        return str(version)

    def champion() -> ModelChange:
        """A promotion that cannot be served does not hold up the other's."""
        before, faults = list(serving), []
        for place, (name, method) in enumerate(wanted):
            try:
                serving[place] = name and usable(registry.resolve(name), method)
            except ForkpointError as error:
                faults.append(error)
        if faults and serving == before:
            raise faults[0]
        return ModelChange(*serving)

    with closing(connect(redis_url)) as client, closing(RemoteDecider(ports)) as decider:
        Worker(client, decider, ModelChange(*serving), champion).run(stop)
