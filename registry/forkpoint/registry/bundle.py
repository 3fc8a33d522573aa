"""The bundle: an immutable folder with a JSON manifest and arrays. It holds no pickle.

Only a model of the paper's method holds patient rows.
"""

import hashlib
import io
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import StringConstraints, ValidationError

from forkpoint.alerting.served import CANNOT_ALERT, ServedModel
from forkpoint.base.errors import ForkpointError, require_format
from forkpoint.base.records import Floats, Record, describe_invalid
from forkpoint.features.spec import Origin
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.model import RegionModel

FORMAT_VERSION = 2
"""Version 1 lacks some optional fields, and opens as it is."""
MANIFEST = "manifest.json"
CHECKSUM = "manifest.sha256"


class DamagedBundleError(ForkpointError):
    """A bundle's files are missing, or are not what its hash says."""


class Training(Record):
    """What it would take to train the model again."""

    data_hash: str
    origin: Origin
    config: RegionsConfig
    seed: int
    forkpoint_version: str
    flow: dict[str, int]
    counts: dict[str, int]
    candidates: tuple[str, ...]
    adjusted_text: tuple[str, ...]
    selected: tuple[str, ...]


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    method: Literal["regions"] = "regions"
    model: RegionModel
    training: Training
    arrays: dict[Annotated[str, StringConstraints(pattern=r"^[a-z_]+$")], str]
    """The SHA-256 of each `NAME.npy`, so that the manifest's own hash covers the whole bundle."""


@dataclass(frozen=True)
class Bundle:
    files: dict[str, bytes]
    manifest: Manifest

    @classmethod
    def of(cls, model: RegionModel, training: Training, arrays: dict[str, Floats]) -> Self:
        saved = {}
        for name, array in arrays.items():
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            saved[name] = buffer.getvalue()
        manifest = Manifest(
            model=model, training=training, arrays={name: _sha256(data) for name, data in saved.items()}
        )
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
            manifest = Manifest.model_validate_json(files[MANIFEST])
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
        return self.manifest.model

    def array(self, name: str) -> Floats:
        return np.asarray(np.load(io.BytesIO(self.files[f"{name}.npy"]), allow_pickle=False))

    def require_alerting(self, name: object) -> Self:
        if not self.model.can_alert:
            raise ForkpointError(f"{name} {CANNOT_ALERT}; train on a cohort")
        return self

    def served(self) -> ServedModel:
        return ServedModel(self.model, self.hash, from_records=self.manifest.training.origin == "records")


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
