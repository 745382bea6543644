"""Loads the rows that a dataset's settings name."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from mlpx.config.formats import holds_arrays, user_path
from mlpx.config.schema import DatasetConfig
from mlpx.data.arrays import Pair, array_rows, array_spellings, idx_files, read_arrays
from mlpx.data.builtin import builtin_path, random_arrays
from mlpx.data.limits import check_exists, reading
from mlpx.data.rows import Source
from mlpx.data.store import Store
from mlpx.errors import UsageError

TABLE_SETTINGS = ("target", "order_by", "group", "weight", "missing", "ignore", "categorical")


def source_key(dataset: DatasetConfig, task: str) -> tuple[DatasetConfig, str]:
    """Equal for settings that load the same rows, however they then split and scale them."""
    seed = dataset.split_seed if dataset.name == "random" else 0
    same = replace(dataset, validation_fraction=0, test_fraction=0, folds=None, fold=None)
    return replace(same, scaling="auto", split_seed=seed), task


def load_source(dataset: DatasetConfig, task: str) -> Source:
    given = {"validation": dataset.validation_path, "test": dataset.test_path}
    extra = {part: user_path(path) for part, path in given.items() if path}
    if dataset.name == "random" and not dataset.path:
        parts = random_arrays(dataset)
        digest = hashlib.sha256(
            b"".join(a.tobytes() for pair in parts.values() for a in pair if a is not None)
        )
        source = _array_source("random", parts, extra, dataset, task)
        return replace(source, fingerprint=_fingerprint(list(extra.values()), digest.digest()))
    path = user_path(dataset.path) if dataset.path else builtin_path(dataset.name)
    paths = [path, *extra.values()]
    for each in paths:
        check_exists(each)
    name = dataset.path or dataset.name
    with ThreadPoolExecutor(1) as pool:
        fingerprint = pool.submit(_fingerprint, paths)
        source = _file_source(name, path, extra, dataset, task)
    return replace(source, name=name, path=str(path.absolute()), fingerprint=fingerprint.result())


def _file_source(
    name: str, path: Path, extra: dict[str, Path], dataset: DatasetConfig, task: str
) -> Source:
    if holds_arrays(path):
        return _array_source(
            name, read_arrays(path, trusted=not dataset.path), extra, dataset, task
        )
    from mlpx.data.tables.training import table_source

    return table_source(path, extra, dataset, task)


def held_out_pair(path: Path, part: str = "test") -> Pair:
    """The arrays of a file that is given for scoring: its test part if it has one."""
    parts = read_arrays(path)
    return parts.get(part) or next(iter(parts.values()))


def _array_source(
    name: str, parts: dict[str, Pair], extra: dict[str, Path], dataset: DatasetConfig, task: str
) -> Source:
    for key in TABLE_SETTINGS:
        if getattr(dataset, key) and (key, dataset.target) != ("target", "y"):
            raise UsageError(f"dataset.{key} is for tables, and {name} holds arrays.")
    parts = parts | {part: held_out_pair(path, part) for part, path in extra.items()}
    x, y = parts.get("train", (None, None))
    if x is None or y is None or any(pair[1] is None for pair in parts.values()):
        raise UsageError(f"{name} must hold training rows, and a y for each x.")
    if dataset.folds and "validation" in parts:
        raise UsageError(f"dataset.folds makes its own validation rows, and {name} has some.")
    rows = {part: array_rows(name, *pair, task == "regression") for part, pair in parts.items()}
    store = Store(dataset.memory_gb)
    store.expect(x.nbytes)
    held = rows.get("validation"), rows.get("test")
    return Source(name, rows["train"], store, *held, spellings=array_spellings(y))


def _fingerprint(paths: list[Path], start: bytes = b"") -> str:
    digest = hashlib.sha256(start)
    for path in paths:
        for file in filter(Path.is_file, idx_files(path).values() if path.is_dir() else [path]):
            with reading(file), file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()
