"""Rebuilds the left-out lines and the split of a run of format 1 or 2, which stored neither.

Such a folder names the first ten lines that it left out for each reason. It holds hashes of its
training rows, and the targets of its held-out rows. Its split came from a seed, so the split is
drawn again under the scheme that the folder names, and checked against all of these.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpx.config.schema import Config, DatasetConfig
from mlpx.console import for_shell
from mlpx.data.dataset import Dataset, Scheme
from mlpx.data.encoder.base import Encoder
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.hashing import is_among, matrix_hashes
from mlpx.data.load import fingerprint_of, load_dataset, origins
from mlpx.data.privacy import key_name, keyed
from mlpx.data.rows import Rows
from mlpx.data.schema import Schema
from mlpx.data.split.duplicates import has_duplicates
from mlpx.data.split.make import make_split
from mlpx.data.split.split import Split
from mlpx.data.split.times import with_finer_columns
from mlpx.errors import UsageError
from mlpx.records import HELD_OUT
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.tables.extent import Extent
from mlpx.tasks import Task

if TYPE_CHECKING:
    from mlpx.tables.sheet import Expected

Arrays = dict[str, np.ndarray]


def keyed_trained_rows(arrays: Arrays) -> Arrays:
    """Add the user's key to format 2's learnt_rows.safetensors, whose hashes had none."""
    probes = np.stack([arrays["probes"][0], keyed(arrays["probes"][1])])
    hashes = {"hashes": np.sort(keyed(arrays["hashes"])), "probes": probes}
    return arrays | hashes | {"key_name": key_name(), "unknown": np.array(0)}


def old_schema(
    folder: RunFolder, settings: DatasetConfig, encoder: TableEncoder, task: Task
) -> Schema:
    """Return the run's schema, with the extent of each of its files."""
    from mlpx.tables.sheet import Expected  # It imports polars, which arrays never need.

    schema, migrated = encoder.schema, folder.record()["data"]["migrated"]

    main, extra = origins(settings)
    folder.check_data(fingerprint_of(main, extra))
    extents, candidates = {}, {}
    for part, given in {"train": main, **extra}.items():
        known = Expected(task.names) if part == "train" else Expected(schema.names, schema.header)
        lines, complete = migrated["lines"].get(part, []), part not in migrated["incomplete"]
        extents[part], candidates[part] = _extent(
            given, settings, known._replace(literal=schema.literal), schema, lines, complete
        )
    if not migrated["incomplete"]:
        return replace(schema, extents=extents)
    dataset = load_dataset(settings, task.target_type, replace(schema, extents=extents))
    for part in migrated["incomplete"]:
        rows: Any = dataset.rows if part == "train" else getattr(dataset, part)
        more = _other_lines(
            folder, part, rows, encoder, task, np.isin(rows.lines, candidates[part])
        )
        extents[part] = replace(extents[part], left_out=sorted([*extents[part].left_out, *more]))
    return replace(schema, extents=extents)


def old_scheme(dataset: Dataset, scheme: Scheme) -> Scheme:
    """Complete a scheme whose description left out a date's time of day, or duplicates."""
    if not scheme.plain and scheme.clock and scheme.clock[0] in dataset.date_columns:
        scheme = replace(scheme, clock=with_finer_columns(dataset, scheme.clock[0]))
    if not scheme.plain and scheme.group:
        scheme = replace(scheme, copies=has_duplicates(dataset.rows))
    return scheme


def old_split(folder: RunFolder, dataset: Dataset, task: Task, config: Config) -> Split:
    trained_rows, predictions = _stored(folder)
    excluded = {
        k.removeprefix("barred/"): v for k, v in trained_rows.items() if k.startswith("barred/")
    }
    split = make_split(dataset, task.strata, config, excluded, excluded.get("folds"))
    if not all(
        _checks(split, dataset, trained_rows, predictions, folder.record()["rows"]["train"])
    ):
        raise UsageError(
            f"{folder.path} is of an earlier format, and its split cannot be rebuilt for sure.",
            "It still predicts. To train on from it: mlpx train "
            + for_shell(f"model.init_from={folder.path}"),
        )
    return split


def _checks(
    split: Split, dataset: Dataset, trained_rows: Arrays, predictions: Arrays, trained: int
) -> Iterator[bool]:
    yield len(split.subset) == trained
    held = {"validation": split.validation, "test": split.test}
    if trained_rows:
        in_file = np.unpackbits(trained_rows["in_file"], count=dataset.rows.count)
        yield int(trained_rows["file_rows"]) == len(in_file)
        yield not any(in_file[held[part]].any() for part in HELD_OUT if not getattr(dataset, part))
    if split.validates:
        held["validation"] = split.held[split.ranked]
    if split.tested:
        held["test"] = split.held_for_test
    yield all(
        np.array_equal(predictions.get(f"{part}/row", rows), rows) for part, rows in held.items()
    )


def _stored(folder: RunFolder) -> tuple[Arrays, Arrays]:
    trained_rows, predictions = (
        files.read_arrays(file) if file.exists() else {}
        for file in (folder.trained_rows, folder.predictions)
    )
    return trained_rows, predictions


def _extent(
    given: Any,
    settings: DatasetConfig,
    expected: "Expected",
    schema: Schema,
    lines: list[int],
    complete: bool,
) -> tuple[Extent, list[int]]:
    """Return a file's extent and, unless `lines` is complete, the lines that may not be data.

    A line with a stray cell, or of the wrong length, is left out too: it would have been refused.
    """
    from mlpx.data.columns.cells import Cells, FileContext
    from mlpx.data.columns.registry import COLUMN_TYPES
    from mlpx.data.columns.scalar import Scalar
    from mlpx.data.guess.rows import open_rows
    from mlpx.tables.readers import open_table

    sheet = open_table(given, replace(settings, units_rows=0), expected)
    if complete:
        return replace(sheet.extent, left_out=sorted(lines)), []
    file, left_out = FileContext(sheet, settings, {}, schema.names), set(lines)
    for cells, lines_of_batch in sheet.batches:
        for column in (each.restored() for each in (*schema.features, *schema.targets)):
            column_type, position = COLUMN_TYPES.get(column.type), sheet.position_of(column.name)
            if isinstance(column_type, Scalar) and position is not None:
                stray = column_type.read(
                    column, Cells(column.name, cells.to_series(position), lines_of_batch, file)
                ).stray
                left_out.update(lines_of_batch[stray].tolist())
    today = open_rows(given, replace(settings, totals="labelled"), expected)
    with suppress(UsageError):
        for _ in today.batches:
            pass
    return replace(sheet.extent, left_out=sorted(left_out | set(sheet.misfits))), today.left_out


def _other_lines(
    folder: RunFolder, part: str, rows: Rows, encoder: Encoder, task: Task, candidates: np.ndarray
) -> list[int]:
    """Find the lines to leave out, so that each row is where the run's hashes and targets say."""
    assert rows.lines is not None
    (trained_rows, predictions), given_parts = _stored(folder), folder.record()["data"]["own_parts"]
    parts = [
        each for each in HELD_OUT if (each == part if each in given_parts else part == "train")
    ]
    truths = {
        position: truth
        for each in (each for each in parts if f"{each}/row" in predictions)
        for position, truth in zip(
            predictions[f"{each}/row"].tolist(), predictions[f"{each}/truth"], strict=True
        )
    }
    labelled = rows.labelled()
    found = task.truth([column[labelled] for column in rows.targets])
    targets = dict(zip(labelled.tolist(), found, strict=True))
    count = max(max(truths, default=-1) + 1, int(np.count_nonzero(~candidates)) * (not truths))
    trained, probes = np.zeros(count, bool), {}
    if part == "train":
        count = int(trained_rows["file_rows"])
        trained, probes = (
            np.unpackbits(trained_rows["in_file"], count=count),
            dict(trained_rows["probes"].T.tolist()),
        )
        hashes = matrix_hashes(*encoder.encode(rows, np.arange(rows.count)))
        was_trained_on = is_among(hashes, trained_rows["hashes"])

    def fits(position: int, row: int) -> bool:
        if position in truths and not np.array_equal(truths[position], targets.get(row, ())):
            return False
        if trained[position]:
            return bool(was_trained_on[row] and probes.get(position, hashes[row]) == hashes[row])
        return position in truths or not candidates[row] or row - position == rows.count - count

    kept: list[int] = []
    for row in range(rows.count):
        if len(kept) < count and fits(len(kept), row):
            kept.append(row)
    if len(kept) < count:
        raise UsageError(f"the rows that {folder.path} was trained on cannot be found in its data.")
    return np.delete(rows.lines, kept).tolist()
