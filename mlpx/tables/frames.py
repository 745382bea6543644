"""Takes data that a Python program holds: pandas and polars frames, and NumPy arrays."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from mlpx.config.paths import user_path
from mlpx.errors import UsageError, quoted

Given = Path | pl.DataFrame | np.ndarray
FRAME_MARK = "mlpx.frame"  # In the metadata of a Parquet file that stands for a frame.


def write_frame(frame: pl.DataFrame, file: Path | IO[bytes]) -> None:
    """Write a frame as Parquet, marked so that every row is read back as data."""
    frame.write_parquet(file, metadata={FRAME_MARK: "true"})


def is_pandas(data: object) -> bool:
    return any(
        kind.__module__.startswith("pandas") and kind.__name__ == "DataFrame"
        for kind in type(data).__mro__
    )


def is_frame(data: object) -> bool:
    return isinstance(data, pl.DataFrame | pl.LazyFrame) or is_pandas(data)


def is_dicts(data: object) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(row, Mapping) for row in data)


def as_given(data: Any) -> Given:
    if isinstance(data, str | Path):
        return user_path(data)
    if isinstance(data, pl.DataFrame | np.ndarray):
        return data
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if is_dicts(data):
        names = dict.fromkeys(name for row in data for name in row)
        return pl.DataFrame([series_from_list(str(n), [row.get(n) for row in data]) for n in names])
    if not is_pandas(data):
        raise UsageError(
            "data must be a pandas or polars frame, a list of dicts, a NumPy array or a path, not "
            f"{type(data).__name__}."
        )
    if not data.columns.is_unique:
        twice = data.columns[data.columns.duplicated()][0]
        raise UsageError(f"the data has more than one column named {quoted(twice)}.")
    return pl.DataFrame([series_from_pandas(str(name), column) for name, column in data.items()])


def frame_of_array(array: np.ndarray) -> pl.DataFrame:
    """Convert an array to a table whose columns are named by position."""
    if array.ndim != 2:
        raise UsageError(
            f"an array for a table must have rows and columns, not shape {array.shape}."
        )
    return pl.DataFrame(
        pl.Series(
            f"column_{n}", cells if cells.dtype.kind in "biuf" else _texts(cells, cells != cells)
        )
        for n, cells in enumerate(array.T, start=1)
    )


def series_from_pandas(name: str, column: Any) -> pl.Series:
    """Convert a pandas column. polars' own conversion needs pyarrow, and refuses mixed types."""
    kind = column.dtype.kind
    if kind == "M":
        naive = column.dt.tz_convert(None) if column.dt.tz else column
        return pl.Series(name, naive.to_numpy("datetime64[us]"))
    if kind == "m":
        return pl.Series(name, column.to_numpy("timedelta64[us]"))
    if kind in "iuf":
        return pl.Series(
            name, column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
        )
    text = pl.Series(name, _texts(column, column.isna()), pl.String)
    if column.dtype.name == "category":
        return text.cast(pl.Categorical)
    return text == "True" if kind == "b" else text


def series_from_list(name: str, cells: list[Any]) -> pl.Series:
    """Convert a list to a column. Values of mixed types become text."""
    cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
    try:
        return pl.Series(name, cells)
    except (TypeError, OverflowError):
        numbers = all(cell is None or type(cell) in (int, float) for cell in cells)
        texts = pl.Series(name, _texts(cells, [False] * len(cells)), pl.String)
        return texts.cast(pl.Float64) if numbers else texts


def _texts(cells: Any, blank: Any) -> list[str | None]:
    return [
        None if gone or cell is None else str(cell) for cell, gone in zip(cells, blank, strict=True)
    ]
