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
    from scipy.spatial import KDTree

    from forkpoint.regions.neighbours import NeighbourIndex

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
        points = scaled(self.scales, features)
        index, tree, regions = self._unpacked
        counts = index.count(points * self.weights, self.radius)
        found, rows = np.zeros(len(points), np.int64), np.flatnonzero((counts >= self.least_patients).sum(axis=1) >= 2)
        if len(rows) and len(regions):
            votes = regions[tree.query(points[rows], list(range(1, min(VOTERS, len(regions)) + 1)))[1]]
            # A tie goes to the nearer.
            found[rows] = votes[np.arange(len(rows)), (votes[:, :, None] == votes[:, None]).sum(axis=2).argmax(axis=1)]
        return found

    @cached_property
    def _unpacked(self) -> tuple["NeighbourIndex", "KDTree", Ints]:
        """Only this kind of model needs SciPy and Numba to assign a region."""
        from scipy.spatial import KDTree

        from forkpoint.regions.neighbours import NeighbourIndex

        table = np.frombuffer(zlib.decompress(base64.b64decode(self.rows)), "<f4").reshape(len(self.names) + 3, -1)
        points, (action, stay, region) = table[:-3].T.astype(np.float64), table[-3:].astype(np.int64)
        index = NeighbourIndex(np.ascontiguousarray(points * self.weights), action, stay, int(action.max()) + 1)
        return index, KDTree(points[region > 0]), region[region > 0]


def scaled(scales: tuple[Scale, ...], features: Floats) -> Floats:
    """In the precision that an atlas stores."""
    columns = [scale(values) for scale, values in zip(scales, features.T, strict=True)]
    return np.column_stack(columns).clip(-1e30, 1e30).astype(np.float32).astype(np.float64)
