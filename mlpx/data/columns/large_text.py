"""Reads the text of a table that is on disk a part at a time, as it may be most of the table."""

from dataclasses import replace

import polars as pl

from mlpx.data.columns.cells import Cells, FileContext
from mlpx.data.columns.text import SENTENCE, Text, is_free, mean_words, readable
from mlpx.data.read.table import Table
from mlpx.data.schema import Column
from mlpx.data.text.values import Texts, texts_on_disk


def large_text(
    table: Table, place: int, name: str, file: FileContext, kind: str | None
) -> tuple[Column, Texts] | None:
    """None for a column to read whole. With no `kind`, its first rows must show sentences."""
    head = Cells(name, table.head.to_series(place), table.lines, file)
    if not table.store.on_disk or head.raw.dtype != pl.String or kind not in (None, Text.name):
        return None
    if not kind and mean_words(head) < SENTENCE:
        return None
    parts = (readable(replace(head, raw=raw)) for raw in table.parts(place))
    values = texts_on_disk(parts, table.store)
    if not kind and not is_free(SENTENCE, values):
        return None
    return Text().column(name, values, asked=bool(kind)), values
