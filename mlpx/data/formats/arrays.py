"""Reads arrays: NumPy files, and folders of IDX files as MNIST is published."""

import gzip
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mlpx.data.limits import MAX_CLASSES, check_exists, check_expansion, is_gzipped, reading
from mlpx.data.rows import LARGEST_NUMBER, Coded, Rows, Values, number_key
from mlpx.errors import UsageError, listed

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
PART_NAMES = {
    "train": ("train",),
    "validation": ("validation", "val", "valid", "dev"),
    "test": ("test", "t10k"),
}

Pair = tuple[np.ndarray, np.ndarray | None]


def idx_files(folder: Path) -> dict[str, Path]:
    """A folder's IDX files, under the names that an .npz file would give them."""
    found: dict[str, Path] = {}
    for file in sorted(folder.iterdir()):
        name = file.name.lower()
        for word, axis in (("images", "x"), ("labels", "y")):
            if word in name and "idx" in name and file.is_file():
                parts = [p for p, names in PART_NAMES.items() if any(n in name for n in names)]
                other = found.setdefault(f"{axis}_{parts[0]}" if parts else axis, file)
                if other.name.removesuffix(".gz") != file.name.removesuffix(".gz"):
                    raise UsageError(f"{folder} holds two data sets: {other.name}, {file.name}.")
    return found


def read_idx(path: Path) -> np.ndarray:
    with reading(path):
        content = gzip.decompress(path.read_bytes()) if is_gzipped(path) else path.read_bytes()
    if len(content) < 8 or content[:2] != b"\0\0" or content[2] not in IDX_TYPES:
        raise UsageError(f"{path} is not an IDX file.")
    start, dtype = 4 + 4 * content[3], np.dtype(IDX_TYPES[content[2]])
    shape = [int.from_bytes(content[at : at + 4]) for at in range(4, start, 4)]
    if len(content) != (size := start + math.prod(shape) * dtype.itemsize):
        raise UsageError(f"{path} should hold {size:,} bytes, but holds {len(content):,}.")
    return np.frombuffer(content, dtype, offset=start).reshape(shape)


def read_arrays(path: Path, *, trusted: bool = False) -> dict[str, Pair]:
    """The features and targets, if any, of each part that `path` holds."""
    check_exists(path)
    files = idx_files(path) if path.is_dir() else {"x": path}
    for file in () if trusted else files.values():
        with reading(file):
            check_expansion(file)
    if path.suffix.lower() in (".npz", ".npy"):
        with reading(path, ValueError), path.open("rb") as stream:
            content = np.load(stream)
            loaded = {"x": content} if isinstance(content, np.ndarray) else content
            arrays = {name.lower(): _member(path, loaded, name) for name in loaded}
    else:
        arrays = {name: read_idx(file) for name, file in files.items()}
    named = {f"_{name}": part for part, names in PART_NAMES.items() for name in names}
    suffixes = {"": "train", **named}
    parts = {
        part: (arrays[f"x{s}"], arrays.get(f"y{s}"))
        for s, part in suffixes.items()
        if f"x{s}" in arrays
    }
    known = {f"{axis}{suffix}" for suffix in suffixes for axis in "xy"}
    # Ignoring an array such as test_x would silently replace the user's test rows by drawn ones.
    misnamed = [name for name in arrays.keys() - known if {"x", "y"} & set(name.split("_"))]
    if not parts and path.is_dir():
        raise UsageError(
            f"{path} holds no IDX files, such as train-images-idx3-ubyte.gz.",
            "A table must be one file, or a folder of Parquet files.",
        )
    if not parts or misnamed:
        raise UsageError(
            f"{path} must hold x and y, or x_train, y_train, x_test and y_test.",
            f"It holds: {listed(arrays)}",
        )
    return parts


def _member(path: Path, archive: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    try:
        return archive[name]
    except ValueError:
        raise UsageError(
            f"cannot read {name} in {path}: it is damaged, or holds Python objects.",
            "Save numbers with .astype(float), and labels with .astype(str).",
        ) from None


def array_rows(name: object, x: np.ndarray, y: np.ndarray | None, numbers_only: bool) -> Rows:
    if x.dtype.kind not in "biuf" or not x.size or not x.ndim:
        raise UsageError(f"{name}: x must hold rows of numbers, not {x.dtype} of shape {x.shape}.")
    bound = LARGEST_NUMBER
    if x.dtype.kind == "f" and not -bound < float(x.min()) <= float(x.max()) < bound:
        place = np.argwhere(~(np.abs(x, dtype=np.float64) < bound))[0]
        raise UsageError(
            f"{name}: x{place.tolist()} is {x[tuple(place)]}, and arrays must be finite.",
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
    """Labels that came as 1.0 are given back as 1.0."""
    if y.dtype.kind != "f" or y.size != len(y) or len(labels := np.unique(y)) > MAX_CLASSES:
        return {}
    return {number_key(label): str(label) for label in labels}
