"""The fitted way from rows to a network's arrays. It is stored with the run, as JSON."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mlpx.config.schema import Config
from mlpx.data.dataset import Source
from mlpx.data.features import ArrayInputs, TableInputs, fit_array_inputs, fit_table_inputs
from mlpx.data.guess.extrapolation import treatments
from mlpx.data.rows import Rows
from mlpx.data.scaling import Scale
from mlpx.data.schema import CategoryInput, Column, Layout, NumberInput
from mlpx.data.store import Store
from mlpx.data.text.model import TextModel
from mlpx.errors import UsageError, listed, quoted
from mlpx.tables.extent import Extent
from mlpx.warnings import Oddities

BLOCK_CELLS = 2**20


class Encoded(NamedTuple):
    """Labelled rows, ready for a network."""

    numbers: np.ndarray
    codes: np.ndarray
    targets: np.ndarray  # Classes by number, or scaled.
    weights: np.ndarray | None  # Sample weights times class weights.
    truth: np.ndarray  # Classes by number, or in the user's units.
    places: np.ndarray  # In their file, from 0.
    sample_weights: np.ndarray | None = None  # Over their mean in training. Scores go by these.

    def take(self, rows: np.ndarray | slice) -> "Encoded":
        arrays: list[Any] = [None if array is None else array[rows] for array in self]
        return Encoded(*arrays)

    @property
    def feature_bytes(self) -> int:
        return self.numbers.nbytes + self.codes.nbytes


@dataclass(frozen=True)
class Encoder:
    """Turns features into scaled numbers and category codes."""

    inputs: TableInputs | ArrayInputs
    layout: Layout | None = None
    mean_weight: float = 1.0

    def features(
        self, rows: Rows, index: np.ndarray, odd: Oddities, store: Store | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        count, _, categories = self.inputs.widths
        step = max(BLOCK_CELLS // max(count + len(categories), 1), 1024)
        if 0 < len(index) <= step and not store:  # One block needs no second pass, and no threads.
            numbers, codes = self.inputs.encode(rows.features, index, odd, self.layout)
            return np.ascontiguousarray(numbers), np.ascontiguousarray(codes)
        empty = store.empty if store else np.empty
        numbers = np.empty((0, count), np.float32)
        codes = empty((len(index), len(categories)), np.int32)
        if len(index):  # Pixels stay bytes.
            dtype = self.inputs.encode(rows.features, index[:1], Oddities(), self.layout)[0].dtype
            numbers = empty((len(index), count), dtype)

        def fill(start: int) -> Oddities:
            block, found = slice(start, start + step), Oddities()
            encoded = self.inputs.encode(rows.features, index[block], found, self.layout)
            numbers[block], codes[block] = encoded
            return found

        starts = range(0, len(index), step)
        with ThreadPoolExecutor(store.threads if store else 1) as pool:
            for found in (pool.map if len(starts) > 1 else map)(fill, starts):
                odd.update(found)
        return numbers, codes

    @property
    def category_columns(self) -> list[str]:
        """The features whose values it holds, in the table's order."""
        if not self.layout or not isinstance(self.inputs, TableInputs):
            return []
        held = {category.column for category in self.inputs.categories}
        return [column.name for column in self.layout.features if column.name in held]

    @property
    def text_models(self) -> list[TextModel]:
        return self.inputs.texts if isinstance(self.inputs, TableInputs) else []

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Encoder":
        inputs, layout = stored["inputs"], stored["layout"]
        if layout is None:
            scales = [Scale(**scale) for scale in inputs["scales"]]
            return cls(ArrayInputs(**inputs | {"scales": scales}))
        numbers = [NumberInput(**n | {"scale": Scale(**n["scale"])}) for n in inputs["numbers"]]
        categories = [CategoryInput(**category) for category in inputs["categories"]]
        columns: dict[str, Any] = {
            key: list(map(_column, layout[key])) for key in ("features", "targets")
        }
        columns["weight"] = layout["weight"] and _column(layout["weight"])
        columns["extents"] = {part: Extent(**e) for part, e in layout.get("extents", {}).items()}
        texts = [TextModel(**model) for model in inputs.get("texts", ())]
        inputs = TableInputs(numbers, categories, texts)
        return cls(inputs, Layout(**layout | columns), stored["mean_weight"])


def _column(stored: dict[str, Any]) -> Column:
    fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
    return Column(**fields)


def fit_encoder(source: Source, train: np.ndarray, amounts: np.ndarray, config: Config) -> Encoder:
    """`amounts` has a column for each numeric target of the rows in `train`."""
    dataset, features, layout = config.dataset, source.rows.features, source.layout
    # Robust scaling leaves outliers large, so it suits only a model that clips them.
    default = "robust" if config.model.smooth_clip else "standard"
    if isinstance(features, np.ndarray):
        return Encoder(fit_array_inputs(features, train, dataset.scaling, default))
    from mlpx.data.columns.registry import KINDS  # It imports polars, which arrays never need.

    assert layout
    scaling = default if dataset.scaling == "auto" else dataset.scaling
    treatment, threads = treatments(source, train, amounts, config), source.store.threads
    inputs = fit_table_inputs(features, layout.features, train, scaling, treatment, threads)
    used = inputs.columns
    columns = [
        column
        if column.kind == "ignored" or column.name in used
        else replace(
            column, kind="ignored", reason=KINDS[column.kind].why_no_inputs, read_as=column.kind
        )
        for column in layout.features
    ]
    if not used:
        raise UsageError(
            f"{source.name} has no column to learn from.",
            listed(f"{quoted(c.name)}: {c.reason}" for c in columns) or "It has only the target.",
        )
    mean_weight = 1.0 if source.rows.weights is None else float(source.rows.weights[train].mean())
    return Encoder(inputs, replace(layout, features=columns), mean_weight)
