"""Reads a text column of an on-disk table in parts, since it may not fit in memory."""

from dataclasses import replace

import polars as pl

from mlpx.data.columns.cells import Cells, FileContext
from mlpx.data.columns.text import SENTENCE, Text, is_free, mean_words, readable
from mlpx.data.read.table import Table
from mlpx.data.schema import Column
from mlpx.data.text.values import Texts, texts_on_disk


def large_text(
    table: Table, position: int, name: str, file: FileContext, type_name: str | None
) -> tuple[Column, Texts] | None:
    """Read a large text column in parts, or return None if the column should be read whole."""
    head = Cells(name, table.head.to_series(position), table.lines, file)
    if not table.store.on_disk or head.raw.dtype != pl.String or type_name not in (None, Text.name):
        return None
    if not type_name and mean_words(head) < SENTENCE:
        return None
    parts = (readable(replace(head, raw=raw)) for raw in table.parts(position))
    values = texts_on_disk(parts, table.store)
    if not type_name and not is_free(SENTENCE, values):
        return None
    return Text().column(name, values, asked=bool(type_name)), values
