"""A learned regime: what is said of it, its rules, and its answers for a table."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from forkpoint.base.records import Ints
from forkpoint.features.table import KEYS, DecisionTable
from forkpoint.relive.context import Encoders
from forkpoint.relive.histories import Histories
from forkpoint.relive.results import Findings
from forkpoint.relive.rules import OFF_SCHEDULE, REASONS, Rule
from forkpoint.relive.setting import Setting
from forkpoint.relive.summaries import Summariser


@dataclass(frozen=True)
class Regime:
    setting: Setting
    findings: Findings
    rules: list[Rule]
    encoders: Encoders | None = None

    @cached_property
    def summariser(self) -> Summariser:
        return Summariser(self.setting, self.encoders)

    def predict(self, table: DecisionTable | pd.DataFrame) -> pd.DataFrame:
        """One row for each of the table's, in order, as learned: the bedside's safeguards are not applied.

        A row at a decision time is answered from the rows up to it, and the actions before it.
        """
        table, setting = DecisionTable.of(table) if isinstance(table, pd.DataFrame) else table, self.setting
        arm, q_values = np.full(len(table.frame), -1), np.full((len(table.frame), len(setting.actions)), np.nan)
        reason = np.where(setting.stages_at(table.frame["time"].to_numpy()) < 0, OFF_SCHEDULE, 0)
        for stage, rows, histories, stays in self.decisions(table):
            q_values[rows], arm[rows], reason[rows] = self.rules[stage](self.summariser(histories, stage, stays))
        return table.frame[list(KEYS)].assign(
            recommendation=pd.Categorical.from_codes(arm, pd.Index(setting.actions)).astype("str"),
            **{f"q_{label}": values for label, values in zip(setting.actions, q_values.T, strict=True)},
            why_no_advice=pd.Categorical.from_codes(reason - 1, pd.Index(REASONS[1:])).astype("str"),
            **{name: table.frame[name] for name in ["stay_id"] if name in table.frame},
        )

    def decisions(self, table: DecisionTable) -> Iterator[tuple[int, Ints, Histories, Ints]]:
        """For each stage, the table's rows that face it, and their stays among the histories."""
        histories = Histories.of(table, self.setting)
        stages = self.setting.stages_at(histories.time)
        if spec := self.setting.spec:
            stages[~spec.in_scope({name: table.matrix([name], histories.row)[:, 0] for name in spec.scope_names})] = -1
        for stage in np.unique(stages[stages >= 0]).tolist():
            yield stage, histories.row[stages == stage], histories, histories.stay[stages == stage]
