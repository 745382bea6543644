"""The size limits on input. They are above what real files need."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlpx.errors import UsageError, nearest

MAX_COLUMNS = 20_000
MAX_LINE_CHARACTERS = 2**24
# A compressed file may expand to the larger of these two.
MAX_EXPANDED_BYTES = 2**30
MAX_EXPANSION = 200
# A table is held as a full grid, so a few scattered values could need any amount of memory. A grid
# may have the larger of these two: this many cells, or this many for each value.
MAX_SPARSE_CELLS = 2**24
MAX_CELLS_A_VALUE = 200
DEFLATE_EXPANSION = 1032  # The largest ratio that gzip can reach.

# zipfile raises these for a member that is encrypted or packed in an unknown way, and for
# a name that is not UTF-8.
ZIP_ERRORS = (RuntimeError, ValueError)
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


def check_density(path: Path, rows: int, columns: int, values: int) -> None:
    if rows * columns > max(MAX_SPARSE_CELLS, MAX_CELLS_A_VALUE * values):
        raise UsageError(
            f"{path} spreads {values:,} values over {rows:,} rows and {columns:,} columns.",
            f"A table of more than {MAX_SPARSE_CELLS:,} cells needs a value in one cell of "
            f"{MAX_CELLS_A_VALUE}. Each row should have the same columns.",
        )


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def check_expansion(path: Path) -> None:
    packed = path.stat().st_size
    limit, size = max(MAX_EXPANDED_BYTES, MAX_EXPANSION * packed), 0
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".ods", ".npz"):
        with reading(path, *ZIP_ERRORS), zipfile.ZipFile(path) as archive:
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
