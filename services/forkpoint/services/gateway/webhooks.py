"""Sends each of the feed's alerts to a configured address, in order, and again until it is taken."""

import base64
import hmac
import http.client
import json
import secrets
import ssl
import threading
import time
from contextlib import closing
from typing import cast

import redis

from forkpoint.alerting.messages import Feed
from forkpoint.base.errors import ForkpointError
from forkpoint.services import metrics
from forkpoint.services.alerts.alert_stream import AlertJson, AlertReader, end_of
from forkpoint.services.alerts.keys import ALERTS, WEBHOOKS, position
from forkpoint.services.errors import GapError
from forkpoint.services.gateway.config import Webhook
from forkpoint.services.logs import Complaints
from forkpoint.services.security import Security, is_loopback

TIMEOUT_SECONDS, LEASE_SECONDS, LONGEST_PAUSE = 5, 20, 10
LEAST_KEY = 16
REJECTIONS, MOST_REJECTIONS = (400, 413, 422), 3
"""These fault the alert itself, which must not hold up those after it."""


class Courier:
    def __init__(
        self, hook: Webhook, client: redis.Redis, feed: Feed, security: Security, stop: threading.Event
    ) -> None:
        self._hook, self._client, self._feed, self._stop = hook, client, feed, stop
        self._host, settings = (hook.url.host or "").strip("[]"), security.settings
        if hook.url.scheme != "https" and not (is_loopback(self._host) or settings.allow_plaintext):
            raise ForkpointError(
                f"the webhook {hook.name} has no TLS; use https, or set FORKPOINT_ALLOW_PLAINTEXT=true"
            )
        self._key = hook.secret_file.read_bytes().strip()
        if len(self._key) < LEAST_KEY:
            raise ForkpointError(f"{hook.secret_file} must hold a key of at least {LEAST_KEY} characters")
        self._tls = ssl.create_default_context()
        if security.trusted:
            self._tls.load_verify_locations(security.trusted)
        if settings.tls_cert:
            self._tls.load_cert_chain(settings.tls_cert, settings.tls_key)
        self._name, self._holder, self._complain = (
            f"{feed.name}:{hook.name}",
            secrets.token_hex(8).encode(),
            Complaints(),
        )
        client.hsetnx(WEBHOOKS, self._name, end_of(client, ALERTS))

    def deliver(self) -> None:
        """Whatever is waiting, unless another gateway is doing so."""
        if not self._holds_lease():
            self._stop.wait(1)
            return
        reader = AlertReader(self._client, cast(bytes, self._client.hget(WEBHOOKS, self._name) or b"0-0").decode())
        try:
            for alert in reader.read(0.5):
                if Feed(alert["feed"], alert["simulated"]) == self._feed and not self._delivered(alert):
                    return
                self._client.hset(WEBHOOKS, self._name, reader.cursor)
        except GapError as gap:
            self._note("gap", "was down for so long that it has missed alerts")
            self._client.hset(WEBHOOKS, self._name, gap.resume_after)

    def lag_seconds(self) -> float:
        cursor = cast(bytes, self._client.hget(WEBHOOKS, self._name) or b"0-0")
        waiting = cast(list[tuple[bytes, object]], self._client.xrange(ALERTS, b"(" + cursor, count=1))
        return time.time() - position(waiting[0][0])[0] / 1000 if waiting else 0

    def release(self) -> None:
        if self._client.get(f"{WEBHOOKS}:{self._name}") == self._holder:
            self._client.delete(f"{WEBHOOKS}:{self._name}")

    def _holds_lease(self) -> bool:
        """Two holders would only deliver something twice, which a receiver must allow for anyway."""
        key = f"{WEBHOOKS}:{self._name}"
        return self._client.get(key) in (None, self._holder) and bool(
            self._client.set(key, self._holder, ex=LEASE_SECONDS)
        )

    def _delivered(self, alert: AlertJson) -> bool:
        pause, rejections = 0.25, 0
        while not 200 <= (status := self._post(alert)) < 300:
            if (rejections := rejections + (status in REJECTIONS)) == MOST_REJECTIONS:
                self._note("rejected", f"rejected an alert with status {status}, so that one was passed over")
                return True
            self._note("failed", f"answered {status or 'nothing'}, and will be tried again")
            if self._stop.wait(pause := min(2 * pause, LONGEST_PAUSE)) or not self._holds_lease():
                return False
        metrics.DELIVERIES.labels(self._hook.name, "delivered").inc()
        self._holds_lease()
        return True

    def _post(self, alert: AlertJson) -> int:
        """The status, or 0. It follows no redirect, and goes through no proxy."""
        url, body, now = self._hook.url, json.dumps(alert).encode(), str(int(time.time()))
        signature = base64.b64encode(hmac.digest(self._key, f"{alert['id']}.{now}.".encode() + body, "sha256")).decode()
        headers = {"webhook-id": alert["id"], "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
        if url.scheme == "https":
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(
                self._host, url.port, timeout=TIMEOUT_SECONDS, context=self._tls
            )
        else:
            connection = http.client.HTTPConnection(self._host, url.port, timeout=TIMEOUT_SECONDS)
        try:
            with closing(connection):
                connection.request(
                    "POST",
                    f"{url.path}{f'?{url.query}' * bool(url.query)}",
                    body,
                    headers | {"Content-Type": "application/json"},
                )
                return connection.getresponse().status
        except (OSError, http.client.HTTPException):
            return 0

    def _note(self, result: str, words: str) -> None:
        metrics.DELIVERIES.labels(self._hook.name, result).inc()
        self._complain(f"the webhook {self._hook.name} {words}")
