"""Sharing the cores with other programs.

torch's threads spin while they wait for each other. That is quickest on an idle machine, but beside another program
they spin away the time that the thread they wait for needs. OpenMP spins only briefly once it has more threads than
there are cores, so a second, idle team of threads switches spinning off. Unlike fewer threads, that changes no result.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import torch

# Its second number is the nanoseconds for which this thread has been waiting for a core. Only Linux has it.
SCHEDULING = Path("/proc/thread-self/schedstat")
SECONDS_BETWEEN_LOOKS = 0.5
# The shares of its time spent waiting at which spinning stops, and at which it starts again.
CROWDED, CLEAR = 0.15, 0.03


class CoreSharing:
    def __init__(self) -> None:
        self._idle_team: ThreadPoolExecutor | None = None
        self._looked_at = self._waited = 0.0

    def adapt(self) -> None:
        """Cheap enough to call before each step. It goes by the main thread's waiting alone."""
        elapsed, is_main = time.monotonic() - self._looked_at, threading.current_thread() is threading.main_thread()
        if elapsed < SECONDS_BETWEEN_LOOKS or torch.get_num_threads() == 1 or not is_main:
            return
        with suppress(OSError):
            waited = int(SCHEDULING.read_text().split()[1]) / 1e9
            share, self._looked_at, self._waited = (waited - self._waited) / elapsed, self._looked_at + elapsed, waited
            if share > CROWDED and not self._idle_team:
                self._idle_team = ThreadPoolExecutor(1)
                self._idle_team.submit(lambda: torch.ones(1 << 22).sum())
            elif share < CLEAR and self._idle_team:
                self._idle_team.shutdown()
                self._idle_team = None


cores = CoreSharing()
