"""Takes data that a Python program holds: pandas and polars frames, and NumPy arrays."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlpx.config.formats import user_path
from mlpx.errors import UsageError, quoted

Given = Path | pl.DataFrame | np.ndarray


def is_pandas(data: object) -> bool:
    return any(
        kind.__module__.startswith("pandas") and kind.__name__ == "DataFrame"
        for kind in type(data).__mro__
    )


def as_given(data: Any) -> Given:
    if isinstance(data, str | Path):
        return user_path(data)
    if isinstance(data, pl.DataFrame | np.ndarray):
        return data
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if not is_pandas(data):
        raise UsageError(
            "data must be a pandas or polars frame, a NumPy array or a path, not "
            f"{type(data).__name__}."
        )
    if not data.columns.is_unique:
        twice = data.columns[data.columns.duplicated()][0]
        raise UsageError(f"the data has more than one column named {quoted(twice)}.")
    return pl.DataFrame([_from_pandas(str(name), column) for name, column in data.items()])


def as_pair(data: tuple[Any, ...]) -> tuple[np.ndarray, np.ndarray]:
    if len(data) != 2 or is_pandas(data[0]) or isinstance(data[0], pl.DataFrame):
        raise UsageError(
            "a tuple must be two arrays, (x, y).",
            "For a table, give one frame with the target in it, and name that in dataset.target.",
        )
    x, y = map(np.asarray, data)
    if x.dtype == object:
        raise UsageError("x must hold numbers. For mixed columns, give one frame.")
    if y.dtype == object:  # As pandas gives text; None and NaN are blanks.
        y = np.array(["" if label is None or label != label else str(label) for label in y])
    return x, y


def as_training_data(data: Any) -> Path | pl.DataFrame | tuple[np.ndarray, np.ndarray]:
    given = as_pair(data) if isinstance(data, tuple) else as_given(data)
    return frame_of_array(given) if isinstance(given, np.ndarray) else given


def frame_of_array(array: np.ndarray) -> pl.DataFrame:
    """A table whose columns go by position."""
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


def _from_pandas(name: str, column: Any) -> pl.Series:
    """polars' own conversion needs pyarrow, and refuses a column of mixed types."""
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


def _texts(cells: Any, blank: Any) -> list[str | None]:
    return [
        None if gone or cell is None else str(cell) for cell, gone in zip(cells, blank, strict=True)
    ]
