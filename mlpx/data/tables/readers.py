"""Opens a table of any format."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from mlpx.config.formats import ending, table_format
from mlpx.config.schema import DatasetConfig
from mlpx.data.limits import check_columns, check_exists, check_expansion, reading
from mlpx.data.tables.delimited import open_delimited
from mlpx.data.tables.header import HEAD_ROWS, locate
from mlpx.data.tables.sheet import Batch, Expected, Sheet, without_empty_rows
from mlpx.data.tables.text import blocks, open_text
from mlpx.errors import UsageError, counted, listed, nearest, quoted

BATCH_CELLS = 2**22
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
UNSUPPORTED = (".xls", ".xlsb", ".ods", ".json", ".zip", ".bz2", ".xz", ".feather", ".pkl", ".h5")


def open_parquet(path: Path, dataset: DatasetConfig, expected: Expected) -> Sheet:
    with reading(path, *POLARS_ERRORS):
        frame = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        names, count = frame.collect_schema().names(), frame.select(pl.len()).collect().item()

    def batches() -> Iterator[Batch]:
        step = max(BATCH_CELLS // max(len(names), 1), 1)
        for start in range(0, count, step):
            with reading(path, *POLARS_ERRORS):
                cells = frame.slice(start, step).collect()
            yield Batch(cells, np.arange(start + 1, start + len(cells) + 1))

    return Sheet(path, names, batches())


def open_jsonl(path: Path, dataset: DatasetConfig, expected: Expected) -> Sheet:
    """A first pass collects the keys, for any line may bring a new one."""

    def parsed(schema: dict[str, type[pl.String]] | None) -> Iterator[Batch]:
        done = 0
        with open_text(path, dataset.encoding) as file:
            for block in blocks(path, file):
                lines = block.removeprefix("\ufeff").split("\n")[:-1]
                numbered = {n: line for n, line in enumerate(lines, done + 1) if line.strip()}
                done += len(lines)
                if numbered:
                    yield Batch(_json_cells(path, numbered, schema), np.array(list(numbered)))

    schema = {name: pl.String for batch in parsed(None) for name in batch.cells.columns}
    return Sheet(path, list(schema), parsed(schema), line_word="line")


def _json_cells(
    path: Path, lines: dict[int, str], schema: dict[str, type[pl.String]] | None
) -> pl.DataFrame:
    try:
        cells = pl.read_ndjson(
            "\n".join(lines.values()).encode(), schema=schema, infer_schema_length=None
        )
        if len(cells) == len(lines):
            return cells
    except POLARS_ERRORS:
        pass
    # Python's reader can name the line, and takes the NaN that Python's writer leaves.
    records = []
    for number, line in lines.items():
        try:
            record = json.loads(line, parse_float=str, parse_int=str, parse_constant=str).items()
        except (ValueError, AttributeError, RecursionError):
            raise UsageError(
                f"{path}, line {number} is not a JSON object: {quoted(line)}"
            ) from None
        records.append({k: v if isinstance(v, str | None) else json.dumps(v) for k, v in record})
    return pl.DataFrame(records, schema or {key: pl.String for record in records for key in record})


def open_xlsx(path: Path, dataset: DatasetConfig, expected: Expected) -> Sheet:
    import fastexcel

    with reading(path, fastexcel.FastExcelError):
        book = fastexcel.read_excel(path)
        # The sheet that training named need not be in a later file that has only one.
        sole = expected.header is not None and len(book.sheet_names) == 1
        name = _sheet_name(path, book.sheet_names, None if sole else dataset.sheet)
        text, numbers = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()
            for kind in ("string", "float")
        )
    check_columns(path, text.width)
    # As text, a number is cut to nine decimals. Text that looks like a number is kept as it is.
    exact = [
        floats.cast(pl.String)
        .zip_with((floats != cells.cast(pl.Float64, strict=False)).fill_null(False), cells)
        .alias(cells.name)
        for cells, floats in zip(text, numbers, strict=True)
    ]
    skipped = dataset.skip_rows or 0
    whole = Batch(pl.DataFrame(exact)[skipped:], np.arange(skipped + 1, len(text) + 1))
    cells, lines = without_empty_rows(whole)
    if cells.is_empty():
        raise UsageError(
            f"the sheet {quoted(name)} of {path} is empty.",
            f"Set dataset.sheet to one of: {listed(book.sheet_names)}",
        )
    head = cells.head(HEAD_ROWS).fill_null("").rows()
    start, header = locate(head, expected, dataset)
    notes = [f"sheet {quoted(name)} of {len(book.sheet_names)}; see dataset.sheet"] * (
        len(book.sheet_names) > 1
    )
    notes += [f"skipped {counted(int(lines[start]) - 1, 'row')} above the table"] * bool(start)
    batch = Batch(cells[start + header :], lines[start + header :])
    return Sheet(
        path,
        list(head[start]) if header else [""] * cells.width,
        iter([batch]),
        header,
        notes=notes,
    )


def _sheet_name(path: Path, names: list[str], asked: str | None) -> str:
    if asked in names:
        return asked
    if asked is None or (asked.isdecimal() and 1 <= int(asked) <= len(names)):
        return names[int(asked or 1) - 1]
    raise UsageError(
        f"{path} has no sheet {quoted(asked)}.{nearest(asked, names)}",
        f"Set dataset.sheet to one of: {listed(names)}",
    )


READERS: dict[str, Callable[[Path, DatasetConfig, Expected], Sheet]] = {
    "csv": open_delimited,
    "parquet": open_parquet,
    "jsonl": open_jsonl,
    "xlsx": open_xlsx,
}


def open_table(path: Path, dataset: DatasetConfig, expected: Expected) -> Sheet:
    check_exists(path)
    if ending(path) in UNSUPPORTED:
        raise UsageError(
            f"mlpx does not read {ending(path)} files such as {path}.",
            "Save the table as CSV, TSV, Parquet, xlsx or JSON Lines (.jsonl).",
        )
    if not path.is_file():
        raise UsageError(f"a table must be a file, and {path} is a folder or a pipe.")
    with reading(path):
        check_expansion(path)
    return READERS[table_format(path)](path, dataset, expected)
