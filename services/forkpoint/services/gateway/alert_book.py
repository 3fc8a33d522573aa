"""The feed's recent alerts, by id and by stay."""

import threading
from collections.abc import Callable

import redis

from forkpoint.alerting.messages import Answer, Feed
from forkpoint.base.errors import NotFoundError
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.alert_stream import AlertJson, AlertReader
from forkpoint.services.client.streams import send
from forkpoint.services.errors import GapError

MOST_KEPT = 20_000
WAIT_SECONDS = 0.5


class AlertBook:
    def __init__(self, client: redis.Redis, feed: Feed) -> None:
        self._client, self._feed, self._reader = client, feed, AlertReader(client)
        self._alerts: dict[str, AlertJson] = {}
        self._lock = threading.Lock()
        self.on_news: Callable[[], object] = lambda: None

    def wait_for_news(self) -> None:
        # Waiting with a reader of its own keeps the book free for those who ask.
        try:
            news = next(AlertReader(self._client, self._reader.cursor).read(WAIT_SECONDS), None)
        except GapError:
            news = {}
        if news is not None:
            self._catch_up()

    def of_stay(self, stay_id: str) -> list[AlertJson]:
        with self._lock:
            return [alert for alert in self._alerts.values() if alert["stay_id"] == stay_id]

    def answer(self, alert_id: str, kind: str, by: str, reason: str = "", minutes: float = 0) -> Answer:
        """Checked, and ready for `record`."""
        if alert_id not in self._alerts:
            self._catch_up()
        if (alert := self._alerts.get(alert_id)) is None:
            raise NotFoundError("there is no such alert among this feed's recent ones")
        return codec.checked_answer(
            Answer(0, alert["stay_id"], alert["refers_to"] or alert_id, kind, by, reason, minutes)
        )

    def record(self, answers: list[Answer]) -> None:
        send(self._client, self._feed, answers)

    def is_own(self, alert: AlertJson) -> bool:
        return Feed(alert["feed"], alert["simulated"]) == self._feed

    def _catch_up(self) -> None:
        with self._lock:
            try:
                for alert in filter(self.is_own, self._reader.read()):
                    self._alerts[alert["id"]] = {"refers_to": ""} | alert
                    if len(self._alerts) > MOST_KEPT:
                        del self._alerts[next(iter(self._alerts))]
            except GapError as gap:
                self._reader.cursor = gap.resume_after
        self.on_news()
