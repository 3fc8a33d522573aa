"""A cohort as an arrival log, on its own clock."""

import hashlib
from collections import Counter
from collections.abc import Iterator

import numpy as np

from forkpoint.alerting.alert import Notice, Update
from forkpoint.alerting.decider import Decider
from forkpoint.alerting.entry_rule import ENTERED, SUPPRESSED, AlertRules
from forkpoint.alerting.messages import Entry, Feed, Message, StayMessage, Tick
from forkpoint.alerting.offline import Offline
from forkpoint.base.progress import Progress, silent
from forkpoint.base.records import HOUR, Ints, offsets_of
from forkpoint.cohort.cohort import Cohort, digest
from forkpoint.cohort.concepts import catalogue
from forkpoint.features.onset import sepsis_onsets
from forkpoint.features.spec import FeatureSpec
from forkpoint.features.timeline import Timeline

TICK = HOUR // 4
MESSAGES_PER_ENTRY = 2048


class Replay:
    """Each event arrives when it became known, and the clock ticks while any stay is open."""

    def __init__(
        self,
        cohort: Cohort,
        model: str,
        bundle_hash: str,
        spec: FeatureSpec | None = None,
        regime: tuple[str, str] = ("", ""),
        rules: AlertRules | None = None,
        revisions: tuple[int, ...] = (),
    ) -> None:
        """For a `spec` of the sepsis study, the feed says when each patient's sepsis became known.

        `regime` is a version and its hash, and `revisions` are those of the versions' reviews.
        """
        self._rules, self.suppressed = rules or AlertRules(), Counter[str]()
        # The same cohort, versions and settings make the same feed, so replaying twice repeats no alert.
        identity = hashlib.sha256(
            f"{digest(cohort.stays, cohort.events)} {model} {bundle_hash}{regime} {self._rules} {revisions}".encode()
        )
        self.feed = Feed(f"replay-{identity.hexdigest()[:12]}", cohort.about.simulated)
        self.model, self._bundle_hash, self.regime = model, bundle_hash, regime
        onsets = sepsis_onsets(cohort, spec)[0] if spec and spec.study.name == "sepsis" else None
        events, offsets = Timeline(cohort, onsets).events(np.arange(len(cohort.stays)), catalogue().concepts)
        admitted = cohort.admitted
        left = np.maximum(cohort.left, admitted)
        stay = np.repeat(np.arange(len(left)), np.diff(offsets))
        clock = np.maximum(events["known"], admitted[stay])
        order = np.flatnonzero(clock <= left[stay])
        order = order[np.argsort(clock[order], kind="stable")]
        self._events, stay, clock = events[order], stay[order], clock[order]
        self._stay_ids: list[str] = cohort.stays["stay_id"].tolist()

        starts = np.flatnonzero((np.diff(clock, prepend=clock[0] - 1) != 0) | (np.diff(stay, prepend=-1) != 0))
        messages = np.column_stack([clock[starts], stay[starts], starts, np.append(starts[1:], len(clock))])
        ticks = _ticks(admitted, left)
        places = np.searchsorted(messages[:, 0], ticks, "right")
        firsts = np.append(starts, len(clock))[places]
        # Each row is a clock, a stay (or -1 for a tick), and the bounds of its events.
        self._log = np.insert(messages, places, np.column_stack([ticks, np.full(len(ticks), -1), firsts, firsts]), 0)
        self.stays, self.events = len(left), len(self._events)
        self.patient_days = float((left - admitted).sum() / (24 * HOUR))

    def rate(self, alerts: int) -> float:
        """In 100 patient-days."""
        return 100 * alerts / self.patient_days if self.patient_days else 0

    def entries(self, progress: Progress = silent, *, one_per_tick: bool = False) -> Iterator[Entry]:
        ends = np.arange(MESSAGES_PER_ENTRY, len(self._log), MESSAGES_PER_ENTRY)
        if one_per_tick:
            ends = np.union1d(ends, np.flatnonzero(self._log[:-1, 1] < 0) + 1)
        reported = 0
        for part in np.split(self._log, ends):
            first, last = int(part[0, 2]), int(part[-1, 3])
            events = self._events[first:last].tolist()
            messages: list[Message] = [
                Tick(clock)
                if stay < 0
                else StayMessage(clock, self._stay_ids[stay], events[start - first : end - first])
                for clock, stay, start, end in part.tolist()
            ]
            yield Entry(self.feed, self.model, messages, self._bundle_hash, *self.regime, self._rules)
            if last - reported >= max(250_000, self.events // 20):
                progress(f"Replayed {last:,} of {self.events:,} events")
                reported = last

    def offline(self, decider: Decider, progress: Progress = silent) -> Iterator[Notice]:
        """The alerts that the live path would raise. `suppressed` then counts those that it would not, by reason."""
        monitor = Offline(decider)
        self.suppressed.clear()
        for entry in self.entries(progress):
            outcome = monitor.process([entry])
            self.suppressed.update(
                it.reason if isinstance(it, Update) and not it.silent else "silent mode"
                for it in outcome.suppressed
                if it.kind in (ENTERED, SUPPRESSED)
            )
            yield from outcome.alerts


def _ticks(admitted: Ints, left: Ints) -> Ints:
    first, counts = admitted // TICK + 1, left // TICK - admitted // TICK
    numbers: Ints = np.arange(counts.sum()) + np.repeat(first - offsets_of(counts)[:-1], counts)
    return np.unique(numbers) * TICK
