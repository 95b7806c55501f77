"""Running work ahead of its consumer. Threads are enough, since OpenCV and NumPy release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

MAX_WORKERS = 16


def prefetched[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """`map`, in order, never more than `workers` results ahead. (`Executor.map` would hold every result.)"""
    from joblib import cpu_count  # Unlike os.cpu_count, it knows a container's quota.

    workers = workers or min(cpu_count(), MAX_WORKERS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
