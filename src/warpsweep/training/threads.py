"""Run compiled programs side by side. XLA spreads one small net's program poorly over cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

import jax

Item = TypeVar("Item")
Returned = TypeVar("Returned")

# Compiler options for these programs. XLA's default order suits one that has all the cores, and
# holds more buffers than stay in the cache. By default it also leaves half of a wide vector empty.
ON_ONE_CORE: dict[str, Any] = {
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_prefer_vector_width": 512,
}

_pool = cache(ThreadPoolExecutor)


def in_background(function: Callable[[], Returned], threads: int = 1) -> Future[Returned]:
    # JAX queues the calls of one thread behind each other, but not those of several.
    return _pool(threads).submit(lambda: jax.block_until_ready(function()))


def parallel_map(
    function: Callable[[Item], Returned], items: Iterable[Item], threads: int
) -> Iterator[Returned]:
    """`map`, in order, that draws only as many items ahead as keep the threads busy."""
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[Future[Returned]] = deque()
    for item in items:
        pending.append(in_background(partial(function, item), threads))
        if len(pending) > threads:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
