"""Turns arrays of features and targets into rows."""

import numpy as np

from mlpx.data.rows import LARGEST_NUMBER, MAX_CLASSES, Coded, Rows, Values, number_key
from mlpx.errors import UsageError


def array_rows(name: object, x: np.ndarray, y: np.ndarray | None, numbers_only: bool) -> Rows:
    if x.dtype.kind not in "biuf" or not x.size or not x.ndim:
        raise UsageError(f"{name}: x must hold rows of numbers, not {x.dtype} of shape {x.shape}.")
    bound = LARGEST_NUMBER
    if x.dtype.kind == "f" and not -bound < float(x.min()) <= float(x.max()) < bound:
        position = np.argwhere(~(np.abs(x, dtype=np.float64) < bound))[0]
        raise UsageError(
            f"{name}: x{position.tolist()} is {x[tuple(position)]}, and arrays must be finite.",
            "Fill such values in, or give the data as a table, where they count as missing.",
        )
    if y is not None and (
        y.ndim not in (1, 2) or len(y) != len(x) or not y.size or y.dtype.kind not in "biufUS"
    ):
        raise UsageError(
            f"{name}: y must hold a target for each of the {len(x):,} rows of x, "
            f"not {y.dtype} of shape {y.shape}."
        )
    features = x[:, None] if x.ndim == 1 else x
    return Rows(len(x), features, [] if y is None else _targets(name, y, numbers_only))


def _targets(name: object, y: np.ndarray, numbers_only: bool) -> list[Values]:
    columns = y.reshape(len(y), -1)
    text = y.dtype.kind in "US"
    if text and columns.shape[1] > 1:
        raise UsageError(f"{name}: y must hold one label a row, not {columns.shape[1]}.")
    too_long = y.dtype.kind in "iu" and not numbers_only and abs(columns).max() > 2**53
    if columns.shape[1] == 1 and (text or too_long or y.dtype.kind == "b"):
        cells = np.char.decode(columns, errors="replace") if y.dtype.kind == "S" else columns
        labels = np.char.strip(cells[:, 0].astype(str))
        names, codes = np.unique(labels, return_inverse=True)
        return [Coded(np.where(labels == "", -1, codes), names.tolist())]
    if not numbers_only and columns.shape[1] > 1 and np.isin(columns, (0, 1)).all():
        if len(wrong := np.flatnonzero(columns.sum(1) > 1)):
            raise UsageError(
                f"{name}: y looks one-hot, but y[{wrong[0]}] has several ones.",
                "A row can have one class. For several labels a row: task=multilabel",
            )
        keys = [str(column) for column in range(columns.shape[1])]
        return [Coded(np.where(columns.any(1), columns.argmax(1), -1), keys)]
    numbers = columns.astype(np.float64)
    return list(np.where(np.abs(numbers) < LARGEST_NUMBER, numbers, np.nan).T)


def array_spellings(y: np.ndarray) -> dict[str, str]:
    """Record the labels' spellings, so that a label that came as 1.0 is predicted as 1.0."""
    if y.dtype.kind != "f" or y.size != len(y) or len(labels := np.unique(y)) > MAX_CLASSES:
        return {}
    return {number_key(label): str(label) for label in labels}
