"""Sizes past which input is refused. They are above what people really bring."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlpx.errors import UsageError, nearest

MAX_COLUMNS = 20_000
MAX_CLASSES = 5_000
MAX_LINE_CHARACTERS = 2**24
# A compressed file may expand to the larger of these two.
MAX_EXPANDED_BYTES = 2**30
MAX_EXPANSION = 200
DEFLATE_EXPANSION = 1032  # The most that gzip can do.

COMPLAINTS = (OSError, EOFError, zlib.error, zipfile.BadZipFile)


def check_exists(path: Path) -> None:
    if not path.exists():
        names = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        raise UsageError(f"there is no file {path}.{nearest(path.name, names)}")


def check_columns(path: Path, count: int) -> None:
    if count > MAX_COLUMNS:
        raise UsageError(
            f"a table can have {MAX_COLUMNS:,} columns, and {path} has {count:,}.",
            "Wider data can come as arrays x and y in an .npz file.",
        )


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def check_expansion(path: Path) -> None:
    packed = path.stat().st_size
    limit, size = max(MAX_EXPANDED_BYTES, MAX_EXPANSION * packed), 0
    if path.suffix.lower() in (".xlsx", ".xlsm", ".npz"):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    elif is_gzipped(path) and packed * DEFLATE_EXPANSION > limit:
        with gzip.open(path) as file:
            size = file.seek(limit + 1)
    if size > limit:
        raise UsageError(
            f"{path} expands to more than {limit / 2**30:.3g} GiB. The limit is 1 GiB, or "
            f"{MAX_EXPANSION} times the file's size if that is more.",
            "Unpack it first, or save it as Parquet.",
        )


@contextmanager
def reading(path: Path, *damage: type[BaseException]) -> Iterator[None]:
    """Turn a library's complaint about a file into an error that names the file."""
    complaints: tuple[type[BaseException], ...] = (*COMPLAINTS, *damage)
    try:
        yield
    except complaints as error:
        reason = getattr(error, "strerror", None) or (str(error) or "it is damaged").splitlines()[0]
        raise UsageError(f"cannot read {path}: {reason}") from None
