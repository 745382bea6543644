"""Keeps arrays in memory or, for data too large for it, in scratch files.

Scratch files have no names, so the system reclaims them when the process ends, even by a kill.
"""

import math
import os
import tempfile
from typing import IO, Any

import numpy as np

from mlpx.errors import RunError
from mlpx.machine import cache_folder, cores, memory_bytes

# Reading and encoding in memory need several times the size of the cells.
CELLS_SHARE_OF_MEMORY = 1 / 6
ALIGNMENT = 64  # On a CPU, JAX uses an array that starts at a multiple of this without copying it.


class Store:
    """Where one dataset's arrays are kept."""

    def __init__(self, memory_gb: float | None = None) -> None:
        self.memory = int(memory_gb * 2**30) if memory_gb else memory_bytes()
        self.on_disk = False

    def expect(self, size: int) -> None:
        """Switch to the disk for good, if cells of this many bytes are too much for memory."""
        self.on_disk = self.on_disk or size > self.memory * CELLS_SHARE_OF_MEMORY

    @property
    def threads(self) -> int:
        """How many columns or blocks to process at once. Each needs memory for its copies."""
        return 1 if self.on_disk else min(cores(), 4)

    def scratch(self, size: int = 0) -> IO[bytes]:
        folder = cache_folder("scratch")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            if size and hasattr(os, "posix_fallocate"):
                # Allocate now: a full disk is then an error, where through a memory map it is a
                # crash.
                os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            raise self.no_room(error) from None
        return file

    def no_room(self, error: OSError) -> RunError:
        return RunError(
            f"the data is too large for memory, and {cache_folder('scratch')} cannot take it: "
            f"{error.strerror}.",
            "Set MLPX_CACHE to a folder with more room.",
        )

    def empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if not self.on_disk or not size:
            spare = np.empty(size + ALIGNMENT, np.uint8)
            return spare[-spare.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)
        with self.scratch(size) as file:
            return np.asarray(np.memmap(file, dtype, "w+", shape=shape))

    def keep(self, array: np.ndarray) -> np.ndarray:
        if not self.on_disk:
            return array
        kept = self.empty(array.shape, array.dtype)
        kept[...] = array
        return kept
