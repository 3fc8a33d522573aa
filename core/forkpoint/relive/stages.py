"""The patients at risk at each decision, and the two terms of their pseudo-outcomes.

    Y = reward + carry * V(next decision), where carry = G(now) / G(next) for a patient still at risk then, and else 0.

By default the reward is the censoring-weighted time alive until the next decision, times the number of decisions that
it is residual life for, with a compensation that removes noise. As published it is all the life that the patient
really had, under whatever came later.
"""

from typing import NamedTuple

import numpy as np

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.relive.censoring import Censoring
from forkpoint.relive.histories import Histories, Outcomes
from forkpoint.relive.setting import Setting
from forkpoint.relive.summaries import Summariser


class Stage(NamedTuple):
    """Each array has a row for every stay that is at risk."""

    stays: Ints
    features: Floats
    action: Ints
    reward: Floats
    carry: Floats
    most: float
    """The value of living to the horizon."""
    followed: Floats
    died: Flags
    """Both up to the next decision."""

    def pseudo_outcome(self, later: Floats) -> Floats:
        """`later` has a value for each stay at risk at the next decision."""
        outcome = self.reward.copy()
        outcome[self.carry > 0] += self.carry[self.carry > 0] * later
        return outcome


class Sample:
    """Summaries are made once, however many subsets are then drawn."""

    def __init__(self, histories: Histories, outcomes: Outcomes, summariser: Summariser) -> None:
        self.histories, self.outcomes, self.summariser = histories, outcomes, summariser
        self._at_risk = at_risk(outcomes, summariser.setting)
        self._features = [summariser(histories, stage, stays) for stage, stays in enumerate(self._at_risk)]

    def stages(self, chosen: Flags | None = None, censoring: Censoring | None = None) -> list[Stage]:
        """Of the chosen stays, by default with their own censoring. A stage at which none is at risk is empty."""
        (followup, died, _), setting = self.outcomes, self.summariser.setting
        chosen = np.ones(len(followup), bool) if chosen is None else chosen
        censoring = censoring or Censoring(followup[chosen], died[chosen])
        censoring.require_followed(setting.horizon)
        stages, ends = [], [*setting.decision_times[1:], setting.horizon]
        for number, (start, end) in enumerate(zip(setting.decision_times, ends, strict=True)):
            stays = self._at_risk[number][kept := chosen[self._at_risk[number]]]
            followed = np.minimum(followup[stays], setting.horizon)
            if setting.published and setting.goal == "residual_life":
                reward = (died[stays] | (followed == setting.horizon)) * (followed - start) / censoring.until(followed)
            else:
                reward = setting.weight(number) * censoring.weighted_time(start, np.minimum(followed, end))
            if not setting.published:
                reward += censoring.compensation(setting.worth, start, end, followup[stays], died[stays])
            carry = (followed > end) * censoring.after(start) / (censoring.after(end) or 1)
            features, action = self._features[number][kept], self.histories.actions[stays, number]
            terms = censoring.after(start) * reward, carry, setting.most_to_gain(number)
            fate = np.minimum(followed, end), died[stays] & (followup[stays] <= end)
            stages.append(Stage(stays, features, action, *terms, *fate))
        return stages


def at_risk(outcomes: Outcomes, setting: Setting) -> list[Ints]:
    stays = [np.flatnonzero(outcomes.followup > time) for time in setting.decision_times]
    if not len(stays[-1]):
        raise ForkpointError(f"nobody is at risk after the decision time {setting.decision_times[-1]:g}")
    return stays
