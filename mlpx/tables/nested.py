"""Spreads typed columns of records and of lists over plain columns: m.a, m.b, v.1, v.2."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.errors import UsageError, quoted
from mlpx.tables.limits import check_columns
from mlpx.tables.sheet import Expected


class Spreading:
    """Which nested columns of one table are spread, and under which names."""

    def __init__(self, path: Path, dataset: DatasetConfig, expected: Expected) -> None:
        self._path, self.literal = path, expected.literal
        self._whole = {*expected.names, *dataset.ignore, *dataset.categorical}
        self._trained = set() if expected.header is None else set(expected.names)

    def allows(self, name: str) -> bool:
        """A column that a setting or a trained run knows by its own name stays whole."""
        return not self.literal and name not in self._whole

    def item_names(self, name: str, length: int) -> list[str]:
        check_columns(self._path, length)
        if f"{name}.1" in self._trained and f"{name}.{length}" not in self._trained:
            raise UsageError(
                f"the lists in {quoted(name)} of {self._path} hold {length:,} numbers, "
                "which is more than in training."
            )
        return [f"{name}.{number}" for number in range(1, length + 1)]


def spread(frame: pl.LazyFrame, spreading: Spreading) -> tuple[list[str], pl.LazyFrame]:
    """The names of the plain columns, and a frame that has them in that order.

    The frame's own columns are numbered, as polars would take a name such as ^a$ for a pattern.
    """

    def columns(name: str, cells: pl.Expr, kind: object) -> Iterator[tuple[str, pl.Expr]]:
        if isinstance(kind, pl.Struct) and kind.fields and spreading.allows(name):
            for place, field in enumerate(kind.fields):
                yield from columns(f"{name}.{field.name}", cells.struct[place], field.dtype)
            return
        numbers = isinstance(kind, pl.List | pl.Array) and kind.inner.is_numeric()
        if numbers and spreading.allows(name):
            lists = cells.arr.to_list() if isinstance(kind, pl.Array) else cells
            found = frame.select(lists.list.len().unique()).collect(engine="streaming")
            if len(lengths := set(found.to_series()) - {None, 0}) == 1:
                for place, item in enumerate(spreading.item_names(name, lengths.pop())):
                    yield item, lists.list.get(place, null_on_oob=True)
                return
        yield name, cells

    schema = frame.collect_schema()
    if not any(kind.is_nested() for kind in schema.dtypes()):
        return schema.names(), frame.rename({name: str(place) for place, name in enumerate(schema)})
    plain = [
        column
        for place, (name, kind) in enumerate(schema.items())
        for column in columns(name, pl.nth(place), kind)
    ]
    numbered = (cells.alias(str(place)) for place, (_, cells) in enumerate(plain))
    return [name for name, _ in plain], frame.select(numbered)
