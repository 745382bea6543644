"""Takes data that a Python program holds: pandas and polars frames, and NumPy arrays."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from mlpx.config.formats import user_path
from mlpx.errors import UsageError, counted, quoted

Given = Path | pl.DataFrame | np.ndarray
FRAME_MARK = "mlpx.frame"  # In the metadata of a Parquet file that stands for a frame.


def write_frame(frame: pl.DataFrame, file: Path | IO[bytes]) -> None:
    """As Parquet that is read as the frame itself would be: with every row taken as it is."""
    frame.write_parquet(file, metadata={FRAME_MARK: "true"})


def is_pandas(data: object) -> bool:
    return any(
        kind.__module__.startswith("pandas") and kind.__name__ == "DataFrame"
        for kind in type(data).__mro__
    )


def is_frame(data: object) -> bool:
    return isinstance(data, pl.DataFrame | pl.LazyFrame) or is_pandas(data)


def _is_dicts(data: object) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(row, Mapping) for row in data)


def as_given(data: Any) -> Given:
    if isinstance(data, str | Path):
        return user_path(data)
    if isinstance(data, pl.DataFrame | np.ndarray):
        return data
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if _is_dicts(data):
        names = dict.fromkeys(name for row in data for name in row)
        return pl.DataFrame([_series(str(n), [row.get(n) for row in data]) for n in names])
    if not is_pandas(data):
        raise UsageError(
            "data must be a pandas or polars frame, a list of dicts, a NumPy array or a path, not "
            f"{type(data).__name__}."
        )
    if not data.columns.is_unique:
        twice = data.columns[data.columns.duplicated()][0]
        raise UsageError(f"the data has more than one column named {quoted(twice)}.")
    return pl.DataFrame([_from_pandas(str(name), column) for name, column in data.items()])


def as_pair(data: tuple[Any, ...]) -> tuple[np.ndarray, np.ndarray]:
    if len(data) != 2:
        raise UsageError(f"a tuple must be features and targets, (x, y), not {len(data)} things.")
    x, y = map(np.asarray, data)
    if x.dtype == object:
        raise UsageError("x must hold numbers. For mixed columns, give a frame.")
    if y.dtype == object:  # As pandas gives text; None and NaN are blanks.
        y = np.array(["" if label is None or label != label else str(label) for label in y])
    return x, y


def is_table_pair(data: object) -> bool:
    return isinstance(data, tuple) and len(data) == 2 and (is_frame(data[0]) or _is_dicts(data[0]))


def with_targets(x: Any, y: Any, names: Sequence[str] = ()) -> tuple[pl.DataFrame, list[str]]:
    """One table of a frame and its targets, and their names: `names`, or y's own, or else y."""
    features, targets = as_given(x), _target_columns(y)
    assert isinstance(features, pl.DataFrame)
    if len(targets[0]) != len(features):
        raise UsageError(f"x has {counted(len(features), 'row')}, and y has {len(targets[0]):,}.")
    shuffled = is_pandas(x) and hasattr(y, "iloc") and not x.index.equals(y.index)
    if shuffled and set(x.index) == set(y.index):
        raise UsageError(
            "x and y have the same index in different orders.",
            "To pair them by index, give y.loc[x.index]; by position, y.to_numpy().",
        )
    if names and len(names) != len(targets):
        raise UsageError(f"y must have {counted(len(names), 'column')}, not {len(targets)}.")
    targets = _in_order(targets, names) if names else targets
    unnamed = ["y"] if len(targets) == 1 else [f"y{n}" for n in range(len(targets))]
    names = names or [
        column.name or free_name(name, features.columns)
        for column, name in zip(targets, unnamed, strict=True)
    ]
    if twice := [name for name in names if name in features.columns]:
        raise UsageError(f"the target {quoted(twice[0])} is a column of x too.", "Drop it from x.")
    named = (column.alias(name) for column, name in zip(targets, names, strict=True))
    return features.with_columns(named), list(names)


def _in_order(targets: list[pl.Series], names: Sequence[str]) -> list[pl.Series]:
    """A column that has a target's name is that target. The others fill the rest, in order."""
    others = list(targets)

    def take(name: str) -> pl.Series | None:
        own = [column.name.strip().casefold() for column in others]
        return others.pop(own.index(name.casefold())) if name.casefold() in own else None

    named = [take(name) for name in names]
    return [others.pop(0) if column is None else column for column in named]


def free_name(name: str, taken: Sequence[str]) -> str:
    others = {each.strip().casefold() for each in taken}
    while name.casefold() in others:
        name += "_"
    return name


def _target_columns(y: Any) -> list[pl.Series]:
    """Those that have no name get an empty one."""
    if isinstance(y, pl.Series):
        return [y]
    if is_frame(y) and isinstance(frame := as_given(y), pl.DataFrame) and frame.width:
        return [column.alias("") if column.name.isdecimal() else column for column in frame]
    if hasattr(y, "iloc") and y.ndim == 1:
        return [_from_pandas(y.name if isinstance(y.name, str) else "", y)]
    array = np.asarray(y)
    if array.ndim not in (1, 2) or not array.size:
        raise UsageError(f"y must hold a target for each row of x, not shape {array.shape}.")
    return [_series("", column.tolist()) for column in array.reshape(len(array), -1).T]


def as_training_data(data: Any) -> Path | pl.DataFrame | tuple[np.ndarray, np.ndarray]:
    if is_table_pair(data):
        return with_targets(*data)[0]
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


def _series(name: str, cells: list[Any]) -> pl.Series:
    """Python values of several types become text."""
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
