"""Keeps single rows out of a run's folder, which people share more freely than their data."""

import hashlib
import math
import os
import secrets
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

from mlpx.machine import cache_folder

CROWD = 5  # A value that this many rows share does not identify a row.
KEY_BYTES = 32
UNITS = (86_400, 1)  # Dates without times stay so, and whole numbers stay whole.


def microaggregated(ascending: np.ndarray) -> np.ndarray:
    """Microaggregate sorted values: a rare one becomes the mean of five or more neighbours."""
    counts = np.unique(ascending, return_counts=True)[1]
    blocks = np.arange(len(ascending)) * max(len(ascending) // CROWD, 1) // max(len(ascending), 1)
    means = np.bincount(blocks, ascending) / np.bincount(blocks)
    if unit := _unit(ascending):
        means = (means / unit).round() * unit
    return np.sort(np.where(np.repeat(counts >= CROWD, counts), ascending, means[blocks]))


def outer_range(ascending: np.ndarray) -> tuple[float, float]:
    """Return the minimum and the maximum, each rounded outwards unless it is a common value."""
    low, high, near = float(ascending[0]), float(ascending[-1]), min(CROWD, len(ascending))
    if low == high:
        return low, high
    unit = _unit(np.append(ascending[:: 1 + len(ascending) // 100], [high])) or 0
    step = 10.0 ** math.floor(math.log10(max((high - low) / (unit or 1) / 20, 1e-300)))
    step = max(step, 1) * unit or step
    return (
        low if ascending[near - 1] == low else min(math.floor(low / step) * step, low),
        high if ascending[-near] == high else max(math.ceil(high / step) * step, high),
    )


def keyed(hashes: np.ndarray) -> np.ndarray:
    """Hash again with the user's secret key, so that nobody else can test for a row."""
    key, content = _key(cache_folder("key")), hashes.astype("<u8").tobytes()
    digests = bytearray()
    for start in range(0, len(content), 8):
        digests += hashlib.blake2s(key + content[start : start + 8], digest_size=8).digest()
    return np.frombuffer(digests, "<u8").astype(np.uint64)


def key_name() -> np.ndarray:
    """Return a digest that identifies the key without revealing it."""
    return np.frombuffer(hashlib.sha256(_key(cache_folder("key"))).digest()[:8], np.uint8)


def _unit(values: np.ndarray) -> int | None:
    return next((unit for unit in UNITS if not (values % unit).any()), None)


@cache
def _key(file: Path) -> bytes:
    """Return the user's secret, made at its first use. If it cannot be saved, it is temporary."""
    new = secrets.token_bytes(KEY_BYTES)
    with suppress(OSError):  # Of several processes that start at once, one writes it.
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(file, "xb", opener=partial(os.open, mode=0o600)) as opened:
            opened.write(new)
    with suppress(OSError):
        if len(kept := file.read_bytes()) == KEY_BYTES:
            return kept
    return new
