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

CROWD = 5  # A value that so many rows share is no single row's.
KEY_BYTES = 32
UNITS = (86_400, 1)  # Dates without times stay so, and whole numbers stay whole.


def blurred(rising: np.ndarray) -> np.ndarray:
    """Microaggregation: a rare value becomes the mean of a block of five or more neighbours."""
    counts = np.unique(rising, return_counts=True)[1]
    blocks = np.arange(len(rising)) * max(len(rising) // CROWD, 1) // max(len(rising), 1)
    means = np.bincount(blocks, rising) / np.bincount(blocks)
    if unit := _unit(rising):
        means = (means / unit).round() * unit
    return np.sort(np.where(np.repeat(counts >= CROWD, counts), rising, means[blocks]))


def outer_range(rising: np.ndarray) -> tuple[float, float]:
    """The least and the greatest value, each rounded outwards unless it is a common one."""
    low, high, near = float(rising[0]), float(rising[-1]), min(CROWD, len(rising))
    if low == high:
        return low, high
    unit = _unit(np.append(rising[:: 1 + len(rising) // 100], high)) or 0
    step = 10.0 ** math.floor(math.log10(max((high - low) / (unit or 1) / 20, 1e-300)))
    step = max(step, 1) * unit or step
    return (
        low if rising[near - 1] == low else min(math.floor(low / step) * step, low),
        high if rising[-near] == high else max(math.ceil(high / step) * step, high),
    )


def keyed(hashes: np.ndarray) -> np.ndarray:
    """Without the key, nobody can test a candidate row against these."""
    key, content = _key(cache_folder("key")), hashes.astype("<u8").tobytes()
    digests = bytearray()
    for start in range(0, len(content), 8):
        digests += hashlib.blake2s(key + content[start : start + 8], digest_size=8).digest()
    return np.frombuffer(digests, "<u8").astype(np.uint64)


def key_name() -> np.ndarray:
    """It tells one key from another, and gives nothing of either away."""
    return np.frombuffer(hashlib.sha256(_key(cache_folder("key"))).digest()[:8], np.uint8)


def _unit(values: np.ndarray) -> int | None:
    return next((unit for unit in UNITS if not (values % unit).any()), None)


@cache
def _key(file: Path) -> bytes:
    """The user's secret, made at its first use. If it cannot be kept, it lasts for this process."""
    new = secrets.token_bytes(KEY_BYTES)
    with suppress(OSError):  # Of several processes that start at once, one writes it.
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(file, "xb", opener=partial(os.open, mode=0o600)) as opened:
            opened.write(new)
    with suppress(OSError):
        if len(kept := file.read_bytes()) == KEY_BYTES:
            return kept
    return new
