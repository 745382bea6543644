"""Holds a whole table's cells, in memory or in a scratch file, and returns them by column."""

import math
import threading
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

from mlpx.data.store import Store
from mlpx.errors import RunError, UsageError
from mlpx.tables.sheet import Sheet
from mlpx.warnings import MlpxWarning

CELL_BYTES = 16  # polars' overhead for a cell of text.
# Text takes several times the memory of parsed values, so spill it to disk beyond this size.
HELD_BYTES = 2**27


class Table:
    """All the rows of a sheet, read once and then returned a column at a time."""

    def __init__(self, sheet: Sheet, store: Store) -> None:
        self.sheet, self.store = sheet, store
        self._frames: list[pl.DataFrame] = []
        self._file: IO[bytes] | None = None
        self._spans: list[list[tuple[int, int]]] = [[] for _ in sheet.names]
        lines: list[np.ndarray] = []
        self._reading = threading.Lock()
        size, spilt, optional = 0, 0, not sheet.typed
        for batch in sheet.batches:
            if batch.cells.is_empty():
                continue
            if not lines:
                self.head = batch.cells.head(1000).rechunk()
            lines.append(batch.lines.astype(np.uint32))
            self._frames.append(batch.cells)
            size += int(batch.cells.estimated_size()) + CELL_BYTES * math.prod(batch.cells.shape)
            store.expect(size)
            if store.on_disk:
                self._spill()
            elif optional and size - spilt > HELD_BYTES:
                try:
                    self._spill()
                    spilt = size
                except RunError:  # This table fits in memory, so it needs no disk.
                    optional = False
        if not lines:
            raise UsageError(f"{sheet.path} has no rows.")
        self.lines = store.keep(np.concatenate(lines))
        self.warnings: list[MlpxWarning] = list(sheet.warnings)

    def column(self, position: int) -> pl.Series:
        return pl.concat(list(self.parts(position)))

    def parts(self, position: int) -> Iterator[pl.Series]:
        """Yield a column's cells in parts."""
        yield from (self._read(*span) for span in self._spans[position])
        yield from (frame.to_series(position).alias("") for frame in self._frames)

    def _spill(self) -> None:
        """Move the cells from memory to the scratch file. If that fails, they stay in memory."""
        self._file = file = self._file or self.store.scratch()
        spans = []
        for position in range(len(self._spans)):
            cells = pl.concat([frame.to_series(position).alias("cells") for frame in self._frames])
            packed = cells.to_frame().write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
            try:
                spans.append((file.tell(), file.write(packed.getbuffer())))
                file.flush()
            except OSError as error:
                raise self.store.no_room(error) from None
        for column, span in zip(self._spans, spans, strict=True):
            column.append(span)
        self._frames.clear()

    def _read(self, start: int, size: int) -> pl.Series:
        assert self._file
        with self._reading:
            self._file.seek(start)
            packed = self._file.read(size)
        return pl.read_ipc_stream(packed).to_series().alias("")
