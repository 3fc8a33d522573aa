"""An estimate and how far off it may be."""

from statistics import NormalDist

from forkpoint.base.records import Record

Z = NormalDist().inv_cdf(0.975)
LEAST_TELLING_ESS = 30
"""Under this effective sample size, resamples do not show how far off an estimate may be."""


class Interval(Record):
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float

    def in_points(self) -> str:
        return f"{100 * self.value:+.1f} points, 95% interval {100 * self.low:+.1f} to {100 * self.high:+.1f}"


def wilson(share: float, patients: float) -> tuple[float, float]:
    """Wilson's 95% interval for a proportion."""
    pull = Z**2 / patients
    centre, margin = share + pull / 2, (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    return (centre - margin) / (1 + pull), (centre + margin) / (1 + pull)
