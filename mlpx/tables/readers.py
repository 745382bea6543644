"""Opens a table of any format."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from mlpx.config.paths import ending
from mlpx.config.schema import DatasetConfig
from mlpx.errors import UsageError
from mlpx.tables.delimited import open_delimited
from mlpx.tables.frames import Given, frame_of_array
from mlpx.tables.limits import check_exists, check_expansion, reading
from mlpx.tables.nested import Flattening, flatten_columns
from mlpx.tables.registry import FORMATS, format_of
from mlpx.tables.sheet import Batch, Expected, Sheet
from mlpx.tables.text import is_binary

NOT_READ = {
    "Stata": ".dta",
    "SPSS": ".sav .zsav .por",
    "SAS": ".sas7bdat .xpt",
    "R": ".rds .rdata .rda",
    "MATLAB": ".mat",
    "pickle": ".pkl .pickle .joblib",
    "HDF5": ".h5 .hdf5 .hdf",
    "Arrow": ".feather .arrow .ipc",
    "ORC": ".orc",
    "Avro": ".avro",
    "database": ".db .sqlite .sqlite3 .duckdb .mdb .accdb .dbf",
    "JSON": ".json",
    "XML": ".xml",
    "document": ".html .htm .pdf .doc .docx .numbers",
    "archive": ".zip .bz2 .xz .zst .7z .rar .tar .tgz",
}
# Programs also give these endings to delimited text, so the content decides.
SHARED_ENDINGS = (".dta", ".sav", ".mat", ".db")


def open_table(given: Given, settings: DatasetConfig, expected: Expected) -> Sheet:
    """Open a table. Its batches hold every row under the header, including notes and totals."""
    if isinstance(given, Path):
        return _reader(given, settings)(given, settings, expected)
    return _open_frame(given, settings, expected)


def _reader(
    path: Path, settings: DatasetConfig
) -> Callable[[Path, DatasetConfig, Expected], Sheet]:
    check_exists(path)
    if not path.is_file() and not path.is_dir():
        raise UsageError(f"a table must be a file, and {path} is a pipe or a device.")
    known, suffix = format_of(path), ending(path)
    if path.is_file():
        with reading(path):
            check_expansion(path)
    if known and not known.text:
        return known.read
    format_name = next(
        (name for name, endings in NOT_READ.items() if suffix in endings.split()), None
    )
    binary = is_binary(path, settings.encoding)
    if binary or (format_name and suffix not in SHARED_ENDINGS):
        formats = "; ".join(f"{each.name} ({', '.join(each.endings)})" for each in FORMATS)
        raise UsageError(
            f"mlpx does not read {format_name} files ({suffix}) such as {path}."
            if format_name
            else f"mlpx does not read the format of {path}, which is not text.",
            f"Save the table as one of: {formats}.",
        )
    # Delimited text goes by many endings, such as .txt and .data.
    return known.read if known else open_delimited


def _open_frame(
    given: pl.DataFrame | np.ndarray, settings: DatasetConfig, expected: Expected
) -> Sheet:
    path = Path("the data")
    frame = given if isinstance(given, pl.DataFrame) else frame_of_array(given)
    names, plain = flatten_columns(frame.lazy(), Flattening(path, settings, expected))
    batch = Batch(plain.collect(), np.arange(1, len(frame) + 1))
    return Sheet(path, names, iter([batch]), header=frame is given, typed=True, frame=True)
