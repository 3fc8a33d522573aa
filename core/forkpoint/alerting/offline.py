"""The monitor with its storage in memory, for replays and for checking what the live path did."""

from collections import defaultdict
from collections.abc import Iterable

from forkpoint.alerting.decider import Decider
from forkpoint.alerting.messages import Entry, ModelChange
from forkpoint.alerting.monitor import process
from forkpoint.alerting.stay import Outcome, Stay, StayKey, Ward


class Offline:
    def __init__(self, decider: Decider, serving: ModelChange = ModelChange("")) -> None:  # noqa: B008
        self._histories = defaultdict[StayKey, bytearray](bytearray)
        self._closed: dict[StayKey, Stay | None] = {}
        self._decider, self.ward = decider, Ward(serving)

    def process(self, entries: Iterable[Entry]) -> Outcome:
        """Its `forwards` are for the caller to pass in, unless the log has them already."""
        outcome = process(
            self._decider, [(self.ward, entries)], self._closed, lambda key: bytes(self._histories.get(key, b""))
        )
        for key in outcome.forgotten:
            self._histories.pop(key, None)
            self._closed.pop(key, None)
        for key, events in outcome.appended.items():
            self._histories[key] += events
        self._closed |= outcome.closed
        return outcome
