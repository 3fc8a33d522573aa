"""A regime made ready to answer, with the safeguards that apply to serving alone."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from forkpoint.alerting.counsel import GUARDED, Counsel, Summarised
from forkpoint.alerting.decider import Description
from forkpoint.alerting.guidance import (
    STOPS_VASOPRESSOR,
    TOO_LOW_FOR_NOTHING,
    VERY_LOW_MAP,
    WITHOUT_VASOPRESSOR,
    unfit_for_patients,
)
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats, Ints
from forkpoint.features.events import Arrivals

if TYPE_CHECKING:
    from forkpoint.alerting.live_histories import LiveHistories
    from forkpoint.relive.histories import Histories
    from forkpoint.relive.regime import Regime

STALE_HOURS = 2
STALE = f"withheld: there is no MAP from the last {STALE_HOURS} hours"


class ServedRegime:
    """It is unpacked on first use, which the region service never makes."""

    def __init__(self, load: Callable[[], "Regime"], bundle_hash: str, *, from_records: bool, can_alert: bool) -> None:
        self.description, self._load, self._from_records = (
            Description(bundle_hash, (), (), can_alert),
            load,
            from_records,
        )

    @cached_property
    def regime(self) -> "Regime":
        return self._load()

    @cached_property
    def _live(self) -> "LiveHistories":
        from forkpoint.alerting.live_histories import LiveHistories

        return LiveHistories(self.regime.setting)

    def warm_up_rules(self) -> None:
        """Load or compile the loops, which no patient should wait for."""
        for stage in range(len(self.regime.rules)):
            self.advise(stage, np.zeros((1, len(self.names(stage)))), simulated_feed=False)

    def warm_up_summaries(self) -> None:
        if self.regime.setting.can_alert:
            self._live.warm_up(self.features)

    def names(self, stage: int) -> list[str]:
        if not 0 <= stage < len(self.regime.rules):
            raise ForkpointError(f"there is no stage {stage}; the regime's are 0 to {len(self.regime.rules) - 1}")
        return [column.name for column in self.regime.summariser.columns(stage)] + [f"{name}:now" for name in GUARDED]

    def features(self, histories: "Histories", stage: int, stays: Ints) -> Floats:
        summariser, covariates = self.regime.summariser, self.regime.setting.covariates
        latest = dict(zip(covariates, summariser.latest(histories, stage, stays).T, strict=True))
        latest.setdefault("hours_since_map", np.zeros(len(stays)))  # A table's rows do not say how old a value is.
        guarded = [latest.get(name, np.full(len(stays), np.nan)) for name in GUARDED]
        return np.column_stack([summariser(histories, stage, stays), *guarded])

    def summarise(self, states: Sequence[bytes], arrivals: Arrivals, after: Ints) -> Summarised:
        return self._live.advance(states, arrivals, after, self.features)

    def advise(self, stage: int, features: Floats, simulated_feed: bool) -> Counsel:
        from forkpoint.relive.rules import REASONS

        setting, findings = self.regime.setting, self.regime.findings
        q_values, arm, reason = self.regime.rules[stage](features[:, : -len(GUARDED)])
        advice, why_not = np.array([*setting.actions, ""])[arm], np.array(REASONS, object)[reason]
        running, pressure, age = features[:, -len(GUARDED) :].T
        if "map" in setting.inputs:
            why_not[(advice == "none") & ~(pressure >= VERY_LOW_MAP)] = TOO_LOW_FOR_NOTHING
        if "vasopressors" in setting.actions:
            why_not[np.isin(advice, WITHOUT_VASOPRESSOR) & (running != 0)] = STOPS_VASOPRESSOR
        why_not[(arm >= 0) & ~(age < STALE_HOURS)] = STALE
        flaw = "is biased whenever later treatments matter" if setting.published else None
        if not simulated_feed and (unfit := unfit_for_patients(setting.spec, flaw, from_records=self._from_records)):
            why_not[arm >= 0] = unfit
        if not findings.shows_gain:
            why_not[:] = findings.verdict
        return Counsel(setting.actions, q_values, np.where(why_not == "", advice, "").tolist(), why_not.tolist())
