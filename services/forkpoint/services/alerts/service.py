"""The alert worker as a process, and forkpoint.v1.AlertService."""

import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial

import grpc
import redis
from google.protobuf.json_format import ParseDict

from forkpoint.base.errors import RetryError
from forkpoint.registry.models import Registry
from forkpoint.services.alerts.alert_stream import AlertReader
from forkpoint.services.alerts.decision_log import SPOOL_SECONDS, log_folder
from forkpoint.services.alerts.following import Follower
from forkpoint.services.alerts.keys import connect, explained
from forkpoint.services.alerts.retention import Retention, tidy
from forkpoint.services.alerts.worker import Worker
from forkpoint.services.lifetime import repeat
from forkpoint.services.ports import Ports
from forkpoint.services.rpc.remote import Addresses, RemoteDecider
from forkpoint.services.rpc.server import serving
from forkpoint.services.security import Security
from forkpoint.v1.alerts_pb2 import Alert, SubscribeRequest, SubscribeResponse
from forkpoint.v1.alerts_pb2_grpc import AlertServiceServicer, add_AlertServiceServicer_to_server

FOLLOW_SECONDS = 0.25


class AlertService(AlertServiceServicer):
    def __init__(self, client: redis.Redis, url: str, stop: threading.Event) -> None:
        self._client, self._url, self._stop = client, url, stop

    def Subscribe(self, request: SubscribeRequest, context: grpc.ServicerContext) -> Iterator[SubscribeResponse]:
        with explained(self._url):
            reader = AlertReader(self._client, request.after or "0-0")
            context.send_initial_metadata((("cursor", reader.cursor),))
            while context.is_active():
                if self._stop.is_set():
                    raise RetryError("this worker is stopping; subscribe again from the last cursor")
                for alert in reader.read(FOLLOW_SECONDS):
                    if request.feed in ("", alert["feed"]):
                        yield SubscribeResponse(
                            cursor=reader.cursor, alert=ParseDict(alert, Alert(), ignore_unknown_fields=True)
                        )


def serve(registry: Registry, model: str, regime: str, url: str, ports: Ports, stop: threading.Event) -> None:
    """Decide live events with a model and any regime, following aliases. Without a model, take only replays."""
    settings, security = registry.settings, Security(registry.settings)
    retention, addresses = settings.site("retention", Retention), Addresses.of(security, ports)
    with (
        closing(connect(url, settings)) as client,
        closing(RemoteDecider(addresses, security)) as decider,
        closing(RemoteDecider(addresses, security)) as prober,
    ):
        follower, housekeeping = (
            Follower(registry, prober, model, regime),
            partial(tidy, client, log_folder(settings), retention),
        )
        tidying = repeat("spooling and trimming", SPOOL_SECONDS, housekeeping, stop)
        if model:
            with suppress(RetryError):
                follower.follow()
            repeat("following the ledger", FOLLOW_SECONDS, follower.follow, stop)
        attach = partial(add_AlertServiceServicer_to_server, AlertService(client, url, stop))
        with serving("forkpoint.v1.AlertService", attach, ports.alerts, security):
            Worker(client, decider, lambda: follower.serving, retention.log_minutes).run(stop)
        tidying.join()
        with suppress(redis.RedisError):
            housekeeping()
