"""A regime's part in the monitor: one notice for each stay at each decision time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forkpoint.alerting.alert import ADVICE, NO_ADVICE, Advice
from forkpoint.alerting.decider import Decider
from forkpoint.alerting.messages import Feed
from forkpoint.base.records import HOUR, Flags
from forkpoint.features.events import EARLIEST, Arrivals
from forkpoint.features.feature_sets import SOFA_HOURS

INCOMPLETE = "withheld: the regime was not being served early enough to know this patient's history"


class Course(NamedTuple):
    """What is kept of a stay while a regime is served."""

    features: bytes = b""
    complete_from: int = EARLIEST
    """The earliest time for which that state gives the right features."""
    decided_at: int = EARLIEST

    def resumed(self, features: bytes, clock: int) -> "Course":
        """A stay that was open before the regime was served has only the region model's state to start from."""
        if self.features or not features:
            return self
        return Course(features, clock + SOFA_HOURS * HOUR, self.decided_at)


def watch(
    decider: Decider, regime: str, feed: Feed, stay_ids: Sequence[str], courses: Sequence[Course], arrivals: Arrivals
) -> tuple[list[Course], Flags, list[Advice]]:
    """The new courses, who has been discharged, and the notices."""
    decided_at = np.array([course.decided_at for course in courses])
    found = decider.summarise(regime, [course.features for course in courses], arrivals, decided_at)
    notices = []
    for stage in sorted({due.stage for due in found.due}):
        dues = [due for due in found.due if due.stage == stage]
        counsel = decider.advise(regime, stage, np.array([due.features for due in dues]), feed.simulated)
        for due, q_values, advice, why_not in zip(
            dues, counsel.q_values.tolist(), counsel.advice, counsel.why_no_advice, strict=True
        ):
            if due.zero < courses[due.stay].complete_from:
                advice, why_not = "", INCOMPLETE
            # Q-values would give away advice that is withheld.
            shown = {arm: q for arm, q in zip(counsel.actions, q_values, strict=True) if advice and not np.isnan(q)}
            whom = feed, stay_ids[due.stay], due.time, stage + 1, regime, decider.describe(regime).bundle_hash
            notices.append(
                Advice(ADVICE if advice else NO_ADVICE, *whom, (due.time - due.zero) / HOUR, shown, advice, why_not)
            )
            decided_at[due.stay] = max(decided_at[due.stay], due.time)
    oldest = (arrivals.times[arrivals.time_offsets[1:] - 1] - found.memory).tolist()
    carried = [
        Course(state, max(course.complete_from, start), decided)
        for course, state, start, decided in zip(courses, found.states, oldest, decided_at.tolist(), strict=True)
    ]
    return carried, found.discharged, notices
