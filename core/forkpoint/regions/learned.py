"""What training gives."""

from dataclasses import dataclass
from typing import Self

from forkpoint.base.records import Floats
from forkpoint.features.decisions import Decisions
from forkpoint.regions.model import RegionModel


@dataclass(frozen=True)
class Learned:
    model: RegionModel
    candidates: tuple[str, ...]
    """Every feature that was learned from."""
    adjusted_text: tuple[str, ...]
    """The text columns that were adjusted for too."""
    selected: tuple[str, ...]
    """Those in the kernel."""
    counts: dict[str, int]
    arrays: dict[str, Floats]
    """For inspection and for drift: importances, kernel weights, the MDP, and the training distribution."""

    @classmethod
    def of(
        cls,
        model: RegionModel,
        training: Decisions,
        selected: list[str],
        counts: dict[str, int],
        arrays: dict[str, Floats],
    ) -> Self:
        counts = {"training_patients": training.patients, "training_decisions": len(training), **counts}
        return cls(model, training.names, tuple(dict.fromkeys(training.level_columns)), tuple(selected), counts, arrays)
