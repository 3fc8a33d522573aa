"""Puts any number of events in a cohort's order, through a file.

Each batch is written in order of stay. A run of stays is then gathered from every batch, and sorted in memory.
"""

import os
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from forkpoint.base.records import DAY, Ints, offsets_of
from forkpoint.base.threads import map_ahead

ROW = np.dtype(
    [("time", "i8"), ("available", "i8"), ("value", "f8"), ("stay", "i4"), ("concept", "i2"), ("secondary", "?")],
    align=True,
)
GROUPS = 4096
"""Of consecutive stays. A batch remembers only where each group begins."""
EVENTS_PER_PART = 250_000
CONCEPT_BITS = 8
EARLIEST_EVENT = 8 * DAY


class EventSorter:
    def __init__(self, file: IO[bytes], admitted: Ints) -> None:
        self._file, self._admitted = file, admitted
        self._stays_per_group = len(admitted) // GROUPS + 1
        self._batches: list[Ints] = []
        self._written = 0

    def add(self, columns: Mapping[str, NDArray[Any]]) -> None:
        rows = np.empty(len(columns["stay"]), ROW)
        for name in ROW.names or ():
            rows[name] = columns[name]
        group = (columns["stay"] // self._stays_per_group).astype(np.uint16)
        self._file.write(rows.take(np.argsort(group, kind="stable")).data)
        self._batches.append(self._written + offsets_of(np.bincount(group, minlength=GROUPS)))
        self._written += len(rows)

    def parts(self) -> Iterator[dict[str, NDArray[Any]]]:
        """In order of stay and then of `available`, and the same however the events were added."""
        self._file.flush()
        starts = np.array(self._batches, np.int64).reshape(-1, GROUPS + 1)
        before = (starts - starts[:, :1]).sum(axis=0)
        cuts = np.unique([*np.searchsorted(before, np.arange(0, self._written, EVENTS_PER_PART), "right") - 1, GROUPS])
        return map_ahead(lambda groups: self._sorted(self._gathered(starts[:, groups])), map(list, pairwise(cuts)))

    def _gathered(self, spans: Ints) -> NDArray[np.void]:
        rows, filled = np.empty(np.diff(spans).sum(), ROW), 0
        for start, end in spans[spans[:, 0] < spans[:, 1]].tolist():
            os.preadv(self._file.fileno(), [rows[filled : filled + end - start].data], start * ROW.itemsize)
            filled += end - start
        return rows

    def _sorted(self, rows: NDArray[np.void]) -> dict[str, NDArray[Any]]:
        """One integer orders nearly all rows. Those that it cannot tell apart are then sorted by every column."""
        stay = rows["stay"] - rows["stay"].min()
        bits = 63 - int(stay.max()).bit_length()
        since = (rows["available"] - self._admitted[rows["stay"]] + EARLIEST_EVENT).clip(
            -1, 1 << (bits - CONCEPT_BITS - 1)
        )
        key = (since << CONCEPT_BITS | rows["concept"] % (1 << CONCEPT_BITS)).clip(0, 1 << (bits - 1))
        key |= stay.astype(np.int64) << bits
        order = key.argsort()
        same = np.diff(key[order]) == 0
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        alike = rows.take(order[tied])
        columns = [alike[name] for name in ("value", "secondary", "time", "concept", "available")]
        order[tied] = order[tied][np.lexsort([*columns, key[order[tied]]])]
        rows = rows.take(order)
        return {name: np.ascontiguousarray(rows[name]) for name in ROW.names or ()}
