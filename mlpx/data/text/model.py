"""A linear model over the TF-IDF of a text's hashed n-grams. It is stored with the run, as JSON."""

import base64
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlpx.data.text.ngrams import BUCKETS, HALF, MAX_TEXTS, Grams, count_grams

CHUNK_CHARACTERS = 2**17  # The text that is hashed at a time.


class Vectors(NamedTuple):
    """Texts as the rows of a sparse matrix, in CSR form."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray


class Vocabulary:
    """The buckets that are in use, and the inverse document frequency (IDF) of each."""

    def __init__(self, idf: np.ndarray) -> None:
        """`idf` has a number for every bucket, and 0 for those that are not in use."""
        self.idf, self.size = idf.astype(np.float32), int(np.count_nonzero(idf))
        self._columns = np.cumsum(idf > 0, dtype=np.int32) - 1

    def vectors(self, grams: Grams, count: int) -> Vectors:
        """Compute sublinear TF-IDF, with words and characters each at unit norm."""
        known = self.idf[grams.buckets] > 0
        texts, buckets, counts = (array[known] for array in grams)
        values = (1 + np.log(counts)) * self.idf[buckets]
        halves = texts * 2 + (buckets >= HALF)
        values /= np.sqrt(np.bincount(halves, values**2))[halves]
        starts = texts.searchsorted(np.arange(count + 1)).astype(np.int32)
        return Vectors(values.astype(np.float32), self._columns[buckets], starts)


@dataclass(frozen=True)
class TextModel:
    """Gives each text of a column a score for each class or target. It holds none of the text."""

    column: str
    idf: str  # Packed: one for each bucket.
    weights: str  # Packed: a row for each bucket in use, and a column for each score.
    width: int  # The number of scores.
    typical: str  # Packed: the background scores for `mlpx explain`.
    fitted_to: str  # A digest of the training rows, by which a resumed run recognises them.

    @cached_property
    def _arrays(self) -> tuple[Vocabulary, np.ndarray]:
        idf, weights = unpacked(self.idf).reshape(BUCKETS), unpacked(self.weights)
        return Vocabulary(idf), np.ascontiguousarray(weights.reshape(-1, self.width).T)

    def scores(self, texts: Iterable[str]) -> np.ndarray:
        """Return a row of scores for each text, independent of the other texts."""
        (vocabulary, weights), parts = self._arrays, [np.empty((0, self.width), np.float32)]
        for chunk in chunks(texts):
            values, columns, starts = vocabulary.vectors(count_grams(chunk), len(chunk))
            rows = np.repeat(np.arange(len(chunk)), np.diff(starts))
            each = [np.bincount(rows, values * column[columns], len(chunk)) for column in weights]
            parts.append(np.column_stack(each).astype(np.float32))
        return np.concatenate(parts)


def chunks(texts: Iterable[str]) -> Iterator[list[str]]:
    """Yield the texts in chunks that can be hashed in little memory."""
    chunk, size = [], 0
    for text in texts:
        chunk.append(text)
        size += len(text)
        if size >= CHUNK_CHARACTERS or len(chunk) == MAX_TEXTS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def packed(array: np.ndarray) -> str:
    """Pack an array as little-endian float16, compressed, in base64."""
    return base64.b64encode(zlib.compress(array.astype("<f2").tobytes(), 1)).decode()


def unpacked(text: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f2").astype(np.float32)
