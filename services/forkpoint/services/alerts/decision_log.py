"""The outcome of every evaluation. A commit puts it in a Redis stream, from which it is spooled to Parquet."""

import os
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

import numpy as np
import redis

from forkpoint.alerting.stay import Evaluations
from forkpoint.base.files import staged
from forkpoint.registry.settings import Settings
from forkpoint.services.alerts.alert_stream import StreamEntry
from forkpoint.services.alerts.keys import DECISIONS, SPOOLING, position, script
from forkpoint.v1 import log_pb2

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT_VERSION = 1
SPOOL_SECONDS = 30
PAGE = 64
"""Small, so that reading one never keeps an alert waiting."""


def encode_evaluations(rows: Evaluations) -> bytes:
    return log_pb2.Evaluations(
        feed=rows.feed.name,
        simulated=rows.feed.simulated,
        model=rows.model,
        stay_ids=rows.stay_ids,
        counts=(rows.offsets[1:] - rows.offsets[:-1]).astype("<i4").tobytes(),
        times=rows.times.tobytes(),
        regions=rows.regions.astype("<i2").tobytes(),
        obstacles=rows.obstacles.astype("i1").tobytes(),
        obstacle_names=rows.obstacle_names,
        challenger=rows.challenger,
        challenger_regions=b"" if rows.challenger_regions is None else rows.challenger_regions.astype("<i2").tobytes(),
    ).SerializeToString()


def log_folder(settings: Settings) -> Path:
    return settings.decision_log or settings.folder("decisions")


def spool(client: redis.Redis, folder: Path) -> None:
    """Write what the stream holds. Rows leave it only once their file is whole, and none is written twice."""
    import pyarrow.parquet as pq

    claim, keys, began = script(client, "spool"), [DECISIONS, SPOOLING], 1000 * time.time()
    while last := claim(keys, ["", 1000 * SPOOL_SECONDS]):
        groups, after = dict[tuple[object, ...], list[log_pb2.Evaluations]](), b"-"
        while page := cast(list[StreamEntry], client.xrange(DECISIONS, after, last, PAGE)):
            for _, fields in page:
                rows = log_pb2.Evaluations.FromString(fields[b"rows"])
                groups.setdefault((rows.feed, rows.simulated, rows.model, rows.challenger), []).append(rows)
            after = b"(" + page[-1][0]
        milliseconds = position(last)[0]
        # If another worker has finished this file meanwhile, some of its entries were gone before they were read.
        if groups and client.get(SPOOLING) == last:
            day = datetime.fromtimestamp(milliseconds / 1000, UTC).date()
            with staged(folder / f"{day}" / f"{last.decode()}.parquet") as draft, draft.open("wb") as file:
                pq.write_table(_table(list(groups.values())), file, compression="zstd")
                _flush(file)
        claim(keys, [last, 0])
        if milliseconds >= began:
            break


def expire(folder: Path, days: float) -> None:
    for day in folder.glob("????-??-??"):
        for file in day.glob("*-*.parquet"):
            if (stamp := file.stem.partition("-")[0]).isdecimal() and int(stamp) / 1000 < time.time() - days * 86400:
                file.unlink(missing_ok=True)
        if not any(day.iterdir()) and day.name < f"{datetime.now(UTC).date()}":
            day.rmdir()


def _flush(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _table(groups: list[list[log_pb2.Evaluations]]) -> "pa.Table":
    import pyarrow as pa

    tables = []
    for group in groups:
        first = group[0]
        counts, times, regions, obstacles, shadowed = (
            np.frombuffer(b"".join(getattr(rows, name) for rows in group), kind)
            for name, kind in (
                ("counts", "<i4"),
                ("times", "<i8"),
                ("regions", "<i2"),
                ("obstacles", "i1"),
                ("challenger_regions", "<i2"),
            )
        )
        stay_ids = pa.array([stay_id for rows in group for stay_id in rows.stay_ids])
        columns = {
            "feed": pa.repeat(first.feed, len(times)),
            "simulated": pa.repeat(first.simulated, len(times)),
            "stay_id": stay_ids.take(np.repeat(np.arange(len(counts)), counts)),
            "time": pa.array(times, pa.timestamp("us", "UTC")),
            "model": pa.repeat(first.model, len(times)),
            "outcome": pa.array(["in no region", "in a region", "not assessable"]).take(
                (regions > 0) + 2 * (obstacles > 0)
            ),
            "region": pa.array(regions, mask=regions == 0),
            "why": pa.array([None, *first.obstacle_names[1:]], pa.string()).take(obstacles),
            "challenger": pa.repeat(pa.scalar(first.challenger or None, pa.string()), len(times)),
            "challenger_region": pa.array(shadowed, mask=shadowed == 0)
            if first.challenger
            else pa.nulls(len(times), pa.int16()),
        }
        tables.append(pa.table(columns, metadata={"forkpoint": f'{{"format_version": {FORMAT_VERSION}}}'}))
    return pa.concat_tables(tables)
