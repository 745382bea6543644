"""Every format of table, with the endings that name it. A new format is one line here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from mlpx.config.paths import PARQUET_ENDINGS, ending
from mlpx.config.schema import DatasetConfig
from mlpx.tables.arff import open_arff
from mlpx.tables.delimited import open_delimited, write_csv
from mlpx.tables.jsonl import open_jsonl, write_jsonl
from mlpx.tables.parquet import open_parquet, write_parquet
from mlpx.tables.sheet import Expected, Sheet
from mlpx.tables.workbook import XLSX_ENDINGS, open_workbook
from mlpx.tables.xlsx_writer import write_xlsx


@dataclass(frozen=True)
class Format:
    """How the files of one format are read and, if mlpx writes them, written."""

    name: str
    endings: tuple[str, ...]
    read: Callable[[Path, DatasetConfig, Expected], Sheet]
    write: Callable[[Iterable[pl.DataFrame], Any], None] | None = None
    text: bool = False  # A text format may be gzipped.
    runs_formulas: bool = False  # Whether a spreadsheet that opens it takes =1+1 for a formula.


write_tsv = partial(write_csv, separator="\t")
FORMATS = (
    Format("CSV", (".csv",), open_delimited, write_csv, text=True, runs_formulas=True),
    Format("TSV", (".tsv",), open_delimited, write_tsv, text=True, runs_formulas=True),
    Format("JSON Lines", (".jsonl", ".ndjson"), open_jsonl, write_jsonl, text=True),
    Format("Parquet", PARQUET_ENDINGS, open_parquet, write_parquet),
    Format("Excel", XLSX_ENDINGS, open_workbook, write_xlsx),
    Format("other workbooks", (".ods", ".xls", ".xlsb"), open_workbook),
    Format("ARFF", (".arff",), open_arff, text=True),
)


def format_of(path: Path) -> Format | None:
    suffix = PARQUET_ENDINGS[0] if path.is_dir() else ending(path)
    return next((known for known in FORMATS if suffix in known.endings), None)
