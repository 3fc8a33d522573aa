"""Stores what the listeners have read. Whatever arrives while one write is under way shares the next."""

import asyncio
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from typing import NamedTuple, cast

import redis
from pydantic import TypeAdapter

from forkpoint.alerting.messages import Entry, Feed, Message, StayMessage
from forkpoint.base.errors import RetryError
from forkpoint.base.records import MINUTE
from forkpoint.feeds.patients import Patient, messages_of
from forkpoint.feeds.reports import Reading, RefusalError, Report
from forkpoint.services import metrics
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.keys import LIVE, SOURCES, Shard, explained

TEST = Feed("test", simulated=True)
KEPT_SECONDS = 90 * 86_400
MOST_CACHED, MOST_TOGETHER, EVENTS_PER_ENTRY, ATTEMPTS = 50_000, 512, 20_000, 20
MOST_INLINE, QUICK_SECONDS = 32, 0.005
CLOCK_ERROR = 15 * MINUTE
RECORDS = TypeAdapter(Patient)
NOBODY = RECORDS.dump_json(Patient())


class _Waiting(NamedTuple):
    source: str
    reports: list[Report]
    stored: "asyncio.Future[None]"


class Intake:
    def __init__(self, client: redis.Redis, url: str, feed: Feed) -> None:
        self._client, self._url, self.feed = client, url, feed
        self._script = client.register_script((files(__package__) / "intake.lua").read_text())
        self._cache: dict[str, bytes] = {}
        self._waiting: list[_Waiting] = []
        self._writer, self._writing = ThreadPoolExecutor(1), False
        self._is_quick = False

    def submit(self, source: str, reading: Reading) -> "asyncio.Future[None]":
        """It is done once the reports are on Redis's disk, and fails with a `RetryError` if they may not be."""
        stored = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(source, reading.reports, stored))
        if not self._writing:
            self._writing = True
            asyncio.get_running_loop().call_soon(self._write_next)
        return stored

    def find(self, patient_id: str) -> Patient:
        return RECORDS.validate_json(cast(bytes, self._client.get(_key(self.feed, patient_id))) or NOBODY)

    def _write_next(self) -> None:
        group, self._waiting = self._waiting[:MOST_TOGETHER], self._waiting[MOST_TOGETHER:]
        self._writing = bool(group)
        if len(group) == 1 and self._is_quick and len(group[0].reports) <= MOST_INLINE:
            # For a lone sender, handing so little to a thread would take longer than writing it.
            self._settle(group, self._write(group))
        elif group:
            written = asyncio.get_running_loop().run_in_executor(self._writer, self._write, group)
            written.add_done_callback(lambda _: self._settle(group, written.result()))

    def _settle(self, group: list[_Waiting], errors: list[Exception | None]) -> None:
        for waiting, error in zip(group, errors, strict=True):
            if not waiting.stored.done():
                waiting.stored.set_exception(error) if error else waiting.stored.set_result(None)
        asyncio.get_running_loop().call_soon(self._write_next)

    def _write(self, group: list[_Waiting]) -> list[Exception | None]:
        started = time.monotonic()
        try:
            with explained(self._url):
                if any(self._attempt(group) for _ in range(ATTEMPTS)):
                    return [None] * len(group)
            raise RetryError("other gateways keep changing these patients; send it again")
        except Exception as error:
            if len(group) == 1 or isinstance(error, RetryError):
                return [error] * len(group)
            return [error for waiting in group for error in self._write([waiting])]
        finally:
            self._is_quick = len(group) == 1 and time.monotonic() - started < QUICK_SECONDS

    def _attempt(self, group: list[_Waiting]) -> bool:
        seen: dict[str, tuple[bytes, Patient]] = {}

        def find(feed: Feed, patient_id: str) -> Patient:
            if (key := _key(feed, patient_id)) not in seen:
                stored = self._cache.pop(key) if key in self._cache else cast(bytes, self._client.get(key)) or b""
                seen[key] = stored, RECORDS.validate_json(stored or NOBODY)
            return seen[key][1]

        clock, commands = int(1e6 * time.time()), list[str | bytes | int]()
        entries: dict[tuple[Feed, Shard], list[Message]] = {}
        for waiting in group:
            for is_test in {it.is_test for it in waiting.reports}:
                feed, reports = TEST if is_test else self.feed, (it for it in waiting.reports if it.is_test == is_test)
                for message in _joined(told for it in reports for told in messages_of(it, partial(find, feed), clock)):
                    entries.setdefault((feed, Shard.of(LIVE, message.stay_id)), []).append(message)
        for (feed, shard), messages in entries.items():
            for data in _encoded(feed, messages):
                commands += ["XADD", shard.key("events"), "*", codec.FIELD, data]
        for source in {it.source for it in group if any(not report.is_test for report in it.reports)}:
            commands += ["HSET", SOURCES, source, clock // 10**6, ""]
        now = {
            key: b"" if (dumped := RECORDS.dump_json(patient)) == NOBODY else dumped
            for key, (_, patient) in seen.items()
        }
        if not self._script(
            list(seen), [KEPT_SECONDS, *(it for key in seen for it in (seen[key][0], now[key])), *commands]
        ):
            return False
        if len(self._cache) > MOST_CACHED:
            self._cache.clear()
        self._cache |= now
        return True


def screen(source: str, reading: Reading) -> None:
    """Take out what is dated in the future, and count what was left out. A future discharge would silence a patient."""
    now = int(1e6 * time.time())
    latest = now + codec.FURTHEST_AHEAD - CLOCK_ERROR
    for report in reading.reports:
        # So distant an end is only an order's, and the drug runs meanwhile.
        report.infusions = [it._replace(end=None) if (it.end or 0) >= latest else it for it in report.infusions]
        sound = (
            [it for it in report.events if it[1] < latest],
            [it for it in report.infusions if it.start < latest],
            [it for it in report.movements if it[1] < now + CLOCK_ERROR],
        )
        if sound != (report.events, report.infusions, report.movements):
            report.events, report.infusions, report.movements = sound
            reading.note("a time", RefusalError("time", "it is in the future; check the sender's clock and time zone"))
    for part in reading.left_out:
        if part.kind == "refused":
            metrics.REFUSALS.labels(source, part.reason).inc()
        elif part.kind == "unmapped":
            metrics.UNMAPPED.labels(source).inc()


def _key(feed: Feed, patient_id: str) -> str:
    return f"forkpoint:patient:{feed.name}:{patient_id}"


def _joined(messages: Iterable[StayMessage]) -> list[StayMessage]:
    """What one message or Bundle says of a stay is evaluated once, after all of it."""
    joined, last = list[StayMessage](), dict[str, int]()
    for message in messages:
        place = last.get(message.stay_id)
        if place is None or message.merge_into or len(joined[place].events) > EVENTS_PER_ENTRY:
            last[message.stay_id] = len(joined)
            joined.append(message._replace(events=list(message.events)))
            if message.merge_into:
                last.clear()
        else:
            cast(list[object], joined[place].events).extend(message.events)
            if message.location:
                joined[place] = joined[place]._replace(location=message.location)
    return joined


def _encoded(feed: Feed, messages: list[Message]) -> list[bytes]:
    if len(data := codec.encode_entry(Entry(feed, "", messages))) <= codec.LARGEST_ENTRY or len(messages) == 1:
        return [data]
    return _encoded(feed, messages[: len(messages) // 2]) + _encoded(feed, messages[len(messages) // 2 :])
