"""A regime's part in the monitor: one notice for each stay at each decision time."""

from collections.abc import Iterator

import numpy as np

from forkpoint.alerting.alert import ADVICE, NO_ADVICE, Advice, Notice, Update, Whom, id_of
from forkpoint.alerting.batch import Round, one_stay
from forkpoint.alerting.counsel import Due
from forkpoint.alerting.decider import Decider
from forkpoint.alerting.entry_rule import WITHDRAWN, Presence, Told
from forkpoint.alerting.stay import Stay
from forkpoint.base.records import HOUR, Flags
from forkpoint.features.events import EARLIEST, Events
from forkpoint.features.feature_sets import SOFA_HOURS

INCOMPLETE = "withheld: part of this patient's history was not kept"


def watch_regime(decider: Decider, due: Round) -> tuple[list[Notice], Flags]:
    """The notices, and who has been discharged."""
    regime, silent, stays = due.serving.regime, due.serving.rules.silent, due.stays
    decided_at = np.array([stay.decided_at for stay in stays])
    found = decider.summarise(regime, [stay.regime.features for stay in stays], due.arrivals, decided_at)
    notices, bundle_hash = list[Notice](), decider.describe(regime).bundle_hash
    for stage in sorted({it.stage for it in found.due}):
        dues = [it for it in found.due if it.stage == stage]
        counsel = decider.advise(regime, stage, np.array([it.features for it in dues]), due.feed.simulated)
        for it, q_values, advice, why_not in zip(
            dues, counsel.q_values.tolist(), counsel.advice, counsel.why_no_advice, strict=True
        ):
            stay = stays[it.stay]
            if it.zero < stay.complete_from + SOFA_HOURS * HOUR:
                advice, why_not = "", INCOMPLETE
            # Q-values would give away advice that is withheld.
            shown = {arm: q for arm, q in zip(counsel.actions, q_values, strict=True) if advice and not np.isnan(q)}
            about = ADVICE if advice else NO_ADVICE, due.whom(it.stay), it.time, stage + 1, regime, bundle_hash
            hours, review, revision = (it.time - it.zero) / HOUR, counsel.review, counsel.review_revision
            notices.append(Advice(*about, hours, shown, advice, why_not, review, revision, silent=silent))
            if it.time > stay.decided_at:
                told = Told(stage + 1, it.time, regime, 0, 0, silent, advice)
                stay.decided_at, stay.regime.presence = it.time, Presence(told=(told,) * bool(advice))
    for stay, state in zip(stays, found.states, strict=True):
        stay.regime.features = state
    return notices, found.discharged


def withdrawn_advice(decider: Decider, regime: str, whom: Whom, history: Events, stay: Stay) -> Iterator[Notice]:
    """The last decision's, if an amended history would not have led to it."""
    for told in stay.regime.presence.told if stay.complete_from == EARLIEST else ():
        found: list[Due] = decider.summarise(
            regime, [b""], one_stay(history, [told.time]), np.array([told.time - 1])
        ).due
        again = [decider.advise(regime, it.stage, it.features[None], whom.feed.simulated).advice[0] for it in found]
        if again != [told.advice]:
            stay.regime.presence = Presence()
            about = whom, stay.clock, told.episode, regime, decider.describe(regime).bundle_hash
            reason, earlier = "what it rested on was corrected or retracted", id_of(whom, told, ADVICE)
            yield Update(WITHDRAWN, *about, 0, reason, refers_to=earlier, silent=told.silent)
