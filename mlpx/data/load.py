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
from mlpx.data.builtin import GENERATORS, builtin_path, generated_arrays
from mlpx.data.dataset import Dataset
from mlpx.data.rows import TargetType
from mlpx.data.schema import Schema
from mlpx.data.store import Store
from mlpx.data.yes_no import is_multi_hot, with_yes_no_targets
from mlpx.errors import UsageError
from mlpx.plugins import call_part, find_part
from mlpx.tables.arrays import Pair, idx_files, read_arrays
from mlpx.tables.limits import check_exists, reading

if TYPE_CHECKING:
    import polars as pl

    Origin = Path | pl.DataFrame | dict[str, Pair]  # The dict holds arrays, by part.


def dataset_key(settings: DatasetConfig) -> str:
    """Return a key that is equal for settings that load the same rows."""
    seed = settings.split_seed if settings.name == "random" else None
    return f"{values_of(Config(settings), Stage.LOADING)} {seed}"


def load_dataset(
    settings: DatasetConfig,
    target_type: TargetType,
    schema: Schema | None = None,
    check: Callable[[str], None] | None = None,
) -> Dataset:
    """Load a dataset. With a run's `schema`, its table is read as it was for training.

    `check` is first called with the data's fingerprint, and may refuse data that has changed.
    """
    name, (origin, extra) = settings.loader or settings.path or settings.name, origins(settings)
    with ThreadPoolExecutor(1) as pool:
        fingerprint = pool.submit(fingerprint_of, origin, extra)
        if check:
            check(fingerprint.result())
        elif isinstance(origin, dict) or (isinstance(origin, Path) and holds_arrays(origin)):
            _refuse_column_names(name, settings)
        if isinstance(origin, dict):
            dataset = _array_dataset(name, origin, extra, settings, target_type)
        elif isinstance(origin, Path) and holds_arrays(origin):
            parts = read_arrays(origin, trusted=name == settings.name)
            dataset = _array_dataset(name, parts, extra, settings, target_type)
        else:
            from mlpx.data.read.training_table import table_dataset

            dataset = table_dataset(origin, extra, settings, target_type, schema)
    absolute = str(origin.absolute()) if isinstance(origin, Path) else None
    return replace(dataset, name=name, path=absolute, fingerprint=fingerprint.result())


def origins(settings: DatasetConfig) -> "tuple[Origin, dict[str, Path]]":
    """Return the main data's origin, and the files of any held-out parts."""
    given = {"validation": settings.validation_path, "test": settings.test_path}
    extra = {part: user_path(path) for part, path in given.items() if path}
    for path in extra.values():
        check_exists(path)
    return _origin(settings), extra


def _origin(settings: DatasetConfig) -> "Origin":
    if settings.loader:
        from mlpx.data.in_memory import as_training_data

        loader = find_part("dataset.loader", settings.loader, {})
        loaded = call_part("dataset.loader", settings.loader, loader)
        try:
            data = as_training_data(loaded)
        except UsageError as error:
            raise UsageError(f"dataset.loader={settings.loader}: {error}") from None
        if not isinstance(data, Path):
            return {"train": data} if isinstance(data, tuple) else data
        path = data
    elif settings.path:
        path = user_path(settings.path)
    elif settings.name in GENERATORS:
        return generated_arrays(settings)
    else:
        path = builtin_path(settings.name)
    check_exists(path)
    return path


def held_out_pair(path: Path, part: str = "test") -> Pair:
    """Return the arrays of a file that is given for scoring: its test part, if it has one."""
    parts = read_arrays(path)
    return parts.get(part) or next(iter(parts.values()))


def _refuse_column_names(name: str, settings: DatasetConfig) -> None:
    for key, value in to_flat(Config(settings)).items():
        names_columns = SETTINGS[key].takes_text and needs.TABLE in SETTINGS[key].marks["needs"]
        if value and (names_columns or (key == "dataset.target" and value != "y")):
            raise UsageError(f"{key} is for tables, and {name} holds arrays.")


def _array_dataset(
    name: str,
    parts: dict[str, Pair],
    extra: dict[str, Path],
    settings: DatasetConfig,
    target_type: TargetType,
) -> Dataset:

    parts = parts | {part: held_out_pair(path, part) for part, path in extra.items()}
    if unlabelled := target_type == "none":
        parts = {part: (pair[0], None) for part, pair in parts.items()}
    x, y = parts.get("train", (None, None))
    if x is None or not (unlabelled or all(pair[1] is not None for pair in parts.values())):
        raise UsageError(f"{name} must hold training rows, and a y for each x.")
    if settings.folds and "validation" in parts:
        raise UsageError(f"dataset.folds makes its own validation rows, and {name} has some.")
    flags = y is not None and (
        is_multi_hot(y) if target_type == "auto" else target_type == "flags" and y.size > len(y)
    )
    rows = {
        part: array_rows(name, *pair, flags or target_type == "numbers")
        for part, pair in parts.items()
    }
    if y is not None and flags:
        rows = {part: with_yes_no_targets(each, y.dtype == bool) for part, each in rows.items()}
    store = Store(settings.memory_gb)
    store.expect(x.nbytes)
    held = rows.get("validation"), rows.get("test")
    return Dataset(
        name, rows["train"], store, *held, spellings={} if y is None else array_spellings(y)
    )


def fingerprint_of(main: "Origin", extra: dict[str, Path]) -> str:
    """Return a SHA-256 over the files' digests, or over the data if it came from no file."""
    digest = hashlib.sha256()
    for origin in (main, *extra.values()):
        if isinstance(origin, Path):
            files = [origin]
            if origin.is_dir() and holds_arrays(origin):
                files = list(idx_files(origin).values())
            elif origin.is_dir():
                from mlpx.config.paths import parquet_parts

                files = parquet_parts(origin)  # The names of partition folders are data too.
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
