"""Reads arrays: NumPy files, and folders of IDX files as MNIST is published."""

import gzip
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mlpx.errors import UsageError, listed
from mlpx.tables.limits import check_exists, check_expansion, is_gzipped, reading

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
PART_NAMES = {
    "train": ("train",),
    "validation": ("validation", "val", "valid", "dev"),
    "test": ("test", "t10k"),
}

Pair = tuple[np.ndarray, np.ndarray | None]


def idx_files(folder: Path) -> dict[str, Path]:
    """Return a folder's IDX files, under the names that an .npz file would give them."""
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
    """Return the features and any targets of each part that `path` holds."""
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
