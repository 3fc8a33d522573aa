"""What a bundle says of itself."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, StringConstraints, TypeAdapter

from forkpoint.base.records import Record
from forkpoint.features.spec import Origin
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.model import RegionModel
from forkpoint.relive.config import ReliveConfig
from forkpoint.relive.stored import StoredRegime

FORMAT_VERSION = 2
"""Version 1 lacks some optional fields, and opens as it is."""
ORIGINS = {"records": "patient records", "simulated": "simulated patients", "unknown": "a table of unknown origin"}
Method: TypeAlias = Literal["regions", "relive"]


class Training(Record):
    """With a config, what it would take to train the model again."""

    data_hash: str
    origin: Origin
    seed: int
    forkpoint_version: str
    flow: dict[str, int]
    counts: dict[str, int]
    candidates: tuple[str, ...]


class RegionsTraining(Training):
    config: RegionsConfig
    adjusted_text: tuple[str, ...]
    selected: tuple[str, ...]


class RegimeTraining(Training):
    config: ReliveConfig


class _Shared(Record):
    format_version: int = FORMAT_VERSION
    arrays: dict[Annotated[str, StringConstraints(pattern=r"^[a-z0-9_]+$")], str]
    """The SHA-256 of each `NAME.npy`, so that the manifest's own hash covers the whole bundle."""


class RegionsManifest(_Shared):
    method: Literal["regions"]
    model: RegionModel
    training: RegionsTraining


class RegimeManifest(_Shared):
    method: Literal["relive"]
    model: StoredRegime
    training: RegimeTraining


Manifest: TypeAlias = RegionsManifest | RegimeManifest
MANIFESTS: TypeAdapter[Manifest] = TypeAdapter(Annotated[Manifest, Field(discriminator="method")])
