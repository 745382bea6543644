"""The fitted way from rows to a network's arrays. It is stored with the run, as JSON."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from mlpx.data.features import ArrayInputs, CategoryInput, NumberInput, Oddities, TableInputs
from mlpx.data.rows import Column, Layout, Rows
from mlpx.data.scaling import Scale
from mlpx.data.store import Store
from mlpx.data.targets import Targets
from mlpx.errors import counted

BLOCK_CELLS = 2**20


class Encoded(NamedTuple):
    numbers: np.ndarray
    codes: np.ndarray
    targets: np.ndarray  # Classes by number, or scaled.
    weights: np.ndarray | None  # Sample weights times class weights.
    truth: np.ndarray  # Classes by number, or in the user's units.
    places: np.ndarray  # In their file, from 0.

    @property
    def feature_bytes(self) -> int:
        return self.numbers.nbytes + self.codes.nbytes


@dataclass(frozen=True)
class Encoder:
    inputs: TableInputs | ArrayInputs
    targets: Targets
    layout: Layout | None = None
    mean_weight: float = 1.0

    def features(
        self, rows: Rows, index: np.ndarray, odd: Oddities, store: Store | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        count, _, categories = self.inputs.widths
        empty = store.empty if store else np.empty
        numbers = np.empty((0, count), np.float32)
        codes = empty((len(index), len(categories)), np.int32)
        step = max(BLOCK_CELLS // max(count + len(categories), 1), 1024)
        if len(index):  # Pixels stay bytes.
            dtype = self.inputs.encode(rows.features, index[:1], Oddities())[0].dtype
            numbers = empty((len(index), count), dtype)

        def fill(start: int) -> Oddities:
            block, found = slice(start, start + step), Oddities()
            numbers[block], codes[block] = self.inputs.encode(rows.features, index[block], found)
            return found

        starts = range(0, len(index), step)
        with ThreadPoolExecutor(store.threads if store else 1) as pool:
            for found in (pool.map if len(starts) > 1 else map)(fill, starts):
                odd.update(found)
        return numbers, codes

    def encode(
        self, rows: Rows, index: np.ndarray, odd: Oddities, store: Store | None = None
    ) -> Encoded:
        truth = self.targets.truth([column[index] for column in rows.targets])
        weights = None if rows.weights is None else rows.weights[index] / self.mean_weight
        if self.targets.classes:
            unseen = int((truth < 0).sum())
            odd["the label is none of the training classes, and counts as wrong"] += unseen
        if self.targets.class_weights:
            by_class = np.array(self.targets.class_weights)[truth]
            weights = by_class if weights is None else weights * by_class
        return Encoded(
            *self.features(rows, index, odd, store),
            self.targets.encode(truth),
            None if weights is None else weights.astype(np.float32),
            truth,
            index,
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Encoder":
        inputs, layout, targets = stored["inputs"], stored["layout"], Targets(**stored["targets"])
        if layout is None:
            scales = [Scale(**scale) for scale in inputs["scales"]]
            return cls(ArrayInputs(**inputs | {"scales": scales}), targets)
        numbers = [NumberInput(**n | {"scale": Scale(**n["scale"])}) for n in inputs["numbers"]]
        categories = [CategoryInput(**category) for category in inputs["categories"]]
        columns: dict[str, Any] = {
            key: [Column(**c) for c in layout[key]] for key in ("features", "targets")
        }
        columns["weight"] = layout["weight"] and Column(**layout["weight"])
        inputs = TableInputs(numbers, categories)
        return cls(inputs, targets, Layout(**layout | columns), stored["mean_weight"])


def describe_oddities(odd: Oddities, rows: str = "row") -> list[str]:
    return [f"{what} in {counted(count, rows)}." for what, count in odd.items() if count]
