"""Flattens typed columns of records and of lists into plain columns: m.a, m.b, v.1, v.2."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.errors import UsageError, quoted
from mlpx.tables.limits import check_columns
from mlpx.tables.sheet import Expected


class Flattening:
    """Decides which nested columns of one table are flattened, and under which names."""

    def __init__(self, path: Path, settings: DatasetConfig, expected: Expected) -> None:
        self._path, self.literal = path, expected.literal
        self._whole = {*expected.names, *settings.ignore, *settings.categorical}
        self._trained = set() if expected.header is None else set(expected.names)

    def allows(self, name: str) -> bool:
        """Return whether to flatten a column. One that a setting or a run names stays whole."""
        return not self.literal and name not in self._whole

    def item_names(self, name: str, length: int) -> list[str]:
        check_columns(self._path, length)
        if f"{name}.1" in self._trained and f"{name}.{length}" not in self._trained:
            raise UsageError(
                f"the lists in {quoted(name)} of {self._path} hold {length:,} numbers, "
                "which is more than in training."
            )
        return [f"{name}.{number}" for number in range(1, length + 1)]


def flatten_columns(frame: pl.LazyFrame, flattening: Flattening) -> tuple[list[str], pl.LazyFrame]:
    """Return the names of the flat columns, and a frame that has them in that order.

    The frame's own columns are numbered, as polars would take a name such as ^a$ for a pattern.
    """

    def columns(name: str, cells: pl.Expr, dtype: object) -> Iterator[tuple[str, pl.Expr]]:
        if isinstance(dtype, pl.Struct) and dtype.fields and flattening.allows(name):
            for position, field in enumerate(dtype.fields):
                yield from columns(f"{name}.{field.name}", cells.struct[position], field.dtype)
            return
        numbers = isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric()
        if numbers and flattening.allows(name):
            lists = cells.arr.to_list() if isinstance(dtype, pl.Array) else cells
            found = frame.select(lists.list.len().unique()).collect(engine="streaming")
            if len(lengths := set(found.to_series()) - {None, 0}) == 1:
                for position, item in enumerate(flattening.item_names(name, lengths.pop())):
                    yield item, lists.list.get(position, null_on_oob=True)
                return
        yield name, cells

    schema = frame.collect_schema()
    if not any(dtype.is_nested() for dtype in schema.dtypes()):
        return schema.names(), frame.rename(
            {name: str(position) for position, name in enumerate(schema)}
        )
    plain = [
        column
        for position, (name, dtype) in enumerate(schema.items())
        for column in columns(name, pl.nth(position), dtype)
    ]
    numbered = (cells.alias(str(position)) for position, (_, cells) in enumerate(plain))
    return [name for name, _ in plain], frame.select(numbered)
