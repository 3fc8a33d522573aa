"""The registry as commands and services use it: the ledger, MLflow, and a local cache that spares them MLflow."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from filelock import FileLock

from forkpoint.alerting.reviews import Standing
from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.base.files import staged
from forkpoint.registry.bundle import Bundle, DamagedBundleError
from forkpoint.registry.ledger import Ledger
from forkpoint.registry.manifest import Method
from forkpoint.registry.references import CHAMPION, Version, check_name
from forkpoint.registry.settings import Settings, from_environment

if TYPE_CHECKING:
    from forkpoint.registry.mlflow_store import MlflowStore


class Listed(NamedTuple):
    name: str
    version: int
    aliases: list[str]
    created: str
    origin: str
    method: str
    regions: int | None
    regions_with_advice: int | None
    """Both are None for a regime."""


class Registry:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or from_environment()
        self.ledger = Ledger(self.settings)

    @cached_property
    def store(self) -> "MlflowStore":
        """Opened on first use: importing MLflow takes seconds, and most work never needs it."""
        from forkpoint.registry.mlflow_store import MlflowStore

        return MlflowStore(self.settings)

    def resolve(self, model: str) -> Version:
        """The version that `NAME/3`, `NAME@alias` or `NAME` stands for now."""
        return self.ledger.history().resolve(model)

    def alerting_version(self, model: str, method: Method = "regions") -> Version:
        """As `resolve`, for live patients. If that is damaged or cannot raise alerts, the last before it that can."""
        faults = []
        for version in self.ledger.history().candidates(model):
            try:
                self.load(version).require_alerting(version, method)
            except ForkpointError as error:
                faults.append(error)
            else:
                return version
        raise faults[0]

    def latest_champion(self) -> Version:
        """The champion that was promoted last, whatever its name."""
        champions = [version for alias, version in self.ledger.history().current.items() if alias.alias == CHAMPION]
        if not champions:
            raise NotFoundError("no model has been promoted yet; name one with --model")
        return champions[-1]

    def aliases(self) -> dict[Version, list[str]]:
        aliases: dict[Version, list[str]] = {}
        for alias, version in self.ledger.history().current.items():
            aliases.setdefault(version, []).append(alias.alias)
        return aliases

    def standing(self, version: Version) -> Standing:
        return self.ledger.history().standing(self.load(version).hash)

    def discrepancies(self, names: Iterable[str]) -> list[str]:
        """Where MLflow shows an alias otherwise than the ledger has it."""
        current, found = self.ledger.history().current, []
        for name in dict.fromkeys(names):
            shown = self.store.shown(name)
            for alias in sorted({*shown, *(alias for alias in current if alias.name == name)}):
                if shown.get(alias) != current.get(alias):
                    found.append(
                        f"MLflow shows {alias} as {shown.get(alias, 'nothing')}, which changes nothing: "
                        f"by the ledger it is {current.get(alias, 'nothing')}"
                    )
        return found

    def listing(self) -> list[Listed]:
        aliases = self.aliases()
        return [
            Listed(
                found.name,
                int(found.version),
                aliases.get(Version(found.name, int(found.version)), []),
                datetime.fromtimestamp(found.creation_timestamp / 1000, UTC).isoformat(timespec="seconds"),
                found.tags["origin"],
                found.tags["method"],
                *(int(found.tags[key]) if key in found.tags else None for key in ("regions", "regions_with_advice")),
            )
            for found in self.store.versions()
        ]

    def cached(self, version: Version) -> Bundle:
        """A bundle from this machine's cache. It never waits for MLflow."""
        folder = self._cache_folder(version)
        if not folder.is_dir():
            raise NotFoundError(f"{version} is not on this machine")
        return self._as_promoted(version, Bundle.load(folder))

    def load(self, version: Version) -> Bundle:
        """A bundle from the cache, or else from MLflow."""
        with suppress(NotFoundError, DamagedBundleError):
            return self.cached(version)
        return self.fetch(version)

    def register(
        self, name: str, bundle: Bundle, seconds: float, files: Callable[[Version], Mapping[str, bytes]] | None = None
    ) -> Version:
        """`files` makes what else to log with the run, once the version has its number."""
        version = self.store.register(check_name(name), bundle, seconds)
        while self.ledger.history().promoted_hash(version) not in (None, bundle.hash):
            # MLflow gives a number out again once its model has been deleted there.
            version = self.store.register(name, bundle, seconds)
        self._keep(version, bundle)
        if files:
            self.store.attach(version, files(version))
        return version

    def fetch(self, version: Version) -> Bundle:
        bundle = self._as_promoted(version, self.store.fetch(version))
        self._keep(version, bundle)
        return bundle

    def _as_promoted(self, version: Version, bundle: Bundle) -> Bundle:
        if self.ledger.history().promoted_hash(version) not in (None, bundle.hash):
            raise DamagedBundleError(f"the bundle of {version} is not the one that was promoted")
        return bundle

    def _keep(self, version: Version, bundle: Bundle) -> None:
        folder = self._cache_folder(version)
        with FileLock(folder.parent / "cache.lock"):
            with suppress(ForkpointError):
                if Bundle.load(folder).hash == bundle.hash:
                    return
            with staged(folder) as draft:
                bundle.save(draft)
                shutil.rmtree(folder, ignore_errors=True)

    def _cache_folder(self, version: Version) -> Path:
        """The name is in hexadecimal, because some file systems would take `Demo` for `demo`."""
        return self.settings.registry_folder("cache") / f"{version.name.encode().hex()}-{version.number}"
