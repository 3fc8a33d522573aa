"""The versions that a service has loaded."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from forkpoint.alerting.served import Served
from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.registry.bundle import DamagedBundleError
from forkpoint.registry.models import Registry
from forkpoint.registry.references import Version, parse_version

MOST_LOADED = 32
POLL_SECONDS = 1.0

log = logging.getLogger(__name__)


class Catalog:
    """A request is answered from memory or this machine's cache. Only `follow` ever waits for MLflow."""

    def __init__(self, registry: Registry, prepare: Callable[[Served], object] = lambda served: None) -> None:
        self._registry, self._prepare = registry, prepare
        self._loaded: dict[str, Served] = {}
        self._lock = threading.Lock()
        self._missed: deque[Version] = deque(maxlen=MOST_LOADED)
        self._complaints: set[str] = set()

    def find(self, model: str) -> Served:
        if served := self._loaded.get(model):
            return served
        version = parse_version(model)
        try:
            return self._load(version)
        except NotFoundError:
            self._missed.append(version)
            raise NotFoundError(f"this service has no model {model}") from None
        except DamagedBundleError:
            self._missed.append(version)
            raise DamagedBundleError(f"this service's copy of {model} is damaged") from None

    def follow(self, stop: threading.Event) -> None:
        """Keep every promoted version ready, and fetch those that were asked for in vain."""
        while not stop.wait(POLL_SECONDS):
            self.load_promoted()

    def load_promoted(self, *, fetch: bool = True) -> None:
        try:
            promoted = list(self._registry.aliases())[-MOST_LOADED:]
        except ForkpointError as error:
            return self._complain(error)
        missed = [self._missed.popleft() for _ in range(len(self._missed))]
        for version in dict.fromkeys(promoted + missed):
            try:
                if str(version) not in self._loaded:
                    self._load(version, fetch=fetch)
            except (ForkpointError, OSError) as error:
                self._complain(error)
        return None

    def _load(self, version: Version, *, fetch: bool = False) -> Served:
        served = (self._registry.load if fetch else self._registry.cached)(version).served()
        self._prepare(served)
        with self._lock:
            self._loaded[str(version)] = served
            if len(self._loaded) > MOST_LOADED:
                del self._loaded[next(iter(self._loaded))]
        log.info("loaded %s", version)
        return served

    def _complain(self, error: Exception) -> None:
        if str(error) not in self._complaints and len(self._complaints) < 1000:
            self._complaints.add(str(error))
            log.warning("%s", error)
