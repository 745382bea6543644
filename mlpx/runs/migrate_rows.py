"""Rebuilds the left-out lines and the split of a run of format 1 or 2, which stored neither.

Such a folder names the first ten lines of each kind that it left out, and holds hashes of the rows
that it trained on, and the targets of those that it held out. Its split was drawn by a seed, so it
is drawn again under the scheme that the folder names, and checked against all that it holds.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpx.config.schema import Config, DatasetConfig
from mlpx.console import for_shell
from mlpx.data.dataset import Scheme, Source
from mlpx.data.encoder.base import Encoder
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.hashing import is_among, matrix_hashes
from mlpx.data.load import fingerprint_of, load_source, origins
from mlpx.data.privacy import key_name, keyed
from mlpx.data.rows import Rows
from mlpx.data.schema import Layout
from mlpx.data.split.duplicates import has_copies
from mlpx.data.split.make import make_split
from mlpx.data.split.split import Split
from mlpx.data.split.times import with_finer_columns
from mlpx.errors import UsageError
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import HELD_OUT
from mlpx.tables.extent import Extent
from mlpx.tasks import Task

if TYPE_CHECKING:
    from mlpx.tables.sheet import Expected

Arrays = dict[str, np.ndarray]


def keyed_learnt(arrays: Arrays) -> Arrays:
    """learnt_rows.safetensors of format 2, whose hashes had no key."""
    probes = np.stack([arrays["probes"][0], keyed(arrays["probes"][1])])
    hashes = {"hashes": np.sort(keyed(arrays["hashes"])), "probes": probes}
    return arrays | hashes | {"key_name": key_name(), "unknown": np.array(0)}


def old_layout(
    folder: RunFolder, dataset: DatasetConfig, encoder: TableEncoder, task: Task
) -> Layout:
    """The run's layout, with the extent of each of its files."""
    from mlpx.tables.sheet import Expected  # It imports polars, which arrays never need.

    layout, said = encoder.layout, folder.record()["data"]["migrated"]

    main, extra = origins(dataset)
    folder.check_data(fingerprint_of(main, extra))
    extents, suspects = {}, {}
    for part, given in {"train": main, **extra}.items():
        known = Expected(task.names) if part == "train" else Expected(layout.names, layout.header)
        lines, complete = said["lines"].get(part, []), part not in said["incomplete"]
        extents[part], suspects[part] = _extent(
            given, dataset, known._replace(literal=layout.literal), layout, lines, complete
        )
    if not said["incomplete"]:
        return replace(layout, extents=extents)
    source = load_source(dataset, task.target_kind, replace(layout, extents=extents))
    for part in said["incomplete"]:
        rows: Any = source.rows if part == "train" else getattr(source, part)
        more = _other_lines(folder, part, rows, encoder, task, np.isin(rows.lines, suspects[part]))
        extents[part] = replace(extents[part], left_out=sorted([*extents[part].left_out, *more]))
    return replace(layout, extents=extents)


def old_scheme(source: Source, scheme: Scheme) -> Scheme:
    """The folder's sentence left out a date's time of day, and duplicates beside a group."""
    if not scheme.plain and scheme.clock and scheme.clock[0] in source.date_columns:
        scheme = replace(scheme, clock=with_finer_columns(source, scheme.clock[0]))
    if not scheme.plain and scheme.group:
        scheme = replace(scheme, copies=has_copies(source.rows))
    return scheme


def old_partition(folder: RunFolder, source: Source, task: Task, config: Config) -> Split:
    learnt, answers = _stored(folder)
    barred = {k.removeprefix("barred/"): v for k, v in learnt.items() if k.startswith("barred/")}
    split = make_split(source, task.strata, config, barred, barred.get("folds"))
    if not all(_checks(split, source, learnt, answers, folder.record()["rows"]["train"])):
        raise UsageError(
            f"{folder.path} is of an earlier format, and its split cannot be rebuilt for sure.",
            "It still predicts. To train on from it: mlpx train "
            + for_shell(f"model.init_from={folder.path}"),
        )
    return split


def _checks(
    split: Split, source: Source, learnt: Arrays, answers: Arrays, trained: int
) -> Iterator[bool]:
    yield len(split.subset) == trained
    held = {"validation": split.validation, "test": split.test}
    if learnt:
        in_file = np.unpackbits(learnt["in_file"], count=source.rows.count)
        yield int(learnt["file_rows"]) == len(in_file)
        yield not any(in_file[held[part]].any() for part in HELD_OUT if not getattr(source, part))
    if split.validates:
        held["validation"] = split.held[split.ranked]
    if split.tested:
        held["test"] = split.held_for_test
    yield all(np.array_equal(answers.get(f"{part}/row", rows), rows) for part, rows in held.items())


def _stored(folder: RunFolder) -> tuple[Arrays, Arrays]:
    learnt, answers = (
        files.read_arrays(file) if file.exists() else {}
        for file in (folder.learnt, folder.predictions)
    )
    return learnt, answers


def _extent(
    given: Any,
    dataset: DatasetConfig,
    expected: "Expected",
    layout: Layout,
    lines: list[int],
    complete: bool,
) -> tuple[Extent, list[int]]:
    """A file's extent and, unless the `lines` are complete, those that look like no data.

    A line with a stray cell, or of the wrong length, is left out too: it would have been refused.
    """
    from mlpx.data.columns.cells import Cells, FileContext
    from mlpx.data.columns.registry import KINDS
    from mlpx.data.columns.scalar import Scalar
    from mlpx.data.guess.rows import open_rows
    from mlpx.tables.readers import open_table

    sheet = open_table(given, replace(dataset, units_rows=0), expected)
    if complete:
        return replace(sheet.extent, left_out=sorted(lines)), []
    file, left_out = FileContext(sheet, dataset, {}, layout.names), set(lines)
    for cells, own in sheet.batches:
        for column in (each.restored() for each in (*layout.features, *layout.targets)):
            kind, place = KINDS.get(column.kind), sheet.place_of(column.name)
            if isinstance(kind, Scalar) and place is not None:
                stray = kind.read(
                    column, Cells(column.name, cells.to_series(place), own, file)
                ).stray
                left_out.update(own[stray].tolist())
    today = open_rows(given, replace(dataset, totals="labelled"), expected)
    with suppress(UsageError):
        for _ in today.batches:
            pass
    return replace(sheet.extent, left_out=sorted(left_out | set(sheet.misfits))), today.left_out


def _other_lines(
    folder: RunFolder, part: str, rows: Rows, encoder: Encoder, task: Task, suspect: np.ndarray
) -> list[int]:
    """The lines to leave out, so that each row stands where the run's hashes and targets put it."""
    assert rows.lines is not None
    (learnt, answers), own = _stored(folder), folder.record()["data"]["own_parts"]
    parts = [each for each in HELD_OUT if (each == part if each in own else part == "train")]
    truths = {
        place: truth
        for each in (each for each in parts if f"{each}/row" in answers)
        for place, truth in zip(
            answers[f"{each}/row"].tolist(), answers[f"{each}/truth"], strict=True
        )
    }
    labelled = rows.labelled()
    found = task.truth([column[labelled] for column in rows.targets])
    targets = dict(zip(labelled.tolist(), found, strict=True))
    count = max(max(truths, default=-1) + 1, int(np.count_nonzero(~suspect)) * (not truths))
    trained, probes = np.zeros(count, bool), {}
    if part == "train":
        count = int(learnt["file_rows"])
        trained, probes = (
            np.unpackbits(learnt["in_file"], count=count),
            dict(learnt["probes"].T.tolist()),
        )
        hashes = matrix_hashes(*encoder.encode(rows, np.arange(rows.count)))
        was_trained_on = is_among(hashes, learnt["hashes"])

    def fits(place: int, row: int) -> bool:
        if place in truths and not np.array_equal(truths[place], targets.get(row, ())):
            return False
        if trained[place]:
            return bool(was_trained_on[row] and probes.get(place, hashes[row]) == hashes[row])
        return place in truths or not suspect[row] or row - place == rows.count - count

    kept: list[int] = []
    for row in range(rows.count):
        if len(kept) < count and fits(len(kept), row):
            kept.append(row)
    if len(kept) < count:
        raise UsageError(f"the rows that {folder.path} was trained on cannot be found in its data.")
    return np.delete(rows.lines, kept).tolist()
