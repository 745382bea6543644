"""Takes training data that a Python program holds, and saves it so that the run can be resumed."""

import hashlib
import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlpx.errors import RunError, UsageError, counted, quoted
from mlpx.machine import cache_folder
from mlpx.tables.arrays import Pair
from mlpx.tables.frames import (
    as_given,
    frame_of_array,
    is_dicts,
    is_frame,
    is_pandas,
    series_from_list,
    series_from_pandas,
    write_frame,
)


@contextmanager
def cached_data(data: pl.DataFrame | Pair) -> Iterator[Path]:
    """Save data in the cache, by its content. A new file is removed if the run is refused."""
    content, name = io.BytesIO(), "data.npz" if isinstance(data, tuple) else "data.parquet"
    if isinstance(data, tuple):
        arrays: dict[str, Any] = {n: a for n, a in zip("xy", data, strict=True) if a is not None}
        np.savez(content, **arrays)
    else:
        write_frame(data, content)
    root = cache_folder("data").absolute()
    path = root / hashlib.sha256(content.getbuffer()).hexdigest()[:32] / name
    if new := not path.exists():
        try:
            root.mkdir(0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(content.getbuffer())
            Path(draft.name).replace(path)
        except OSError as error:
            advice = "Set MLPX_CACHE to a folder with room that you can write."
            raise RunError(f"cannot keep the data in {root}: {error.strerror}.", advice) from None
    content.close()
    try:
        yield path
    except UsageError:
        if new:
            path.unlink(missing_ok=True)
        raise


def as_pair(data: tuple[Any, ...]) -> Pair:
    if len(data) != 2:
        raise UsageError(f"a tuple must be features and targets, (x, y), not {len(data)} things.")
    x, y = map(np.asarray, data)
    if x.dtype == object:
        raise UsageError("x must hold numbers. For mixed columns, give a frame.")
    if data[1] is None:
        return x, None
    if y.dtype == object:  # pandas gives text as objects, with None or NaN for missing.
        y = np.array(["" if label is None or label != label else str(label) for label in y])
    return x, y


def is_table_pair(data: object) -> bool:
    return isinstance(data, tuple) and len(data) == 2 and (is_frame(data[0]) or is_dicts(data[0]))


def with_targets(x: Any, y: Any, names: Sequence[str] = ()) -> tuple[pl.DataFrame, list[str]]:
    """Join a frame and its targets. The targets are named by `names`, by y's own names, or "y"."""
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
    """Order the columns by the targets' names. Those with other names fill the gaps in order."""
    others = list(targets)

    def take(name: str) -> pl.Series | None:
        names_of_others = [column.name.strip().casefold() for column in others]
        return (
            others.pop(names_of_others.index(name.casefold()))
            if name.casefold() in names_of_others
            else None
        )

    named = [take(name) for name in names]
    return [others.pop(0) if column is None else column for column in named]


def free_name(name: str, taken: Sequence[str]) -> str:
    others = {each.strip().casefold() for each in taken}
    while name.casefold() in others:
        name += "_"
    return name


def _target_columns(y: Any) -> list[pl.Series]:
    """Convert targets to columns. A column without a name gets an empty one."""
    if isinstance(y, pl.Series):
        return [y]
    if is_frame(y) and isinstance(frame := as_given(y), pl.DataFrame) and frame.width:
        return [column.alias("") if column.name.isdecimal() else column for column in frame]
    if hasattr(y, "iloc") and y.ndim == 1:
        return [series_from_pandas(y.name if isinstance(y.name, str) else "", y)]
    array = np.asarray(y)
    if array.ndim not in (1, 2) or not array.size:
        raise UsageError(f"y must hold a target for each row of x, not shape {array.shape}.")
    return [series_from_list("", column.tolist()) for column in array.reshape(len(array), -1).T]


def as_training_data(data: Any) -> Path | pl.DataFrame | Pair:
    if is_table_pair(data):
        return with_targets(*data)[0]
    if isinstance(data, np.ndarray) and data.ndim > 2:  # Images, for an autoencoder.
        return data, None
    given = as_pair(data) if isinstance(data, tuple) else as_given(data)
    return frame_of_array(given) if isinstance(given, np.ndarray) else given
