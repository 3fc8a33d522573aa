"""Each open stay's events. They are read only when its features must be made afresh."""

from collections.abc import Callable

import numpy as np

from forkpoint.alerting.amendments import standing
from forkpoint.alerting.batch import Round, one_stay
from forkpoint.alerting.decider import Decider
from forkpoint.alerting.stay import Outcome, Stay, StayKey, Track
from forkpoint.features.events import EVENT, LATEST, Events, unpack_states

MOST_EVENTS = 400_000


class Histories:
    """What was stored, followed by what this outcome adds."""

    def __init__(self, stored: Callable[[StayKey], bytes], outcome: Outcome) -> None:
        self._stored, self._outcome = stored, outcome

    def add(self, key: StayKey, stay: Stay, events: bytes) -> None:
        """A history that has grown too long is cut to its newer half, and whatever older still matters."""
        self._outcome.appended[key] = self._outcome.appended.get(key, b"") + events
        stay.history_events += len(events) // EVENT.itemsize
        if stay.history_events > MOST_EVENTS and len(older := _in_states(stay)) < MOST_EVENTS // 4:
            kept = np.concatenate([older, newer := self.as_sent(key)[-MOST_EVENTS // 2 :]])
            stay.complete_from = max(stay.complete_from, min(int(newer["time"][0]), stay.clock))
            self._outcome.forgotten.add(key)
            self._outcome.appended[key], stay.history_events = kept.tobytes(), len(kept)

    def begin(self, key: StayKey, stay: Stay) -> None:
        """A stay that has features but no history, such as one whose discharge was cancelled, starts from those."""
        if (
            not stay.history_events
            and (stay.champion.features or stay.regime.features)
            and len(known := _in_states(stay))
        ):
            self.add(key, stay, known.tobytes())
            stay.complete_from = stay.clock

    def as_sent(self, key: StayKey) -> Events:
        stored = b"" if key in self._outcome.forgotten else self._stored(key)
        return np.frombuffer(bytearray(stored + self._outcome.appended.get(key, b"")), EVENT)

    def amended(self, key: StayKey) -> Events:
        return standing(self.as_sent(key))

    def prepare(self, decider: Decider, version: str, due: Round, tracks: list[Track]) -> None:
        """Give each track a state of this version's kind, as it stood before the round."""
        described = decider.describe(version)
        for stay_id, stay, since, track in zip(due.stay_ids, due.stays, due.since, tracks, strict=True):
            if track.made_for == described.state_kind:
                continue
            track.features = b""
            if stay.history_events and len(events := self.amended((due.feed, stay_id))):
                whole = one_stay(events, [since])
                if described.is_regime:
                    track.features = decider.summarise(version, [b""], whole, np.array([LATEST])).states[0]
                else:
                    track.features = decider.extract(version, [b""], whole).states[0]
            track.made_for = described.state_kind


def _in_states(stay: Stay) -> Events:
    return unpack_states([stay.champion.features, stay.regime.features])[0]
