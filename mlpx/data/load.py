"""Loads the rows that a dataset's settings name."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mlpx.config import needs
from mlpx.config.paths import holds_arrays, user_path
from mlpx.config.schema import Config, DatasetConfig
from mlpx.config.settings import SETTINGS, to_flat, values_of
from mlpx.config.stages import Stage
from mlpx.data.arrays import array_rows, array_spellings
from mlpx.data.builtin import builtin_path, random_arrays
from mlpx.data.dataset import Source
from mlpx.data.rows import TargetKind
from mlpx.data.schema import Layout
from mlpx.data.store import Store
from mlpx.data.yes_no import is_multi_hot, with_yes_no_targets
from mlpx.errors import UsageError
from mlpx.plugins import call_part, find_part
from mlpx.tables.arrays import Pair, idx_files, read_arrays
from mlpx.tables.limits import check_exists, reading

if TYPE_CHECKING:
    import polars as pl

    Origin = Path | pl.DataFrame | dict[str, Pair]  # The last is arrays, by part.


def source_key(dataset: DatasetConfig) -> str:
    """Equal for settings that load the same rows, however they then split and scale them."""
    seed = dataset.split_seed if dataset.name == "random" else None
    return f"{values_of(Config(dataset), Stage.LOADING)} {seed}"


def load_source(
    dataset: DatasetConfig,
    kind: TargetKind,
    layout: Layout | None = None,
    check: Callable[[str], None] | None = None,
) -> Source:
    """With a run's `layout`, its own table is read as it was for training.

    `check` is given the data's fingerprint first, and refuses data that has changed.
    """
    name, (origin, extra) = dataset.loader or dataset.path or dataset.name, origins(dataset)
    with ThreadPoolExecutor(1) as pool:
        fingerprint = pool.submit(fingerprint_of, origin, extra)
        if check:
            check(fingerprint.result())
        elif isinstance(origin, dict) or (isinstance(origin, Path) and holds_arrays(origin)):
            _refuse_column_names(name, dataset)
        if isinstance(origin, dict):
            source = _array_source(name, origin, extra, dataset, kind)
        elif isinstance(origin, Path) and holds_arrays(origin):
            parts = read_arrays(origin, trusted=name == dataset.name)
            source = _array_source(name, parts, extra, dataset, kind)
        else:
            from mlpx.data.read.training_table import table_source

            source = table_source(origin, extra, dataset, kind, layout)
    absolute = str(origin.absolute()) if isinstance(origin, Path) else None
    return replace(source, name=name, path=absolute, fingerprint=fingerprint.result())


def origins(dataset: DatasetConfig) -> "tuple[Origin, dict[str, Path]]":
    """The main data, and by part any files of held-out rows."""
    given = {"validation": dataset.validation_path, "test": dataset.test_path}
    extra = {part: user_path(path) for part, path in given.items() if path}
    for path in extra.values():
        check_exists(path)
    return _origin(dataset), extra


def _origin(dataset: DatasetConfig) -> "Origin":
    if dataset.loader:
        from mlpx.data.in_memory import as_training_data

        loader = find_part("dataset.loader", dataset.loader, {})
        loaded = call_part("dataset.loader", dataset.loader, loader)
        try:
            data = as_training_data(loaded)
        except UsageError as error:
            raise UsageError(f"dataset.loader={dataset.loader}: {error}") from None
        if not isinstance(data, Path):
            return {"train": data} if isinstance(data, tuple) else data
        path = data
    elif dataset.path:
        path = user_path(dataset.path)
    elif dataset.name == "random":
        return random_arrays(dataset)
    else:
        path = builtin_path(dataset.name)
    check_exists(path)
    return path


def held_out_pair(path: Path, part: str = "test") -> Pair:
    """The arrays of a file that is given for scoring: its test part if it has one."""
    parts = read_arrays(path)
    return parts.get(part) or next(iter(parts.values()))


def _refuse_column_names(name: str, dataset: DatasetConfig) -> None:
    for key, value in to_flat(Config(dataset)).items():
        names_columns = SETTINGS[key].takes_text and needs.TABLE in SETTINGS[key].marks["needs"]
        if value and (names_columns or (key == "dataset.target" and value != "y")):
            raise UsageError(f"{key} is for tables, and {name} holds arrays.")


def _array_source(
    name: str,
    parts: dict[str, Pair],
    extra: dict[str, Path],
    dataset: DatasetConfig,
    kind: TargetKind,
) -> Source:

    parts = parts | {part: held_out_pair(path, part) for part, path in extra.items()}
    x, y = parts.get("train", (None, None))
    if x is None or y is None or any(pair[1] is None for pair in parts.values()):
        raise UsageError(f"{name} must hold training rows, and a y for each x.")
    if dataset.folds and "validation" in parts:
        raise UsageError(f"dataset.folds makes its own validation rows, and {name} has some.")
    unasked = kind == "auto" and is_multi_hot(y)
    flags = unasked or (kind == "flags" and y.size > len(y))
    rows = {
        part: array_rows(name, *pair, flags or kind == "numbers") for part, pair in parts.items()
    }
    if flags:
        rows = {part: with_yes_no_targets(each, y.dtype == bool) for part, each in rows.items()}
    store = Store(dataset.memory_gb)
    store.expect(x.nbytes)
    held = rows.get("validation"), rows.get("test")
    return Source(name, rows["train"], store, *held, spellings=array_spellings(y))


def fingerprint_of(main: "Origin", extra: dict[str, Path]) -> str:
    """SHA-256 over the digests of the files, or of the data where it came from no file."""
    digest = hashlib.sha256()
    for origin in (main, *extra.values()):
        if isinstance(origin, Path):
            files = [origin]
            if origin.is_dir() and holds_arrays(origin):
                files = list(idx_files(origin).values())
            elif origin.is_dir():
                from mlpx.config.paths import parquet_parts

                files = parquet_parts(origin)  # The names of their folders are data too.
                digest.update(
                    repr([file.parent.relative_to(origin).parts for file in files]).encode()
                )
            for file in filter(Path.is_file, files):
                with reading(file), file.open("rb") as content:
                    digest.update(hashlib.file_digest(content, "sha256").digest())
        elif isinstance(origin, dict):
            arrays = (array for pair in origin.values() for array in pair if array is not None)
            digest.update(hashlib.sha256(b"".join(a.tobytes() for a in arrays)).digest())
        else:
            for rows in origin.iter_slices():
                digest.update(repr(rows.to_dict(as_series=False)).encode())
    return digest.hexdigest()
