"""An estimate and how far off it may be."""

from forkpoint.base.records import Record

LEAST_TELLING_ESS = 30
"""Under this effective sample size, resamples do not show how far off an estimate may be."""


class Interval(Record):
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float

    def in_points(self) -> str:
        return f"{100 * self.value:+.1f} points, 95% interval {100 * self.low:+.1f} to {100 * self.high:+.1f}"
