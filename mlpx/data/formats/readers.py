"""Opens a table of any format."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from mlpx.config.formats import ending, table_format
from mlpx.config.schema import DatasetConfig
from mlpx.data.formats.delimited import open_delimited
from mlpx.data.formats.sheet import Batch, Expected, Sheet
from mlpx.data.formats.text import blocks, open_text
from mlpx.data.formats.xlsx import open_xlsx
from mlpx.data.frames import Given, frame_of_array
from mlpx.data.limits import check_exists, check_expansion, reading
from mlpx.errors import UsageError, quoted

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
    if not schema:
        raise UsageError(f"{path} is empty.")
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


READERS: dict[str, Callable[[Path, DatasetConfig, Expected], Sheet]] = {
    "csv": open_delimited,
    "parquet": open_parquet,
    "jsonl": open_jsonl,
    "xlsx": open_xlsx,
}


def open_table(given: Given, dataset: DatasetConfig, expected: Expected) -> Sheet:
    if not isinstance(given, Path):
        frame = given if isinstance(given, pl.DataFrame) else frame_of_array(given)
        batch = Batch(frame, np.arange(1, len(frame) + 1))
        return Sheet(Path("the data"), frame.columns, iter([batch]), header=frame is given)
    check_exists(path := given)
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
