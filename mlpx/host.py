"""The process-wide actions that a run may need, such as handling signals."""

import threading
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext


class Host:
    """The host when mlpx is used as a library: it changes nothing. The CLI has a subclass."""

    def stopping_on_signals(self, stop: threading.Event) -> AbstractContextManager[object]:
        return nullcontext()

    def set_up_jax(self) -> None:
        pass

    def will_use(self, devices: Collection[str]) -> None:
        """Announce every `trainer.device` that the coming runs ask for."""


LIBRARY = Host()
