"""The versions that a service has loaded, and what the ledger says of them."""

import threading
import time
from collections import deque
from collections.abc import Callable

import grpc

from forkpoint.alerting.served import Served
from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.registry.bundle import DamagedBundleError
from forkpoint.registry.models import Registry
from forkpoint.registry.references import Version, parse_version
from forkpoint.services.lifetime import repeat
from forkpoint.services.logs import Complaints, log
from forkpoint.services.metrics import MODEL
from forkpoint.services.rpc import fetching
from forkpoint.services.rpc.server import serving
from forkpoint.services.security import Security

MOST_LOADED = 32
POLL_SECONDS = 0.5
RETRY_SECONDS = 5
BLIND_SECONDS = 30
BLIND = "withheld: the ledger cannot be read, so a veto could have been missed"


class Catalog:
    """A request is answered from memory or this machine's cache. Only `load_promoted` ever waits for MLflow."""

    def __init__(self, registry: Registry, prepare: Callable[[Served], object]) -> None:
        self._registry, self._prepare = registry, prepare
        self._loaded: dict[str, Served] = {}
        self._lock = threading.Lock()
        self._missed: deque[Version] = deque(maxlen=MOST_LOADED)
        self._retry_at: dict[Version, float] = {}
        self._complain = Complaints()
        self._history, self._read_at = registry.ledger.history(), time.monotonic()

    def serve(self, service: str, attach: Callable[[grpc.Server], None], port: int, stop: threading.Event) -> None:
        security = Security(self._registry.settings)
        self.load_promoted(fetch=False)
        # A new replica that listened now would take calls from those that can answer them.
        while self._registry.settings.external_mlflow and self._history.current and not self._loaded:
            self.load_promoted()
            if not self._loaded and stop.wait(POLL_SECONDS):
                return
        with serving(service, attach, port, security):
            # Each has its own thread, so that an MLflow that hangs delays no veto.
            repeat("reading the ledger", POLL_SECONDS, self.read_ledger, stop)
            repeat("loading versions", POLL_SECONDS, self.load_promoted, stop)
            stop.wait()

    def find(self, model: str) -> Served:
        served = self._loaded.get(model) or self._from_cache(model)
        if time.monotonic() - self._read_at > BLIND_SECONDS:
            served.standing = served.standing._replace(silenced=BLIND)
        return served

    def resolve(self, model: str) -> str:
        """The alias's version, or else the last before it that is here."""
        for version in (line := self._history.candidates(model)):
            try:
                self.find(str(version))
            except ForkpointError:
                continue
            return str(version)
        raise NotFoundError(f"this service has no model {line[0]}")

    def read_ledger(self) -> None:
        history = self._registry.ledger.history()
        with self._lock:
            for served in self._loaded.values():
                if history is not self._history or served.standing.silenced == BLIND:
                    served.standing = history.standing(served.description.bundle_hash)
            self._history, self._read_at = history, time.monotonic()

    def load_promoted(self, *, fetch: bool = True) -> None:
        """Keep ready every promoted version and what a rollback would bring, and fetch those asked for in vain."""
        now, missed = time.monotonic(), [self._missed.popleft() for _ in range(len(self._missed))]
        self._retry_at = {version: until for version, until in self._retry_at.items() if until > now}
        current = self._history.current
        earlier = (it.version for alias in current for it in self._history.line(alias)[1:2] if it.version)
        for version in list(dict.fromkeys([*reversed(current.values()), *missed, *earlier]))[:MOST_LOADED]:
            try:
                if str(version) not in self._loaded and version not in self._retry_at:
                    self._load(version, fetch=fetch)
            except (ForkpointError, OSError) as error:
                self._retry_at[version] = time.monotonic() + RETRY_SECONDS * fetch
                self._complain(str(error))
        for alias, change in self._history.last.items():
            ready = (
                it.version.number for it in self._history.line(alias) if it.version and str(it.version) in self._loaded
            )
            MODEL.labels(str(alias)).set(next(ready, 0) if change.version else 0)

    def _from_cache(self, model: str) -> Served:
        version = parse_version(model)
        try:
            return self._load(version)
        except NotFoundError:
            self._missed.append(version)
            raise NotFoundError(f"this service has no model {model}") from None
        except DamagedBundleError:
            self._missed.append(version)
            raise DamagedBundleError(f"this service's copy of {model} is damaged") from None

    def _load(self, version: Version, *, fetch: bool = False) -> Served:
        try:
            served = self._registry.cached(version).served()
        except (NotFoundError, DamagedBundleError):
            if not fetch:
                raise
            fetching.fetch(self._registry, version)
            served = self._registry.cached(version).served()
        self._prepare(served)
        with self._lock:
            served.standing = self._history.standing(served.description.bundle_hash)
            self._loaded[str(version)] = served
            if len(self._loaded) > MOST_LOADED:
                promoted = set(map(str, self._history.current.values()))
                del self._loaded[min(self._loaded, key=promoted.__contains__)]
        log.info("loaded %s", version)
        return served
