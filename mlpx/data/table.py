"""Holds a whole table's cells, in memory or in a scratch file, and gives them out by column."""

import io
import math
import re
from typing import IO

import numpy as np
import polars as pl

from mlpx.data.formats.sheet import Sheet
from mlpx.data.store import Store
from mlpx.errors import UsageError
from mlpx.warnings import MlpxWarning, ReadingWarning

TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|average|mean)\s*(:|\(.*\))?")
TOTAL_ROWS = 3
CELL_BYTES = 16  # What polars needs for a cell of text, beside the text.


class Table:
    def __init__(self, sheet: Sheet, store: Store) -> None:
        self.sheet, self._store = sheet, store
        self.warnings: list[MlpxWarning] = []
        self._frames: list[pl.DataFrame] = []
        self._file: IO[bytes] | None = None
        self._spans: list[list[tuple[int, int]]] = [[] for _ in sheet.names]
        lines: list[np.ndarray] = []
        size = 0
        for batch in sheet.batches:
            if batch.cells.is_empty():
                continue
            if not lines:
                self.head = batch.cells.head(1000).rechunk()
            lines.append(batch.lines.astype(np.uint32))
            last = batch.cells.tail(TOTAL_ROWS)
            self._frames.append(batch.cells)
            size += int(batch.cells.estimated_size()) + CELL_BYTES * math.prod(batch.cells.shape)
            store.expect(size)
            if store.on_disk:
                self._spill()
        if not lines:
            raise UsageError(f"{sheet.path} has no rows.")
        self.lines = store.keep(np.concatenate(lines))
        self._drop_totals(last)

    def column(self, place: int) -> pl.Series:
        parts = [self._read(*span) for span in self._spans[place]]
        parts += [frame.to_series(place).alias("") for frame in self._frames]
        return pl.concat(parts).head(len(self.lines))

    def _drop_totals(self, last: pl.DataFrame) -> None:
        """A spreadsheet's last rows are often sums of the others."""
        for row in reversed(last.select(pl.col(pl.String)).rows(named=True)):
            name, cell = next(((n, c) for n, c in row.items() if c and c.strip()), ("", ""))
            if not TOTAL.fullmatch(cell.strip()):
                return
            if (self.column(last.columns.index(name)) == cell).sum() > 1:  # Then it is a category.
                return
            where = self.sheet.where(self.lines[-1])
            self.warnings.append(
                ReadingWarning(f"{where} looks like a row of totals, and is left out.")
            )
            self.lines = self.lines[:-1]

    def _spill(self) -> None:
        self._file = file = self._file or self._store.scratch()
        for frame in self._frames:
            for spans, cells in zip(self._spans, frame, strict=True):
                packed = io.BytesIO()
                cells.alias("cells").to_frame().write_ipc(
                    packed, compat_level=pl.CompatLevel.oldest()
                )
                try:
                    spans.append((file.tell(), file.write(packed.getbuffer())))
                except OSError as error:
                    raise self._store.no_room(error) from None
        self._frames.clear()

    def _read(self, start: int, size: int) -> pl.Series:
        assert self._file
        self._file.seek(start)
        return pl.read_ipc(self._file.read(size)).to_series().alias("")
