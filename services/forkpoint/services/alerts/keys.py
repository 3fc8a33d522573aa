"""The layout of Forkpoint's keys in Redis, and connections to it."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from forkpoint.base.errors import ForkpointError, require_format

FORMAT_VERSION = 1
FORMAT = "forkpoint:format"
ALERTS = "forkpoint:alerts"
DEAD_LETTERS = "forkpoint:dead"
REPLAY_STARTS = "forkpoint:replays"
OLDEST_SERVER = (6, 2)
SHARDS = 8
# A replay has streams of its own, so that no live event ever waits behind one.
LIVE, REPLAY = "live", "replay"
TIMEOUT_SECONDS = 10


class UnreachableError(ForkpointError):
    """Redis did not answer, or refused."""


class Shard(NamedTuple):
    lane: str
    number: int

    @classmethod
    def of(cls, lane: str, stay_id: str) -> "Shard":
        return cls(lane, zlib.crc32(stay_id.encode()) % SHARDS)

    def key(self, what: str) -> str:
        """The shard's `events`, its `progress` (cursor and versions), open `stays`, `closed` stays, or `lease`."""
        return f"forkpoint:{what}:{self.lane}:{self.number}"


def shards_of(lane: str) -> list[Shard]:
    return [Shard(lane, number) for number in range(SHARDS)]


def workers_key(lane: str) -> str:
    return f"forkpoint:workers:{lane}"


def position(entry_id: bytes) -> tuple[int, int]:
    """A stream id as milliseconds and a sequence number, which can be compared."""
    milliseconds, _, sequence = entry_id.partition(b"-")
    return int(milliseconds), int(sequence)


def connect(url: str) -> redis.Redis:
    """Nothing is retried behind the caller's back: a retried write can be a doubled one."""
    try:
        client: redis.Redis = redis.Redis.from_url(
            url, protocol=2, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=3, retry=Retry(NoBackoff(), 0)
        )
        client.connection_pool.make_connection()  # An unknown option in the URL fails only here.
    except (TypeError, ValueError):
        raise ForkpointError(
            "the Redis URL must look like redis://:PASSWORD@127.0.0.1:6379/0, or rediss:// for TLS"
        ) from None
    with explained(url):
        if tuple(map(int, (version := str(client.info("server")["redis_version"])).split(".")[:2])) < OLDEST_SERVER:
            raise ForkpointError(f"Redis at {public(url)} is version {version}; Forkpoint needs 6.2 or later")
        if (found := client.get(FORMAT)) is None:
            client.set(FORMAT, FORMAT_VERSION, nx=True)
        else:
            require_format(f"the data in Redis at {public(url)}", int(found), FORMAT_VERSION)
    return client


@contextmanager
def explained(url: str) -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise UnreachableError(f"Redis at {public(url)} cannot be used: {error}") from None


def public(url: str) -> str:
    """Without its password."""
    return re.sub(r"//.*@", "//", url).partition("?")[0]
