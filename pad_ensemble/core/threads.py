"""Running work ahead of its consumer. Threads are enough, since OpenCV and NumPy release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

MAX_WORKERS = 16


@cache
def usable_cores(physical: bool = False) -> int:
    from joblib import cpu_count  # Unlike os.cpu_count, it knows a container's quota.

    return cpu_count(only_physical_cores=physical)


def prefetched[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """`map`, in order, never more than `workers` results ahead. (`Executor.map` would hold every result.)"""
    if isinstance(items, Sized) and len(items) == 1:  # A thread would cost more than one face does.
        yield from map(work, items)
        return
    workers = workers or min(usable_cores(), MAX_WORKERS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
