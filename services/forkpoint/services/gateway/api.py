"""The JSON API. Reading never consumes an alert."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import islice
from typing import Annotated

import redis
from fastapi import APIRouter, Header, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from forkpoint.services.alerts.alert_stream import PAGE, AlertReader
from forkpoint.services.errors import GapError
from forkpoint.services.gateway import views
from forkpoint.services.gateway.alert_book import AlertBook
from forkpoint.services.gateway.board import Board
from forkpoint.services.gateway.course import course_of

QUIET_SECONDS = 10
After = Annotated[
    str, Query(description='A cursor; "0-0" for the oldest alert that is kept, or "$" for only new ones.')
]


class News:
    """Wakes every open stream."""

    def __init__(self) -> None:
        self.next, self.is_over = asyncio.Event(), False

    def announce(self) -> None:
        self.next, last = asyncio.Event(), self.next
        last.set()


def api(client: redis.Redis, board: Board, book: AlertBook, news: News) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["ward"])

    def page_of(reader: AlertReader, limit: int) -> views.Alerts:
        found = [alert | {"cursor": reader.cursor} for alert in islice(filter(book.is_own, reader.read()), limit)]
        return views.Alerts(alerts=found, cursor=reader.cursor)

    @router.get("/ward")
    def ward() -> views.Ward:
        """Every patient in the ICU, and the feed's health."""
        return board.ward()

    @router.get("/stays/{stay_id:path}")
    def stay(stay_id: str) -> views.Course:
        """One patient's MAP, treatments, regions and alerts over time."""
        return course_of(board, book, stay_id)

    @router.get("/alerts")
    def alerts(after: After = "0-0", limit: Annotated[int, Query(ge=1, le=PAGE)] = PAGE) -> views.Alerts:
        """The feed's entries of the alert stream. Status 410 says that some after the cursor have been trimmed."""
        return page_of(AlertReader(client, after), limit)

    @router.get(
        "/alerts/stream", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}}
    )
    async def stream(after: After = "$", last_event_id: Annotated[str | None, Header()] = None) -> StreamingResponse:
        """The same as server-sent events, resumed from Last-Event-ID. An event named `gap` tells of trimmed alerts."""
        reader = await run_in_threadpool(AlertReader, client, last_event_id or after)

        async def events() -> AsyncIterator[str]:
            yield f"retry: 1000\nid: {reader.cursor}\n\n"
            while not news.is_over:
                waiting = news.next
                try:
                    found = (await run_in_threadpool(page_of, reader, PAGE)).alerts
                except GapError as gap:
                    reader.cursor = gap.resume_after
                    yield f"id: {reader.cursor}\nevent: gap\ndata: {json.dumps({'error': str(gap)})}\n\n"
                    continue
                except redis.RedisError:
                    return
                yield "".join(f"id: {it['cursor']}\ndata: {json.dumps(it)}\n\n" for it in found) or ": still here\n\n"
                with suppress(TimeoutError):
                    await asyncio.wait_for(waiting.wait(), QUIET_SECONDS * (len(found) < PAGE))

        return StreamingResponse(events(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})

    @router.post("/alerts/{alert_id}/answers", status_code=202)
    def answer(alert_id: str, reply: views.Reply) -> None:
        """Acknowledge, snooze or override an alert. The answer then appears in the stream."""
        book.record([book.answer(alert_id, reply.kind, reply.by, reply.reason, reply.minutes)])

    return router
