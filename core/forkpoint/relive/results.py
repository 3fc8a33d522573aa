"""What training and evaluating a regime found."""

from forkpoint.base.interval import LEAST_TELLING_ESS, Interval
from forkpoint.base.records import Record

LEAST_DEATHS = 10


class StageSummary(Record):
    """Of the training patients at one decision."""

    at_risk: int
    given: tuple[int, ...]
    advised: tuple[int, ...]
    """Both are counts for each arm."""


class RegimeValue(Record):
    estimate: Interval | None
    ess: float
    quartiles: tuple[float, float] | None = None
    """Of the resamples."""
    why_not: str | None = None
    """Set if there is no estimate."""


class Evaluation(Record):
    patients: int
    left_out: int
    """The stays of the whole table whose follow-up ended by the first decision. Every value is given survival to it."""
    deaths: int
    """Before the horizon."""
    draws: int
    policies: dict[str, RegimeValue]
    """`learned`, `clinicians`, and `always:LABEL` for each arm."""
    gain: Interval | None
    """Learned minus clinicians."""
    gain_over_rival: Interval | None = None

    @property
    def doubt(self) -> str | None:
        """Why this shows no gain over observed care, if it does not."""
        learned = self.policies["learned"]
        if self.gain is None:
            return learned.why_not
        if self.gain.low <= 0:
            return f"the gain's 95% interval is {self.gain.low:+.3g} to {self.gain.high:+.3g}"
        if learned.ess < LEAST_TELLING_ESS:
            return f"those who followed the regime are worth only {learned.ess:.0f} patients"
        return f"there were only {self.deaths} deaths to judge by" if self.deaths < LEAST_DEATHS else None

    @property
    def verdict(self) -> str:
        return f"no gain over observed care is shown: {self.doubt}" if self.doubt else "better than observed care"


class Findings(Record):
    """No value is given for the training patients, on whom a learned regime looks far better than it is."""

    stages: tuple[StageSummary, ...]
    importance: dict[str, float]
    evaluation: Evaluation | None
    """None if there were too few patients to hold any out."""

    @property
    def verdict(self) -> str:
        return self.evaluation.verdict if self.evaluation else "no gain over observed care is shown: none were held out"

    @property
    def shows_gain(self) -> bool:
        return bool(self.evaluation and not self.evaluation.doubt)
