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
from forkpoint.alerting.reviews import APPROVED, WHOLE, Standing
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats, Ints
from forkpoint.features.events import Arrivals

if TYPE_CHECKING:
    import pandas as pd

    from forkpoint.alerting.live_histories import LiveHistories
    from forkpoint.features.table import DecisionTable
    from forkpoint.relive.histories import Histories
    from forkpoint.relive.regime import Regime

STALE_HOURS = 2
STALE = f"withheld: there is no MAP from the last {STALE_HOURS} hours"


class ServedRegime:
    """It is unpacked on first use, which the region service never makes."""

    def __init__(self, load: Callable[[], "Regime"], bundle_hash: str, *, from_records: bool, can_alert: bool) -> None:
        self.description = Description(bundle_hash, (), (), can_alert, state_kind=bundle_hash[:16])
        self.standing, self._load, self._from_records = Standing(), load, from_records

    @cached_property
    def regime(self) -> "Regime":
        return self._load()

    @cached_property
    def unfit(self) -> str | None:
        flaw = "is biased whenever later treatments matter" if self.regime.setting.published else None
        return unfit_for_patients(self.regime.setting.spec, flaw, from_records=self._from_records)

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

    def predict(self, table: "DecisionTable") -> "pd.DataFrame":
        """As the regime does, with these safeguards for a simulated feed."""
        answers = self.regime.predict(table)
        advice, why_not = (answers[name].to_numpy(object, copy=True) for name in ("recommendation", "why_no_advice"))
        for stage, rows, histories, stays in self.regime.decisions(table):
            counsel = self.advise(stage, self.features(histories, stage, stays), simulated_feed=True)
            advice[rows], why_not[rows] = ([it or None for it in words] for words in counsel[2:4])
        return answers.assign(recommendation=advice, why_no_advice=why_not).astype(answers.dtypes.to_dict())

    def summarise(self, states: Sequence[bytes], arrivals: Arrivals, after: Ints) -> Summarised:
        return self._live.advance(states, arrivals, after, self.features)

    def advise(self, stage: int, features: Floats, simulated_feed: bool) -> Counsel:
        from forkpoint.relive.rules import REASONS

        setting, findings, standing = self.regime.setting, self.regime.findings, self.standing
        reviewed = standing.review(WHOLE), standing.revision
        q_values, arm, reason = self.regime.rules[stage](features[:, : -len(GUARDED)])
        advice, why_not = np.array([*setting.actions, ""])[arm], np.array(REASONS, object)[reason]
        running, pressure, age = features[:, -len(GUARDED) :].T
        if reviewed[0] != APPROVED:
            may_be_low = (pressure < VERY_LOW_MAP) | (np.isnan(pressure) & ("map" in setting.inputs))
            why_not[(advice == "none") & may_be_low] = TOO_LOW_FOR_NOTHING
        if "vasopressors" in setting.actions and reviewed[0] != APPROVED:
            why_not[np.isin(advice, WITHOUT_VASOPRESSOR) & (running != 0)] = STOPS_VASOPRESSOR
        why_not[(arm >= 0) & ~(age < STALE_HOURS)] = STALE
        if objection := standing.objection(WHOLE) or (not (simulated_feed or standing.for_patients) and self.unfit):
            why_not[arm >= 0] = objection
        if not findings.shows_gain:
            why_not[:] = findings.verdict
        return Counsel(
            setting.actions, q_values, np.where(why_not == "", advice, "").tolist(), why_not.tolist(), *reviewed
        )
