"""The built-in datasets: bundled, downloaded or generated."""

import gzip
import hashlib
import tempfile
import zlib
from pathlib import Path

import numpy as np

from mlpx.config.schema import DatasetConfig
from mlpx.errors import UsageError
from mlpx.machine import cache_folder, memory_bytes
from mlpx.tables.arrays import Pair

BUNDLED = Path(__file__).parent / "bundled"
FASHION_URL = "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/"
# SHA-256 of the unpacked content, because mirrors compress the same bytes differently.
FASHION_FILES = {
    "train-images-idx3-ubyte.gz":
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte.gz":
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    "t10k-images-idx3-ubyte.gz":
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte.gz":
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}  # fmt: skip


def builtin_path(name: str) -> Path:
    if name == "fashion_mnist":
        return download(FASHION_URL, FASHION_FILES, cache_folder(name))
    return BUNDLED / {"mnist": "mnist", "penguins": "penguins.csv"}[name]


def download(url: str, checksums: dict[str, str], folder: Path) -> Path:
    """Download the files that are missing from `folder`, or are damaged."""
    for name, checksum in checksums.items():
        file = folder / name
        if _checksum(file) == checksum:
            continue
        import pooch

        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                # The downloader alone, because `pooch.retrieve` logs to stderr.
                draft = Path(scratch, name)
                pooch.HTTPDownloader(timeout=20)(url + name, str(draft), None)
                draft.replace(file)
            problem = "" if _checksum(file) == checksum else "its checksum is wrong"
        except OSError as error:
            problem = type(error).__name__
        if problem:
            raise UsageError(
                f"cannot download {url}{name}: {problem}.",
                "Put the four IDX files in a folder, and add: dataset.path=FOLDER",
                "Debian's dataset-fashion-mnist puts them in /usr/share/datasets/fashion-mnist",
            )
    return folder


def _checksum(file: Path) -> str | None:
    try:
        with gzip.open(file) as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except (OSError, EOFError, zlib.error):
        return None


def generated_arrays(settings: DatasetConfig) -> dict[str, Pair]:
    rows, columns = settings.rows + settings.test_rows, settings.features + max(settings.classes, 1)
    if (size := 8 * rows * columns) > memory_bytes() / 3:
        raise UsageError(f"{rows:,} random rows take {size / 2**30:,.1f} GiB, too much for memory.")
    x, y = GENERATORS[settings.name](settings, rows)
    parts: dict[str, Pair] = {"train": (x[: settings.rows], y[: settings.rows])}
    return parts | (
        {"test": (x[settings.rows :], y[settings.rows :])} if settings.test_rows else {}
    )


def _random(settings: DatasetConfig, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw uniform features. Learnable targets are a fixed random function of them."""
    generator, outputs = np.random.default_rng(settings.split_seed), max(settings.classes, 1)
    directions = generator.normal(size=(settings.features, outputs))
    directions *= 12**0.5 / np.linalg.norm(directions, axis=0)  # Gives each score variance 1.
    x, noise = generator.random((rows, settings.features)), generator.normal(size=(rows, outputs))
    scores = (x - 0.5) @ directions if settings.labels == "learnable" else noise
    y = scores.argmax(1) if settings.classes else (scores + np.sin(scores) / 2 + noise / 10)[:, 0]
    return x, y


def _xor(settings: DatasetConfig, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw a cluster at each corner of the unit square. The class is the corner's exclusive or."""
    corners = np.arange(rows)[:, None] // [[1, 2]] % 2
    return np.random.default_rng(0).normal(corners, 0.12), corners.sum(1) % 2


def _spirals(settings: DatasetConfig, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw two interleaved spirals of two turns each."""
    generator, y = np.random.default_rng(0), np.arange(rows) % 2
    radius = generator.uniform(0.01, 1, rows) ** 0.5
    angle = np.pi * (4 * radius + y)
    return generator.normal(
        np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), 0.035
    ), y


GENERATORS = {"random": _random, "xor": _xor, "spirals": _spirals}
