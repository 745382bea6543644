"""Hashes the word and character n-grams of texts into a fixed number of buckets.

Run folders hold a weight for each bucket, so nothing here may ever give another result.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mlpx.data.hashing import mixed

BITS = 18
HALF = 2**BITS  # Word n-grams use the first half of the buckets, and character n-grams the second.
BUCKETS = 2 * HALF
WORD_GRAMS, CHARACTER_GRAMS = (1, 2), (3, 4, 5)
OPENING_WORDS = 15  # These count twice, as a text often opens with its point.
MAX_TEXTS = 2 ** (31 - BITS)  # So that a text's number and a bucket fit in 32 bits.
SPACE, LETTER, SIGN = range(3)  # A sign is a word by itself.


class Grams(NamedTuple):
    """Each text's buckets and their counts, sorted by text and then by bucket."""

    texts: np.ndarray
    buckets: np.ndarray
    counts: np.ndarray


def count_grams(texts: Sequence[str]) -> Grams:
    """Count the n-grams of up to MAX_TEXTS texts, ignoring case, Unicode form and spacing."""
    spaced = [f" {' '.join(unicodedata.normalize('NFKC', t).casefold().split())} " for t in texts]
    characters = np.frombuffer("".join(spaced).encode("utf-32-le"), "<u4")
    owners = np.repeat(np.arange(len(texts), dtype=np.uint32), [len(text) for text in spaced])
    words, starts = _words(characters)
    word_owners = owners[starts]
    opening = np.arange(len(words)) - word_owners.searchsorted(word_owners) < OPENING_WORDS
    keys = np.concatenate(
        [
            *_keys(words, word_owners, WORD_GRAMS, 0),
            *_keys(words[opening], word_owners[opening], WORD_GRAMS, 0),
            *_keys(characters.astype(np.uint64), owners, CHARACTER_GRAMS, HALF),
        ]
    )
    keys, counts = np.unique(keys, return_counts=True)
    return Grams(keys >> (BITS + 1), keys & (BUCKETS - 1), counts)


def _keys(
    units: np.ndarray, owners: np.ndarray, sizes: tuple[int, ...], first: int
) -> list[np.ndarray]:
    """Return a key for each n-gram: its text's number in the high bits, and then its bucket."""
    keys, hashes = [], mixed(units)
    for size in range(1, max(sizes) + 1):
        if size > 1:
            hashes = mixed(hashes[:-1] + units[size - 1 :])
        if size in sizes:
            owner, buckets = (
                owners[: len(hashes)],
                (hashes >> np.uint64(64 - BITS)).astype(np.uint32),
            )
            keys.append(((owner << (BITS + 1)) + first + buckets)[owner == owners[size - 1 :]])
    return keys


def _words(characters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each word's hash, and where it starts."""
    present = np.flatnonzero(np.bincount(characters))
    table = np.zeros(present[-1] + 1, np.uint8)
    table[present] = [_role(point) for point in present.tolist()]
    roles = table[characters]
    begins = np.append(False, (roles[1:] == SIGN) | (roles[1:] == LETTER) & (roles[:-1] != LETTER))
    starts, positions = np.flatnonzero(begins), np.arange(len(characters))
    within = (positions - np.maximum.accumulate(positions * begins)).astype(np.uint64)
    hashes = mixed(within << np.uint64(32) | characters) * (roles != SPACE)
    return np.add.reduceat(hashes, starts), starts


@cache
def _role(point: int) -> int:
    """Classify a character. Chinese and Japanese have no spaces, so each character is a word."""
    if point == ord(" "):
        return SPACE
    ideograph = 0x2E80 <= point < 0xA000 or 0x20000 <= point < 0x40000
    return LETTER if unicodedata.category(chr(point))[0] in "LMN" and not ideograph else SIGN
