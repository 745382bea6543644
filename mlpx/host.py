"""What a run may ask of the process that it is in."""

import threading
from contextlib import AbstractContextManager, nullcontext


class Host:
    """Somebody else's program, which mlpx leaves alone. The command line has a subclass."""

    def stopping_on_signals(self, stop: threading.Event) -> AbstractContextManager[object]:
        return nullcontext()

    def set_up_jax(self) -> None:
        pass


LIBRARY = Host()
