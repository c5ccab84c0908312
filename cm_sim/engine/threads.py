"""The threads of one rank. Kernels run without Python's lock, so ordinary threads serve."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

T = TypeVar("T")


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads - 1, "cm-sim")


os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parallel(work: Callable[[int], T], threads: int) -> list[T]:
    """`work(0)`, `work(1)`, ... at once, the first in this thread."""
    others = [_pool(threads).submit(work, number) for number in range(1, threads)]
    try:
        first = work(0)
    finally:
        wait(others)  # they may be writing to the caller's buffers
    return [first, *(other.result() for other in others)]
