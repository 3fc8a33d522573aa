"""The concept catalogue: names, units and possible ranges, read from `concepts.toml`."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Literal

from forkpoint.base.records import Record

ADMISSION = "admission"
DISCHARGE = "discharge"


class Concept(Record):
    label: str
    kind: Literal["reading", "amount", "infusion"] = "reading"
    unit: str
    range: tuple[float, float]
    may_be_fraction: bool = False
    """Records write this percentage either way, as 40 or as 0.4."""
    norepinephrine_equivalent: float = 0.0


class Conversion(Record):
    written: tuple[str, ...]
    shift: float = 0.0
    times: float = 1.0
    over: float = 1.0
    by_weight: bool = False


class Catalogue(Record):
    concepts: dict[str, Concept]
    conversions: dict[str, tuple[Conversion, ...]]

    def conversions_to(self, unit: str) -> tuple[Conversion, ...]:
        """Every accepted way to write a value that is stored in `unit`."""
        return (Conversion(written=(unit.lower(),)), *self.conversions.get(unit, ()))


@cache
def catalogue() -> Catalogue:
    return Catalogue.model_validate(tomllib.loads((files(__package__) / "concepts.toml").read_text("utf-8")))
