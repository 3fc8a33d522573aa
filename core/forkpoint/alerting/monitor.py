"""Turns entries of the arrival log into alerts. How the entries are batched changes nothing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from forkpoint.alerting.alert import Notice
from forkpoint.alerting.amendments import RETRACTED, SECONDARY
from forkpoint.alerting.answers import answered
from forkpoint.alerting.batch import Batch, Round, whom
from forkpoint.alerting.decider import Decider
from forkpoint.alerting.entry_rule import SUPPRESSED, Presence, ended
from forkpoint.alerting.messages import Answer, Entry, Feed, ModelChange, StayMessage, Tick
from forkpoint.alerting.regime_watch import watch_regime, withdrawn_advice
from forkpoint.alerting.region_watch import update_of, watch_regions, withdrawals
from forkpoint.alerting.stay import Evaluations, Outcome, Stay, StayKey, Track, Ward
from forkpoint.alerting.stay_histories import Histories
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import DAY, NO_TIME, Ints
from forkpoint.cohort.concepts import ADMISSION, DISCHARGE
from forkpoint.features.events import EVENT, concept_id

BYTES_PER_CALL = 8 << 20
"""It keeps a backlog of any size within what one call can carry."""
EVENTS_PER_FORWARD = 20_000
LONGEST_SILENCE = 30 * DAY
"""After it, a stay whose discharge was never sent is closed."""
_ADMISSION = concept_id(ADMISSION)


def process(
    decider: Decider,
    logs: Sequence[tuple[Ward, Iterable[Entry]]],
    closed: Mapping[StayKey, Stay | None],
    history: Callable[[StayKey], bytes],
) -> Outcome:
    """Evaluate a stay after each message about it, and at each tick of its ward. Several wards share the calls.

    `closed` has the stays that ended earlier, each with its last state if that is still kept, and `history` reads what
    earlier outcomes appended. If this raises, the wards are spoiled: load them again from what was last stored.
    """
    monitor = _Monitor(decider, [ward for ward, _ in logs], closed, history)
    for ward, entries in logs:
        for entry in entries:
            monitor.take(ward, entry)
    return monitor.finish()


class _Monitor:
    def __init__(
        self,
        decider: Decider,
        wards: list[Ward],
        closed: Mapping[StayKey, Stay | None],
        history: Callable[[StayKey], bytes],
    ) -> None:
        self._decider, self._wards, self._closed, self._outcome = decider, wards, closed, Outcome()
        self._histories, self._batch = Histories(history, self._outcome), Batch(Feed("", False), ModelChange(""))

    def take(self, ward: Ward, entry: Entry) -> None:
        pinned, stays, serving = entry.pinned, ward.stays.setdefault(entry.feed, {}), None
        for message in entry.messages:
            if isinstance(message, ModelChange):
                ward.serving, serving = message, None
                continue
            if serving is None or self._batch.size >= BYTES_PER_CALL:
                self._turn_to(entry.feed, serving := pinned or ward.serving)
            if isinstance(message, StayMessage):
                self._receive(stays, entry, message)
            elif isinstance(message, Tick):
                self._tick(stays, entry.feed, message.clock)
            else:
                self._answer(stays, entry.feed, message)

    def finish(self) -> Outcome:
        self._evaluate()
        for ward in self._wards:
            ward.stays = {feed: stays for feed, stays in ward.stays.items() if stays}
        for notices in (self._outcome.alerts, self._outcome.suppressed, self._outcome.shadow):
            notices.sort(key=lambda notice: (notice.time, notice.stay_id))
        return self._outcome

    def _turn_to(self, feed: Feed, serving: ModelChange) -> None:
        if (feed, serving) != (self._batch.feed, self._batch.serving) or self._batch.size >= BYTES_PER_CALL:
            self._evaluate()
            on_grid = serving.rules.grid_only and serving.model
            self._batch = Batch(feed, serving, self._decider.describe(serving.model).step if on_grid else 0)

    def _tick(self, stays: dict[str, Stay], feed: Feed, clock: int) -> None:
        if silent := [stay_id for stay_id, stay in stays.items() if clock - stay.heard > LONGEST_SILENCE]:
            self._evaluate()
            for stay_id in filter(stays.__contains__, silent):
                self._close((feed, stay_id), "nothing has been heard for 30 days")
        for stay_id, stay in stays.items():
            self._batch.add(stay_id, stay, clock)

    def _receive(self, stays: dict[str, Stay], entry: Entry, message: StayMessage) -> None:
        stay = stays.get(message.stay_id)
        until, amends, admits = stay.amended_until if stay else NO_TIME, False, False
        for time, _, _, concept, flags in message.events:
            if flags > SECONDARY or time <= until:
                amends = True
            if concept == _ADMISSION:
                admits = True
        relabels = stay and (message.location or message.patient_id) and _relabels(message, stay)
        # A second admission may follow a discharge that is still waiting to be evaluated.
        readmits = admits and stay and stay.admitted != NO_TIME
        if amends or relabels or readmits or message.merge_into or message.merged_from:
            self._evaluate()
            stay = stays.get(message.stay_id)
        if stay is None:
            if (stay := self._opened(entry, message)) is None:
                return
            stays[message.stay_id] = stay
        stay.heard = max(stay.heard, message.clock)
        stay.location, stay.patient_id = message.location or stay.location, message.patient_id or stay.patient_id
        if message.merged_from and stay.admitted != NO_TIME and admits:
            message, amends = _with_one_admission(message, stay), True
        if amends or message.merge_into:
            self._amend((entry.feed, message.stay_id), stay, message)
        if message.merge_into:
            self._merge(entry, stay, message)
        else:
            self._batch.add(message.stay_id, stay, message.clock, None if amends else message)

    def _opened(self, entry: Entry, message: StayMessage) -> Stay | None:
        """None if the stay has ended, and this message does not undo that."""
        key, stay = (entry.feed, message.stay_id), Stay()
        if key in self._outcome.closed or key in self._closed:
            former = self._outcome.closed.get(key) or self._closed[key]
            if former and former.merged_into and former.merged_into not in message.merged_from:
                self._forward(entry, message, former.merged_into)
                return None
            if not former or not (former.merged_into or _cancels_discharge(message)):
                if message.has(ADMISSION) or _cancels_discharge(message):
                    self._outcome.unwatched.append(entry._replace(messages=[message]))
                return None
            stay = replace(former, merged_into="")
            self._outcome.closed.pop(key, None)
            self._outcome.forgotten.add(key)
        return stay

    def _amend(self, key: StayKey, stay: Stay, message: StayMessage) -> None:
        """Put the events straight into the history, from which every feature is then made again."""
        self._histories.begin(key, stay)
        self._histories.add(key, stay, np.array(list(message.events), EVENT).tobytes())
        stay.amended_until = max([stay.amended_until, *(event[0] for event in message.events if event[4] > SECONDARY)])
        for track in stay.tracks:
            track.made_for = ""
        history, serving, who = self._histories.amended(key), self._batch.serving, whom(*key, stay)
        stay.admitted = int(history["time"][history["concept"] == _ADMISSION].max(initial=NO_TIME))
        stay.clock = max(stay.clock, message.clock)
        if serving.model:
            self._announce(withdrawals(self._decider, serving.model, who, history, stay))
        if serving.regime:
            self._announce(withdrawn_advice(self._decider, serving.regime, who, history, stay))

    def _merge(self, entry: Entry, stay: Stay, message: StayMessage) -> None:
        key = entry.feed, message.stay_id
        events = self._histories.as_sent(key).tolist()
        for first in range(0, len(events), EVENTS_PER_FORWARD):
            part = StayMessage(stay.clock, message.stay_id, events[first : first + EVENTS_PER_FORWARD])
            self._forward(entry, part, message.merge_into)
        self._close(key, f"merged into stay {message.merge_into}")
        self._outcome.closed[key] = Stay(Track(presence=stay.champion.presence), merged_into=message.merge_into)

    def _forward(self, entry: Entry, message: StayMessage, survivor: str) -> None:
        passed_on = {"stay_id": survivor, "merged_from": (*message.merged_from, message.stay_id), "patient_id": ""}
        merge_into = "" if message.merge_into == survivor else message.merge_into
        self._outcome.forwards.append(entry._replace(messages=[message._replace(merge_into=merge_into, **passed_on)]))  # type: ignore[arg-type]

    def _answer(self, stays: dict[str, Stay], feed: Feed, answer: Answer) -> None:
        self._evaluate()
        if stay := stays.get(answer.stay_id):
            self._outcome.changed[feed, answer.stay_id] = stay
        self._announce(answered(answer, whom(feed, answer.stay_id, stay or Stay()), stay or Stay()))

    def _close(self, key: StayKey, reason: str) -> None:
        stay = next(stays.pop(key[1]) for ward in self._wards if key[1] in (stays := ward.stays.get(key[0], {})))
        presence, outcome = stay.champion.presence, self._outcome
        self._announce(
            update_of(whom(*key, stay), stay.clock, presence.model, "", it) for it in ended(presence, reason)
        )
        stay.champion.presence = presence._replace(region=0, seen=0, held=False)
        stay.history_events, stay.challenger = 0, Track()
        outcome.changed.pop(key, None)
        outcome.appended.pop(key, None)
        outcome.forgotten.add(key)
        outcome.closed[key] = stay

    def _evaluate(self) -> None:
        if not self._batch:
            return
        due, outcome = self._batch.taken(), self._outcome
        feed, serving, arrivals = due.feed, due.serving, due.arrivals
        for stay_id, stay in zip(due.stay_ids, due.stays, strict=True):
            self._histories.begin((feed, stay_id), stay)
            for version, track in zip((serving.model, serving.challenger, serving.regime), stay.tracks, strict=True):
                if not version and track.made_for:
                    track.features, track.made_for, track.presence = b"", "", Presence()
        if serving.regime:
            self._histories.prepare(self._decider, serving.regime, due, [stay.regime for stay in due.stays])
            notices, discharged = watch_regime(self._decider, due)
            self._announce(notices)
        if serving.model or not serving.regime:
            tracks, described = [stay.champion for stay in due.stays], self._decider.describe(serving.model)
            self._histories.prepare(self._decider, serving.model, due, tracks)
            notices, discharged, found = watch_regions(self._decider, serving.model, serving.revision, due, tracks)
            self._announce(notices)
            rows = arrivals.time_offsets, arrivals.times, found.region, found.obstacle, described.obstacles
            shadowed = self._shadow(due) if serving.challenger else ()
            outcome.evaluations.append(Evaluations(feed, serving.model, due.stay_ids, *rows, *shadowed))
        packed, ends = arrivals.events.tobytes(), (arrivals.event_offsets * EVENT.itemsize).tolist()
        for position, (stay_id, stay) in enumerate(zip(due.stay_ids, due.stays, strict=True)):
            if discharged[position]:
                self._close((feed, stay_id), "discharged")
            else:
                outcome.changed[feed, stay_id] = stay
                if events := packed[ends[position] : ends[position + 1]]:
                    self._histories.add((feed, stay_id), stay, events)

    def _shadow(self, due: Round) -> tuple[str, Ints] | tuple[()]:
        """A challenger that fails holds nothing up. It catches up from the history."""
        challenger, tracks = due.serving.challenger, [stay.challenger for stay in due.stays]
        try:
            self._histories.prepare(self._decider, challenger, due, tracks)
            watched = watch_regions(self._decider, challenger, 0, due, tracks)
        except ForkpointError as error:
            self._outcome.complaints.add(f"the challenger {challenger} missed some evaluations: {error}")
            for track in tracks:
                track.made_for = ""
            return ()
        self._outcome.shadow += [notice for notice in watched.notices if notice.kind != SUPPRESSED]
        return challenger, watched.assignment.region

    def _announce(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            unheard = notice.silent or notice.kind == SUPPRESSED
            (self._outcome.suppressed if unheard else self._outcome.alerts).append(notice)


def _cancels_discharge(message: StayMessage) -> bool:
    return any(event[3] == concept_id(DISCHARGE) and event[4] & RETRACTED for event in message.events)


def _relabels(message: StayMessage, stay: Stay) -> bool:
    return message.location not in ("", stay.location) or message.patient_id not in ("", stay.patient_id)


def _with_one_admission(message: StayMessage, stay: Stay) -> StayMessage:
    """Two stays that become one began when the first did."""
    times = sorted({stay.admitted, *(event[0] for event in message.events if event[3:] == (_ADMISSION, 0))})
    return message._replace(events=[*message.events, *((time, time, 1, _ADMISSION, RETRACTED) for time in times[1:])])
