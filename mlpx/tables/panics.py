"""Hides the Rust backtrace of a panic in polars, so that the user sees only our error."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

STDERR = 2
_one_at_a_time = threading.Lock()


@contextmanager
def quiet_panics() -> Iterator[None]:
    """Hold back stderr until the block ends, since Rust writes to it directly.

    Unless the block panicked, everything that was written is then passed on.
    """
    if sys.__stderr__ is None:
        yield
        return
    with _one_at_a_time, tempfile.TemporaryFile() as held, os.fdopen(os.dup(STDERR), "wb") as real:
        os.dup2(held.fileno(), STDERR)
        panicked = False
        try:
            yield
        except pl.exceptions.PanicException:
            panicked = True
            raise pl.exceptions.ComputeError("it is damaged.") from None
        finally:
            os.dup2(real.fileno(), STDERR)
            held.seek(0)
            real.write(b"" if panicked else held.read())
