"""Tests on one named feature: what rules and a model's scope are made of."""

from typing import Self

import numpy as np

from forkpoint.base.records import Flags, Floats, Record

ANY = 1e-12
"""The threshold between none and some."""
PRESSOR_FEATURES = ("vasopressor_running", "vasopressor_rate")
"""The features that are at least `ANY` exactly while a vasopressor runs."""


class Condition(Record):
    """`low <= feature < high`. A missing value passes only if `missing` says so, whatever the bounds."""

    feature: str
    low: float | None = None
    high: float | None = None
    measured: bool = True
    """False if no measured value passes."""
    missing: bool = False

    def holds(self, values: Floats) -> Flags:
        low, high = self.bounds
        passing = (values >= low) & (values < high)
        return passing | np.isnan(values) if self.missing else passing

    def admits(self, low: float, high: float) -> bool:
        """Whether a patient who passes could have a value from `low` up to `high`."""
        return self.missing or max(low, self.bounds[0]) < min(high, self.bounds[1])

    def narrowed(self, other: "Condition") -> Self:
        """Both conditions at once. They test the same feature."""
        return type(self)(
            feature=self.feature,
            low=max((bound for bound in (self.low, other.low) if bound is not None), default=None),
            high=min((bound for bound in (self.high, other.high) if bound is not None), default=None),
            measured=self.measured and other.measured,
            missing=self.missing and other.missing,
        )

    def in_words(self, label: str, unit: str = "", *, flag: bool = False) -> str:
        if not self.measured:
            return f"{label} not measured"
        if self.low is None and self.high is None:
            return f"{label} measured"
        if self.low is None and (flag or self.high == ANY):
            words = f"no {label}"
        elif flag:
            words = label
        else:
            lower = [] if self.low is None else ["over 0" if self.low == ANY else f"at least {self.low:.12g}"]
            upper = [] if self.high is None else [f"under {self.high:.12g}"]
            words = with_unit(f"{label} {' and '.join(lower + upper)}", unit)
        return f"{words} or not measured" if self.missing else words

    @property
    def bounds(self) -> tuple[float, float]:
        if not self.measured:
            return np.inf, -np.inf
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high


def with_unit(quantity: str, unit: str) -> str:
    return quantity + unit if unit in ("", "%") or unit.startswith("/") else f"{quantity} {unit}"
