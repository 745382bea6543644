"""Reads and writes Parquet. A table may be one file, or a folder of parts."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np
import polars as pl

from mlpx.config.paths import parquet_parts
from mlpx.config.schema import DatasetConfig
from mlpx.errors import UsageError, counted
from mlpx.tables.frames import FRAME_MARK
from mlpx.tables.limits import reading
from mlpx.tables.nested import Flattening, flatten_columns
from mlpx.tables.panics import quiet_panics
from mlpx.tables.sheet import POLARS_ERRORS, Batch, Expected, Sheet, batch_rows

BLANK_PARTITION = "__HIVE_DEFAULT_PARTITION__"
FILE_COLUMN = "__file__"


def open_parquet(path: Path, settings: DatasetConfig, expected: Expected) -> Sheet:
    parts = parquet_parts(path.absolute()) if path.is_dir() else []
    with reading(path, *POLARS_ERRORS), quiet_panics():
        scanned = _scan_folder(path, parts) if path.is_dir() else _scan([path.absolute()])
        count = scanned.select(pl.len()).collect().item()
        names, frame = flatten_columns(scanned, Flattening(path, settings, expected))
        from_python = path.is_file() and FRAME_MARK in pl.read_parquet_metadata(path.absolute())

    def batches() -> Iterator[Batch]:
        step = batch_rows(len(names))
        for start in range(0, count, step):
            with reading(path, *POLARS_ERRORS), quiet_panics():
                cells = frame.slice(start, step).collect()
            if len(cells) != min(step, count - start):
                raise UsageError(f"cannot read {path}: it is damaged, and lacks rows.")
            yield Batch(cells, np.arange(start + 1, start + len(cells) + 1))

    notes = [f"read {counted(len(parts), 'Parquet file')} as one table"] if parts else []
    return Sheet(path, names, batches(), notes=notes, typed=True, frame=from_python)


def _scan(files: list[Path], file_column: str | None = None) -> pl.LazyFrame:
    return pl.scan_parquet(
        files, glob=False, hive_partitioning=False, include_file_paths=file_column
    )


def _scan_folder(folder: Path, parts: list[Path]) -> pl.LazyFrame:
    """Scan a folder, with a column for each KEY=VALUE below it, but none above it."""
    if not parts:
        raise UsageError(f"a table must be a file or a folder of Parquet files, unlike {folder}.")
    if (folder / "_delta_log").exists():
        raise UsageError(
            f"{folder} is a Delta table, whose files may hold rows that were deleted.",
            "Save its current rows as Parquet.",
        )
    splits = {re.split(r"[-_.]", part.name.lower())[0] for part in parts}
    if "train" in splits and splits & {"test", "val", "valid", "validation"}:
        raise UsageError(
            f"{folder} holds training rows and held-out rows, which are not one table.",
            "Name the files in dataset.path, dataset.validation_path and dataset.test_path",
        )
    keys = [
        dict(name.split("=", 1) for name in part.relative_to(folder.absolute()).parts[:-1])
        for part in parts
    ]
    frame = _scan(parts, FILE_COLUMN)
    stored, files = frame.collect_schema(), [str(part).replace("\\", "/") for part in parts]
    file = pl.col(FILE_COLUMN).str.replace_all("\\", "/", literal=True)
    added = {
        unquote(key): file.replace_strict(files, _partition_values([k.get(key) for k in keys]))
        for key in dict.fromkeys(key for part_keys in keys for key in part_keys)
        if unquote(key) not in stored
    }
    return frame.with_columns(**added).drop(FILE_COLUMN)


def _partition_values(texts: list[str | None]) -> pl.Series:
    values = [None if text is None or text == BLANK_PARTITION else unquote(text) for text in texts]
    integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) for value in values if value)
    return pl.Series(values, dtype=pl.String).cast(
        pl.Int64 if integers else pl.String, strict=False
    )


def write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    # polars cannot append to a Parquet file, but it can stream several into one.
    with tempfile.TemporaryDirectory(dir=Path(file.name).parent, prefix=".parts") as folder:
        parts = []
        for number, frame in enumerate(frames):
            parts.append(Path(folder, f"{number}.parquet").absolute())
            frame.write_parquet(parts[-1])
        _scan(parts).sink_parquet(file)
