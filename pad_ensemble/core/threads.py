"""Running work ahead of its consumer. Threads are enough, since OpenCV and NumPy release the GIL."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

MAX_WORKERS = 16
CGROUP = Path("/sys/fs/cgroup")
# The processor time that is allowed in each period, and that period, in both versions of Linux's control groups.
QUOTA_FILES = ([CGROUP / "cpu.max"], [CGROUP / "cpu/cpu.cfs_quota_us", CGROUP / "cpu/cpu.cfs_period_us"])


@cache
def usable_cores() -> int:
    """Within a container's quota. joblib knows that too, but importing it starts a process and takes 0.07 s."""
    cores = os.process_cpu_count() or 1
    for files in QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def prefetched[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """`map`, in order, never more than `workers` results ahead."""
    if isinstance(items, Sized) and len(items) == 1:  # A thread would cost more than one face does.
        yield from map(work, items)
        return
    workers = workers or min(usable_cores(), MAX_WORKERS)
    with ThreadPoolExecutor(workers) as pool:
        yield from pool.map(work, items, buffersize=workers)
