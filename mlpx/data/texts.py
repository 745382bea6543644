"""The values of a column of free text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlpx.data.rows import Coded, Values
from mlpx.data.store import Store
from mlpx.data.text_model import TextModel, unpacked


@dataclass(frozen=True)
class Texts(Coded):
    """Coded like categories, so that copies of a row can be found. `keys` are never stored."""

    keys: Any  # A sequence of strings that is more compact than a list.
    sizes: np.ndarray  # Each row's length in characters, and 0 for a blank.
    # Only for training: the model, and scores from models that did not see each row's target.
    model: TextModel | None = None
    scores: np.ndarray | None = None  # NaN in the rows that have none.

    def __getitem__(self, rows: np.ndarray | slice) -> "Texts":
        scores = None if self.scores is None else self.scores[rows]
        return Texts(self.codes[rows], self.keys, self.sizes[rows], self.model, scores)

    def strings(self) -> Iterator[str]:
        return (self.keys[code] if code >= 0 else "" for code in self.codes.tolist())

    def kept(self, store: Store) -> "Texts":
        keys = _OnDisk(self.keys, store) if store.on_disk else self.keys
        return Texts(store.keep(self.codes), keys, store.keep(self.sizes))


def scored(values: Values, model: TextModel) -> Texts:
    """With the model's scores in the rows that have none yet."""
    assert isinstance(values, Texts)
    if values.scores is None:
        return replace(values, scores=model.scores(values.strings()))
    scores = values.scores.copy()
    lacking = np.isnan(scores[:, 0])
    scores[lacking] = model.scores(values[lacking].strings())
    return replace(values, scores=scores)


def stand_ins(model: TextModel, lengths: np.ndarray) -> Texts:
    """Made-up cells of these lengths, or blank for NaN, with the column's typical scores."""
    filled = ~np.isnan(lengths)
    scores = np.resize(unpacked(model.typical), (len(lengths), model.width)) * filled[:, None]
    return Texts(filled.astype(np.int32) - 1, [""], np.nan_to_num(lengths), scores=scores)


class _OnDisk:
    """A polars Series of strings, end to end in a scratch file."""

    def __init__(self, strings: Any, store: Store) -> None:
        sizes = strings.str.len_bytes().to_numpy()
        self._ends = store.keep(np.append(0, sizes.cumsum(dtype=np.int64)))
        self._bytes = store.empty((int(self._ends[-1]),), np.uint8)
        for start in range(0, len(sizes), 1000):
            piece = np.frombuffer("".join(strings[start : start + 1000]).encode(), np.uint8)
            self._bytes[self._ends[start] :][: len(piece)] = piece

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, place: int | slice) -> Any:
        if isinstance(place, slice):
            return [self[each] for each in range(len(self))[place]]
        return self._bytes[self._ends[place] : self._ends[place + 1]].tobytes().decode()
