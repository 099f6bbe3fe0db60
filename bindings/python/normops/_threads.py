"""The threads of the array functions: a pool of the standard library's, started on first need."""

import contextlib
import operator
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from . import _native

_threads = 1
_pool: ThreadPoolExecutor | None = None


def get_num_threads() -> int:
    """The most threads that an array function uses, counting the caller."""
    return _threads


def set_num_threads(threads: int) -> None:
    """Limits the threads of the array functions. The default is every core that the process has.

    Results do not depend on it. normops.torch follows torch.set_num_threads instead.
    """
    global _threads
    threads = operator.index(threads)
    if threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    _native.use_pool(_lend, threads)
    _threads = threads
    _stop_pool()


def _lend(work: Callable[[], None], helpers: int) -> None:
    global _pool
    pool = _pool = _pool or ThreadPoolExecutor(max(_threads - 1, 1), "normops")
    # A pool refuses work while Python exits or if no thread can start. The caller then does it all.
    with contextlib.suppress(RuntimeError):
        for _ in range(helpers):
            pool.submit(work)


def _stop_pool() -> None:
    global _pool
    pool, _pool = _pool, None
    if pool:
        pool.shutdown()


def _forget_pool() -> None:
    global _pool
    _pool = None


if hasattr(os, "sched_getaffinity"):
    set_num_threads(len(os.sched_getaffinity(0)))
else:
    set_num_threads(os.cpu_count() or 1)

if hasattr(os, "register_at_fork"):
    # Python warns of a fork with threads alive. Another thread may start a new pool in between.
    os.register_at_fork(before=_stop_pool, after_in_child=_forget_pool)
