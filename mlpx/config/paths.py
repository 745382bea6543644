"""What a dataset's path holds, judged by its name and by its folder's listing."""

import os
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

PARQUET_ENDINGS = (".parquet", ".pq")

BUILT_IN = Path(str(import_module("mlpx.conf").__file__)).parent  # The built-in config files.


def user_path(text: str | Path) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's own raises for an unknown ~user.)


def is_inside(relative: str) -> bool:
    """Return whether a relative path stays below the folder that it starts from."""
    path = Path(relative)
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gzip").removesuffix(".gz")).suffix


def holds_arrays(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob("*idx?-ubyte*")) or not any(_parquet_files(path))
    return ending(path) in (".npz", ".npy") or "-ubyte" in path.name


def table_format(path: Path) -> str:
    """Return the file's suffix without its dot, or "parquet" for any Parquet table."""
    return "parquet" if path.is_dir() or ending(path) in PARQUET_ENDINGS else ending(path)[1:]


def parquet_parts(folder: Path) -> list[Path]:
    """Return the files of a partitioned table, sorted so that month=2 comes before month=10."""

    def order(file: Path) -> tuple[str, Path]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.as_posix()), file

    return sorted(_parquet_files(folder), key=order)


def _parquet_files(folder: Path) -> Iterator[Path]:
    """Yield the Parquet files in a folder, and in its subfolders that are named KEY=VALUE."""
    for file in folder.glob("[!._]*"):  # Writers keep metadata in files that start with . or _.
        if file.is_dir() and "=" in file.name:
            yield from _parquet_files(file)
        elif file.suffix.lower() in PARQUET_ENDINGS and file.is_file():
            yield file
