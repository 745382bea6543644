"""Does a tracker's work on another thread, so that training never waits for a server."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

POLL_SECONDS = 0.1


class Background:
    """Runs jobs in order. A job marks each call that could hang with `within`."""

    def __init__(self) -> None:
        self._jobs: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()
        self._idle = threading.Event()
        self._idle.set()
        self._deadline = math.inf

    def add(self, job: Callable[[], None]) -> None:
        with self._lock:
            self._jobs.append(job)
            if self._idle.is_set():
                self._idle.clear()
                # A daemon, unlike a pool's thread, lets the process end while a call hangs.
                threading.Thread(target=self._work, daemon=True).start()

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        self._deadline = time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadline = math.inf

    @property
    def hangs(self) -> bool:
        return time.monotonic() > self._deadline

    def wait(self) -> None:
        """Until all the jobs are done, or one hangs."""
        while not self.hangs and not self._idle.wait(POLL_SECONDS):
            pass

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._jobs:
                    self._idle.set()
                    return
                job = self._jobs.popleft()
            job()
