"""The training rows that the paper's model carries, and how a new row finds its region among them."""

import base64
import tomllib
import zlib
from functools import cached_property
from importlib.resources import files
from typing import TYPE_CHECKING, Self

import numpy as np

from forkpoint.base.records import Floats, Ints, Record

if TYPE_CHECKING:
    from forkpoint.regions.neighbours import NeighbourIndex
    from forkpoint.regions.paper.choices import Choices

VOTERS = 5


class Scale(Record):
    """How one feature is imputed, clipped and standardised."""

    low: float | None
    high: float | None
    default: float
    mean: float
    spread: float

    @classmethod
    def fit(cls, name: str, values: Floats, *, clinical: bool) -> Self:
        """Only a cohort's features are known to be in the authors' units."""
        published = tomllib.loads((files(__package__) / "inputs.toml").read_text("utf-8")) if clinical else {}
        low, high, default = published.get(name) or (
            None,
            None,
            float(np.nanmean(values)) if np.isfinite(values).any() else 0.0,
        )
        filled = cls(low=low, high=high, default=default, mean=0, spread=1)(values)
        return cls(low=low, high=high, default=default, mean=filled.mean(), spread=filled.std() or 1)

    def __call__(self, values: Floats) -> Floats:
        filled = np.where(np.isnan(values), self.default, values)
        return np.asarray((np.clip(filled, self.low, self.high) - self.mean) / self.spread)


class Atlas(Record):
    """It holds patient rows."""

    names: tuple[str, ...]
    scales: tuple[Scale, ...]
    weights: tuple[float, ...]
    radius: float
    least_patients: int
    rows: str
    """Packed by `pack`: each training row's standardised features, and its action, stay and region (0 for none)."""

    @staticmethod
    def pack(points: Floats, action: Ints, stay: Ints, region: Ints) -> str:
        table = np.column_stack([points, action, np.unique(stay, return_inverse=True)[1], region])
        return base64.b64encode(zlib.compress(table.T.astype("<f4").tobytes())).decode()

    def regions_of(self, features: Floats) -> Ints:
        """A row with two allowed actions is a decision point, and takes the region of most of its five nearest."""
        from forkpoint.regions.paper.nearest import nearest

        points = scaled(self.scales, features)
        choices, voters, regions = self._unpacked
        found, rows = (
            np.zeros(len(points), np.int64),
            np.flatnonzero(choices.faced(points * self.weights, self.radius, self.least_patients)),
        )
        if len(rows) and voters:
            votes = regions[nearest(voters, points[rows], min(VOTERS, len(regions)))]
            # A tie goes to the nearer.
            found[rows] = votes[np.arange(len(rows)), (votes[:, :, None] == votes[:, None]).sum(axis=2).argmax(axis=1)]
        return found

    @cached_property
    def _unpacked(self) -> tuple["Choices", "NeighbourIndex | None", Ints]:
        """Only this kind of model needs these to assign a region."""
        from forkpoint.regions.neighbours import NeighbourIndex
        from forkpoint.regions.paper.choices import Choices

        table = np.frombuffer(zlib.decompress(base64.b64decode(self.rows)), "<f4").reshape(len(self.names) + 3, -1)
        points, (action, stay, region) = table[:-3].T.astype(np.float64), table[-3:].astype(np.int64)
        choices = Choices(np.ascontiguousarray(points * self.weights), action, stay)
        voters = (
            NeighbourIndex(points[placed], action[placed], stay[placed], 0) if (placed := region > 0).any() else None
        )
        return choices, voters, region[placed]


def scaled(scales: tuple[Scale, ...], features: Floats) -> Floats:
    """In the precision that an atlas stores."""
    columns = [scale(values) for scale, values in zip(scales, features.T, strict=True)]
    return np.column_stack(columns).clip(-1e30, 1e30).astype(np.float32).astype(np.float64)
