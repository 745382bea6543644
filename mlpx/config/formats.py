"""Which file names mean which formats."""

import os
from pathlib import Path

TABLE_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}


def user_path(text: str | Path) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's own raises for an unknown ~user.)


def ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gzip").removesuffix(".gz")).suffix


def holds_arrays(path: Path) -> bool:
    return path.is_dir() or ending(path) in (".npz", ".npy") or "-ubyte" in path.name


def table_format(path: Path) -> str:
    """Delimited text goes by many endings (.csv, .tsv, .txt, .data), so it is the default."""
    return TABLE_FORMATS.get(ending(path), "csv")
