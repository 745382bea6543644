"""Keeps data that came from Python in a private file, so that its run can be resumed."""

import hashlib
import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from mlpx.data.frames import write_frame
from mlpx.errors import RunError, UsageError
from mlpx.machine import cache_folder


@contextmanager
def kept(data: pl.DataFrame | tuple[np.ndarray, np.ndarray]) -> Iterator[Path]:
    """Equal data is kept once. A new file is removed again if the run is refused."""
    content, name = io.BytesIO(), "data.npz" if isinstance(data, tuple) else "data.parquet"
    if isinstance(data, tuple):
        np.savez(content, x=data[0], y=data[1])
    else:
        write_frame(data, content)
    root = cache_folder("data").absolute()
    path = root / hashlib.sha256(content.getbuffer()).hexdigest()[:32] / name
    if new := not path.exists():
        try:
            root.mkdir(0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(content.getbuffer())
            Path(draft.name).replace(path)
        except OSError as error:
            advice = "Set MLPX_CACHE to a folder with room that you can write."
            raise RunError(f"cannot keep the data in {root}: {error.strerror}.", advice) from None
    content.close()
    try:
        yield path
    except UsageError:
        if new:
            path.unlink(missing_ok=True)
        raise
