"""The layout of Forkpoint's keys in Redis, and connections to it."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.commands.core import Script
from redis.retry import Retry

from forkpoint.base.errors import ForkpointError, RetryError, require_format
from forkpoint.registry.settings import Settings, from_environment
from forkpoint.services.logs import without_arguments
from forkpoint.services.security import is_loopback

FORMAT_VERSION = 2
"""What version 1 stored is converted as it is read."""
FORMAT = "forkpoint:format"
ALERTS = "forkpoint:alerts"
DEAD_LETTERS = "forkpoint:dead"
SUPPRESSED, SHADOW = "forkpoint:suppressed", "forkpoint:shadow"
DECISIONS, SPOOLING = "forkpoint:decisions", "forkpoint:spooling"
SOURCES, WEBHOOKS = "forkpoint:sources", "forkpoint:webhooks"
TRIMMED = "forkpoint:trimmed"
REPLAY_START = "forkpoint:replay"
OLDEST_SERVER = (6, 2)
SHARDS = 8
# A replay has streams of its own, so that no live event ever waits behind one.
LIVE, REPLAY = "live", "replay"
TIMEOUT_SECONDS = 10


class Shard(NamedTuple):
    lane: str
    number: int

    @classmethod
    def of(cls, lane: str, stay_id: str) -> "Shard":
        return cls(lane, zlib.crc32(stay_id.encode()) % SHARDS)

    def key(self, what: str) -> str:
        """The shard's `events`, its `progress` (cursor and versions), open `stays`, `closed` stays, or `lease`."""
        return f"forkpoint:{what}:{self.lane}:{self.number}"

    def stay_key(self, what: str, stay: str) -> str:
        """An open stay's `history`, or the `former` state of one that has ended."""
        return f"{self.key(what)}:{stay}"


def shards_of(lane: str) -> list[Shard]:
    return [Shard(lane, number) for number in range(SHARDS)]


def workers_key(lane: str) -> str:
    return f"forkpoint:workers:{lane}"


def position(entry_id: bytes) -> tuple[int, int]:
    """A stream id as milliseconds and a sequence number, which can be compared."""
    milliseconds, _, sequence = entry_id.partition(b"-")
    return int(milliseconds), int(sequence)


def script(client: redis.Redis, name: str) -> Script:
    return client.register_script((files(__package__) / f"{name}.lua").read_text())


def connect(url: str, settings: Settings | None = None) -> redis.Redis:
    """Nothing is retried behind the caller's back: a retried write can be a doubled one."""
    settings = settings or from_environment()
    paths = {"ssl_ca_certs": settings.tls_ca, "ssl_certfile": settings.tls_cert, "ssl_keyfile": settings.tls_key}
    tls = {option: str(path) for option, path in paths.items() if path and url.startswith("rediss:")}
    try:
        client: redis.Redis = redis.Redis.from_url(
            url,
            protocol=2,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=3,
            retry=Retry(NoBackoff(), 0),
            max_connections=1024,
            **tls,
        )
        client.connection_pool.make_connection()  # An unknown option in the URL fails only here.
    except (TypeError, ValueError):
        raise ForkpointError(
            "the Redis URL must look like redis://:PASSWORD@127.0.0.1:6379/0, or rediss:// for TLS"
        ) from None
    host = client.connection_pool.connection_kwargs.get("host", "localhost")
    if url.startswith("redis:") and not (is_loopback(host) or settings.allow_plaintext):
        raise ForkpointError(f"Redis at {public(url)} has no TLS; use rediss://, or set FORKPOINT_ALLOW_PLAINTEXT=true")
    with explained(url):
        if tuple(map(int, (version := str(client.info("server")["redis_version"])).split(".")[:2])) < OLDEST_SERVER:
            raise ForkpointError(f"Redis at {public(url)} is version {version}; Forkpoint needs 6.2 or later")
        require_format(f"the data in Redis at {public(url)}", found := int(client.get(FORMAT) or 1), FORMAT_VERSION)
        if found != FORMAT_VERSION:
            client.set(FORMAT, FORMAT_VERSION)
    return client


@contextmanager
def explained(url: str) -> Iterator[None]:
    try:
        yield
    except redis.OutOfMemoryError:
        raise RetryError(f"Redis at {public(url)} is full, and stored nothing of this; send it again later") from None
    except redis.AuthenticationError:
        raise ForkpointError(f"Redis at {public(url)} refused the password") from None
    except redis.RedisError as error:
        raise RetryError(f"Redis at {public(url)} cannot be used: {without_arguments(error)}") from None


def public(url: str) -> str:
    """Without its password."""
    return re.sub(r"//.*@", "//", url).partition("?")[0]
