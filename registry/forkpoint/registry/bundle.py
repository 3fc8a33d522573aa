"""The bundle: an immutable folder with a JSON manifest and arrays. It holds no pickle.

Only a model of the paper's method holds patient rows.
"""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from forkpoint.alerting.reviews import Standing
from forkpoint.alerting.served import CANNOT_ALERT, Served, ServedModel
from forkpoint.alerting.served_regime import ServedRegime
from forkpoint.base.errors import ForkpointError, require_format
from forkpoint.base.records import describe_invalid
from forkpoint.features.spec import FeatureSpec
from forkpoint.regions.model import RegionModel
from forkpoint.registry.manifest import FORMAT_VERSION, MANIFESTS, Manifest, Method, Training
from forkpoint.relive.setting import Setting
from forkpoint.relive.stored import StoredRegime

if TYPE_CHECKING:
    import pandas as pd

    from forkpoint.features.table import DecisionTable
    from forkpoint.relive.regime import Regime

MANIFEST = "manifest.json"
CHECKSUM = "manifest.sha256"


class DamagedBundleError(ForkpointError):
    """A bundle's files are missing, or are not what its hash says."""


@dataclass(frozen=True)
class Bundle:
    files: dict[str, bytes]
    manifest: Manifest

    @classmethod
    def of(cls, model: RegionModel | StoredRegime, training: Training, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """With synthetic cases and their answers, by which a later release can tell whether it still agrees."""
        from forkpoint.registry.cases import made_cases

        return cls._packed(model, training, {**arrays, **made_cases(cls._packed(model, training, arrays).served())})

    @classmethod
    def _packed(cls, model: RegionModel | StoredRegime, training: Training, arrays: Mapping[str, NDArray[Any]]) -> Self:
        saved = {}
        for name, array in arrays.items():
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            saved[name] = buffer.getvalue()
        method = "regions" if isinstance(model, RegionModel) else "relive"
        hashes = {name: _sha256(data) for name, data in saved.items()}
        manifest = MANIFESTS.validate_python({"method": method, "model": model, "training": training, "arrays": hashes})
        files = {f"{name}.npy": data for name, data in saved.items()}
        return cls({MANIFEST: manifest.model_dump_json(indent=1).encode(), **files}, manifest)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a bundle, and refuse it if any byte has changed."""
        damaged = f"the bundle in {folder} is damaged"
        try:
            files = {MANIFEST: (folder / MANIFEST).read_bytes()}
            if (folder / CHECKSUM).read_bytes().split()[:1] != [_sha256(files[MANIFEST]).encode()]:
                raise DamagedBundleError(f"{damaged}: {MANIFEST} does not match its hash")
            require_format(f"the bundle in {folder}", json.loads(files[MANIFEST]).get("format_version"), FORMAT_VERSION)
            manifest = MANIFESTS.validate_json(files[MANIFEST])
            files |= {f"{name}.npy": (folder / f"{name}.npy").read_bytes() for name in manifest.arrays}
        except ValidationError as error:
            raise DamagedBundleError(f"{damaged}: {describe_invalid(error)}") from None
        except (OSError, ValueError) as error:
            raise DamagedBundleError(f"{damaged}: {error}") from None
        for name, expected in manifest.arrays.items():
            if _sha256(files[f"{name}.npy"]) != expected:
                raise DamagedBundleError(f"{damaged}: {name}.npy does not match its hash")
        return cls(files, manifest)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for name, data in self.files.items():
            (folder / name).write_bytes(data)
        (folder / CHECKSUM).write_text(f"{self.hash}  {MANIFEST}\n")

    @cached_property
    def hash(self) -> str:
        return _sha256(self.files[MANIFEST])

    @property
    def model(self) -> RegionModel:
        if self.manifest.method != "regions":
            raise ForkpointError("that version is a treatment regime, and has no decision regions")
        return self.manifest.model

    @cached_property
    def regime(self) -> "Regime":
        from forkpoint.relive.storage import unpack  # Only a regime needs Numba to answer.

        if self.manifest.method != "relive":
            raise ForkpointError("that version is a model of decision regions, not a treatment regime")
        return unpack(self.manifest.model, self.array)

    @property
    def spec(self) -> FeatureSpec | None:
        return self._about.spec

    @property
    def can_alert(self) -> bool:
        return self._about.can_alert

    @property
    def _about(self) -> RegionModel | Setting:
        return self.manifest.model if self.manifest.method == "regions" else self.manifest.model.setting

    @property
    def advises(self) -> bool:
        """Whether it has any advice for the bedside."""
        if self.manifest.method == "regions":
            return any(region.advice is not None for region in self.model.regions)
        return self.manifest.model.findings.shows_gain

    def predict(self, table: "DecisionTable | pd.DataFrame") -> "pd.DataFrame":
        from forkpoint.regions.prediction import predict  # A service needs no pandas.

        return predict(self.model, table) if self.manifest.method == "regions" else self.regime.predict(table)

    def array(self, name: str) -> NDArray[Any]:
        return np.asarray(np.load(io.BytesIO(self.files[f"{name}.npy"]), allow_pickle=False))

    def require_alerting(self, name: object, method: Method = "regions") -> Self:
        if self.manifest.method != method:
            fault = (
                "is a regime, which --regime serves beside a region model" if method == "regions" else "is no regime"
            )
            raise ForkpointError(f"{name} {fault}")
        if not self.can_alert:
            raise ForkpointError(f"{name} {CANNOT_ALERT}; train on a cohort")
        return self

    def served(self, standing: Standing = Standing()) -> Served:  # noqa: B008
        from_records = self.manifest.training.origin == "records"
        served: Served
        if self.manifest.method == "regions":
            served = ServedModel(
                self.model, self.hash, from_records=from_records, simulated=self.manifest.training.origin == "simulated"
            )
        else:
            served = ServedRegime(lambda: self.regime, self.hash, from_records=from_records, can_alert=self.can_alert)
        served.standing = standing
        return served


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
