"""What a run may ask of the process that it is in."""

import threading
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext


class Host:
    """Somebody else's program, which mlpx leaves alone. The command line has a subclass."""

    def stopping_on_signals(self, stop: threading.Event) -> AbstractContextManager[object]:
        return nullcontext()

    def set_up_jax(self) -> None:
        pass

    def will_use(self, devices: Collection[str]) -> None:
        """`devices` has every `trainer.device` of the work that is to come."""


LIBRARY = Host()
