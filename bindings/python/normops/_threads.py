"""How many threads the array functions use. The threads themselves are the extension's."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from . import _native


def get_num_threads() -> int:
    """The most threads that an array function uses, counting the caller."""
    return _native.get_pool_threads()


def set_num_threads(threads: int) -> None:
    """Limits the threads of the array functions. Results do not depend on it.

    The default is the least of the process's cores, its container's CPU quota and OMP_NUM_THREADS.
    normops.torch follows torch.set_num_threads instead.
    """
    _native.set_pool_threads(threads)


def default_threads(root: Path = Path("/")) -> int:
    """The strictest of the host's limits. /proc and /sys are looked for under root."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    with contextlib.suppress(ValueError):  # a list has a count for each level of nesting
        limits.append(int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]))
    with contextlib.suppress(OSError, ValueError):
        limits.extend(_cpu_quotas(root))
    return min(limit for limit in limits if limit > 0)


def _cpu_quotas(root: Path) -> Iterator[int]:
    """The quota in cores of each cgroup that holds this process, rounded up."""
    for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A parent's quota binds too, and a container may see its own group as the top one.
        own = Path(path.lstrip("/"))
        for group in own, *own.parents:
            with contextlib.suppress(OSError, ValueError):  # no such file, or a quota of "max"
                text = " ".join((mount / group / file).read_text("ascii") for file in files)
                quota, period = map(int, text.split())
                if period > 0:
                    yield math.ceil(quota / period)
