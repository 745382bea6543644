"""Builds datasets from arrays in memory, without a file."""

import numpy as np

from mlpx.data.dataset import Dataset
from mlpx.data.rows import Coded, Rows
from mlpx.data.schema import Column, Schema
from mlpx.data.store import Store


def values(cells):
    """Text becomes categories, with "" for a blank, and dates become seconds."""
    cells = np.asarray(cells)
    if cells.dtype.kind == "M":
        return np.where(np.isnat(cells), np.nan, cells.astype("M8[s]").astype(float))
    if cells.dtype.kind != "U":
        return cells.astype(float)
    keys, codes = np.unique(np.append(cells, ""), return_inverse=True)
    return Coded(codes[:-1].astype(np.int32) - 1, keys[1:].tolist())


def in_memory_dataset(columns, ignored=(), rows=slice(None)):
    """The column `y` is the target. `rows` picks or reorders the rows."""
    columns = {name: np.asarray(cells)[rows] for name, cells in columns.items()}
    kinds = {"M": "date", "U": "categorical"}
    described = {
        name: Column(name, "ignored" if name in ignored else kinds.get(cells.dtype.kind, "numeric"))
        for name, cells in columns.items()
    }
    target, read = described.pop("y"), {name: values(cells) for name, cells in columns.items()}
    count = len(columns["y"])
    features = {name: read[name] for name in described if name not in ignored}
    return Dataset(
        "t.csv",
        Rows(count, features, [read["y"]], lines=np.arange(count) + 2),
        Store(1),
        schema=Schema(list(columns), True, ",", list(described.values()), [target]),
        ignored={name: read[name] for name in ignored},
        line_word="line",
    )


def names(codes):
    return np.char.add("k", np.asarray(codes).astype(str))


def dates(days):
    return np.datetime64("2020-01-01") + np.asarray(days)


def labels(flags):
    return np.where(flags, "yes", "no")
