"""Whether events are arriving and being processed."""

import time
from typing import cast

import redis

from forkpoint.alerting.stay import Stay
from forkpoint.base.moments import as_datetime
from forkpoint.base.records import HOUR, NO_TIME
from forkpoint.features.events import concept_id, unpack_states
from forkpoint.services.alerts.alert_stream import StreamEntry
from forkpoint.services.alerts.keys import DEAD_LETTERS, LIVE, SOURCES, position, shards_of, workers_key
from forkpoint.services.gateway import views

_MAP = concept_id("map")


def health_of(client: redis.Redis, stays: list[Stay]) -> views.Health:
    now, backlog, oldest = time.time(), 0, 0.0
    for shard in shards_of(LIVE):
        cursor = cast(bytes, client.hget(shard.key("progress"), "cursor")) or b"0-0"
        if first := cast(list[StreamEntry], client.xrange(shard.key("events"), b"(" + cursor, count=1)):
            oldest = max(oldest, now - position(first[0][0])[0] / 1000)
            backlog += client.xlen(shard.key("events"))
    heard = max((it.heard for it in stays if it.admitted != NO_TIME), default=None)
    waiting = (it for it in stays if it.admitted == NO_TIME and it.heard > 1e6 * now - HOUR)
    sources = cast(dict[bytes, bytes], client.hgetall(SOURCES))
    return views.Health(
        workers=client.zcount(workers_key(LIVE), 1000 * now, "+inf"),
        not_admitted=sum(_MAP in unpack_states([it.champion.features])[0]["concept"] for it in waiting),
        backlog=backlog,
        backlog_seconds=oldest,
        dead_letters=client.xlen(DEAD_LETTERS),
        last_event=None if heard is None else as_datetime(heard),
        sources={name.decode(): as_datetime(10**6 * int(when)) for name, when in sources.items()},
    )
