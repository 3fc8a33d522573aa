"""The concept catalogue: names, units and possible ranges, read from `concepts.toml`."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Literal, Self

from pydantic import Field, model_validator

from forkpoint.base.records import Record
from forkpoint.cohort.units import Conversion, unit_key

ADMISSION = "admission"
DISCHARGE = "discharge"
SEPSIS_ONSET = "sepsis_onset"
OLDEST_AGE = 90
"""De-identified records do not tell older ages apart."""


class Concept(Record):
    """`concepts.toml` explains the fields."""

    label: str
    kind: Literal["reading", "amount", "infusion"] = "reading"
    unit: str
    range: tuple[float, float]
    may_be_fraction: bool = False
    """Records write this percentage either way, as 40 or as 0.4."""
    norepinephrine_equivalent: float = Field(default=0.0, ge=0)
    also: tuple[str, ...] = ()
    unit_optional: bool = False
    look_back_hours: float = Field(default=24, ge=0, le=24 * 366)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.range[0] > self.range[1] or (self.kind == "infusion" and self.range[0] != 0):
            raise ValueError("the range must rise, and an infusion's must begin at 0")
        return self

    @property
    def is_state(self) -> bool:
        return not self.unit and self.range == (0, 1)

    @property
    def is_moment(self) -> bool:
        return not self.unit and self.range == (1, 1)


class Catalogue(Record):
    concepts: dict[str, Concept]
    parts: dict[str, Concept]
    conversions: dict[str, tuple[Conversion, ...]]

    def conversions_for(self, name: str) -> tuple[Conversion, ...]:
        """Every accepted way to write a value of this concept or part."""
        unit = (self.concepts.get(name) or self.parts[name]).unit
        return (Conversion(written=(unit,)), *self.conversions.get(name, ()), *self.conversions.get(unit, ()))

    def conversion(self, name: str, written: str) -> Conversion | None:
        key = unit_key(written)
        return next((way for way in self.conversions_for(name) if key in map(unit_key, way.written)), None)


@cache
def catalogue() -> Catalogue:
    return Catalogue.model_validate(tomllib.loads((files(__package__) / "concepts.toml").read_text("utf-8")))
