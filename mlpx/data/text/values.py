"""The values of a column of free text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlpx.data.rows import Coded, Values
from mlpx.data.store import Store
from mlpx.data.text.model import TextModel, unpacked


@dataclass(frozen=True)
class Texts(Coded):
    """Free text, coded like categories so that duplicates can be found. `keys` are never stored."""

    keys: Any  # A sequence of strings that is more compact than a list.
    sizes: np.ndarray  # Each row's length in characters, or 0 if it is missing.
    # Only in training: the model, and each row's out-of-fold scores.
    model: TextModel | None = None
    scores: np.ndarray | None = None  # NaN in the rows that have none.

    def __getitem__(self, rows: np.ndarray | slice) -> "Texts":
        scores = None if self.scores is None else self.scores[rows]
        return Texts(self.codes[rows], self.keys, self.sizes[rows], self.model, scores)

    def strings(self) -> Iterator[str]:
        return (self.keys[code] if code >= 0 else "" for code in self.codes.tolist())

    def stored_in(self, store: Store) -> "Texts":
        return Texts(store.keep(self.codes), self.keys, store.keep(self.sizes))


def scored(values: Values, model: TextModel) -> Texts:
    """Fill in the model's scores for the rows that have none yet."""
    assert isinstance(values, Texts)
    if values.scores is None:
        return replace(values, scores=model.scores(values.strings()))
    scores = values.scores.copy()
    lacking = np.isnan(scores[:, 0])
    scores[lacking] = model.scores(values[lacking].strings())
    return replace(values, scores=scores)


def background_texts(model: TextModel, lengths: np.ndarray) -> Texts:
    """Make background cells of these lengths, or missing for NaN, with typical scores."""
    filled = ~np.isnan(lengths)
    scores = np.resize(unpacked(model.typical), (len(lengths), model.width)) * filled[:, None]
    return Texts(filled.astype(np.int32) - 1, [""], np.nan_to_num(lengths), scores=scores)


def texts_of(text: Any) -> Texts:
    """Convert a polars Series of strings, with null for missing."""
    sizes = _sizes(text)
    codes, firsts = _numbered(text.hash().to_numpy(), sizes)
    return Texts(codes, text.gather(firsts), sizes)


def texts_on_disk(parts: Iterable[Any], store: Store) -> Texts:
    """Convert a column that comes in parts, of which only one is in memory at a time."""
    measured = []
    with store.scratch() as file:
        try:
            for text in parts:
                file.write(text.str.join().item().encode())
                lengths = text.str.len_bytes().fill_null(0).to_numpy()
                measured.append((text.hash().to_numpy(), _sizes(text), lengths))
            file.write(b" ")  # An empty file cannot be mapped.
            file.flush()
        except OSError as error:
            raise store.no_room(error) from None
        content = np.asarray(np.memmap(file, np.uint8, "r"))
    hashes, sizes, lengths = map(np.concatenate, zip(*measured, strict=True))
    (codes, firsts), ends = _numbered(hashes, sizes), lengths.cumsum(dtype=np.int64)
    spans = store.keep(np.column_stack([ends - lengths, ends])[firsts])
    return Texts(store.keep(codes), _Spans(content, spans), store.keep(sizes))


def _sizes(text: Any) -> np.ndarray:
    return text.str.len_chars().fill_null(0).to_numpy().astype(np.int32)


def _numbered(hashes: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a code for each row, and each code's first row.

    Codes go by first appearance, so they do not depend on polars' hash, which may change.
    """
    codes, filled = np.full(len(sizes), -1, np.int32), np.flatnonzero(sizes)
    _, firsts, which = np.unique(hashes[filled], return_index=True, return_inverse=True)
    codes[filled] = np.argsort(np.argsort(firsts))[which]
    return codes, filled[np.sort(firsts)]


class _Spans:
    """A sequence of strings, each of them a span of UTF-8 in a scratch file."""

    def __init__(self, content: np.ndarray, spans: np.ndarray) -> None:
        self._content, self._spans = content, spans

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return _Spans(self._content, self._spans[position])
        return self._content[slice(*self._spans[position])].tobytes().decode()
