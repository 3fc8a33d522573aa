"""Stages of work that overlap."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

THREADS = min(os.cpu_count() or 1, 8)
Given = TypeVar("Given")
Item = TypeVar("Item")


def read_ahead(items: Iterator[Item], most: int = 1) -> Iterator[Item]:
    """The same items, none of them None. Another thread makes up to `most` while the caller works on an earlier one."""
    with ThreadPoolExecutor(1) as pool:
        coming = deque(pool.submit(next, items, None) for _ in range(most))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, items, None))
            yield item


def map_ahead(work: Callable[[Given], Item], given: Iterable[Given]) -> Iterator[Item]:
    """`map` on a few cores, which never runs far ahead of its caller."""
    with ThreadPoolExecutor(THREADS) as pool:
        coming = deque[Future[Item]]()
        for one in given:
            coming.append(pool.submit(work, one))
            if len(coming) > THREADS:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def map_on(threads: int, work: Callable[[Given], Item], given: Sequence[Given]) -> Iterator[Item]:
    """`map` on this many threads."""
    if min(threads, len(given)) <= 1:
        yield from map(work, given)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(work, given)
