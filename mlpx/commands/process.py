"""The process-wide state that mlpx sets when it is the program: JAX's settings, and signals."""

import functools
import os
import signal
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mlpx.host import Host
from mlpx.machine import cache_folder

if TYPE_CHECKING:
    from mlpx.config.schema import Config
    from mlpx.training.cache import DataCache


class MainProcess(Host):
    """The host when mlpx is the program, which may change process-wide state."""

    def set_up_jax(self) -> None:
        set_up_jax()

    def will_use(self, devices: Collection[str]) -> None:
        """Limit JAX to the CPU if possible. It would otherwise start on a GPU too."""
        if set(devices) == {"cpu"}:
            import jax

            jax.config.update("jax_platforms", "cpu")

    @contextmanager
    def stopping_on_signals(self, stop: threading.Event) -> Iterator[None]:
        """A first Ctrl-C or SIGTERM asks to save and stop. A second stops at once."""

        def request(*_: object) -> None:
            if stop.is_set():
                raise KeyboardInterrupt
            stop.set()

        before = {each: signal.signal(each, request) for each in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def preloaded(config: "Config | None") -> "DataCache":
    """Read a config's data before JAX is imported, so that a bad file is refused sooner.

    The two must not overlap: NumPy's import can fail if two threads start it at once.
    """
    from mlpx.training.cache import DataCache

    cache = DataCache()
    # A user's loader may need JAX, and an earlier run decides how the data is read.
    if config and not (config.dataset.loader or config.model.init_from):
        cache.dataset(config)
    set_up_jax()
    return cache


@functools.cache
def set_up_jax() -> None:
    # JAX would take three quarters of a GPU's memory at once, and other runs would then fail.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    import jax

    from mlpx.engine.compile_cache import CACHE

    # Each epoch is awaited anyway, and asynchronous dispatch adds a tenth to a small one.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    CACHE.open(cache_folder("compiled"))
