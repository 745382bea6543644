"""The encoder: it turns rows into a network's inputs, and is stored with the run as JSON."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from mlpx.config.schema import DatasetConfig
from mlpx.data.rows import Features, Rows
from mlpx.data.scaling import Scale
from mlpx.data.schema import Column
from mlpx.data.store import Store
from mlpx.data.text.model import TextModel
from mlpx.warnings import Warnings, add_warning


class Encoded(NamedTuple):
    """Labelled rows, ready for a network."""

    numbers: np.ndarray
    codes: np.ndarray
    targets: np.ndarray  # Class numbers, or scaled values.
    weights: np.ndarray | None  # Sample weights times class weights.
    truth: np.ndarray  # Class numbers, or values in the user's units.
    positions: np.ndarray  # Row numbers in their file, from 0.
    # Divided by their training mean. Scores are weighted by these.
    sample_weights: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Encoded":
        arrays: list[Any] = [None if array is None else array[rows] for array in self]
        return Encoded(*arrays)

    @property
    def feature_bytes(self) -> int:
        return self.numbers.nbytes + self.codes.nbytes


BLOCK_CELLS = 2**20
Crosses = tuple[tuple[int, ...], ...]


class Encoder(ABC):
    """Turns features into scaled numbers and category codes, as fitted to the training rows."""

    mean_weight: float  # The training rows' mean sample weight.
    # For each fold, the two inputs that its networks cross, or none. Empty if no fold has any.
    crosses: Crosses = ()

    @property
    @abstractmethod
    def widths(self) -> tuple[int, int, tuple[int, ...]]:
        """How many numbers there are, how many are continuous, and each vocabulary's size."""

    @property
    @abstractmethod
    def column_names(self) -> list[str]:
        """The columns that the model uses, in the training file's order."""

    @property
    @abstractmethod
    def input_columns(self) -> tuple[list[str], list[str]]:
        """The column that each number comes from, and the column that each code comes from."""

    @property
    @abstractmethod
    def numeric_inputs(self) -> dict[str, tuple[int, Scale]]:
        """Each numeric column's position among the numbers, and its scale."""

    @property
    def columns(self) -> list[Column]:
        """A table's feature columns, including the ignored ones."""
        return []

    @property
    def column_types(self) -> dict[str, str]:
        return {column.name: column.type for column in self.columns}

    @property
    def vocabularies(self) -> dict[str, list[str]]:
        """The categories of each categorical column. Category i has the code i + 1."""
        return {}

    @property
    def text_models(self) -> list[TextModel]:
        return []

    def encode(
        self, rows: Rows, index: np.ndarray, store: Store | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers and the codes of the rows in `index`."""
        count, _, categories = self.widths
        step = max(BLOCK_CELLS // max(count + len(categories), 1), 1024)
        if 0 < len(index) <= step and not store:  # One block needs no second pass, and no threads.
            numbers, codes = self._encode_block(rows, index)
            return np.ascontiguousarray(numbers), np.ascontiguousarray(codes)

        empty = store.empty if store else np.empty
        numbers = np.empty((0, count), np.float32)
        codes = empty((len(index), len(categories)), np.int32)
        if len(index):
            with Warnings():  # One row reveals the dtype, as pixels stay bytes.
                numbers = empty((len(index), count), self._encode_block(rows, index[:1])[0].dtype)

        def fill(start: int) -> Warnings:
            block = slice(start, start + step)
            with Warnings() as found:
                numbers[block], codes[block] = self._encode_block(rows, index[block])
            return found

        starts = range(0, len(index), step)
        with ThreadPoolExecutor(store.threads if store else 1) as pool:
            for found in (pool.map if len(starts) > 1 else map)(fill, starts):
                for warning, affected in found.counts.items():
                    add_warning(warning, affected)
        return numbers, codes

    @abstractmethod
    def _encode_block(self, rows: Rows, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def summary_values(
        self, rows: Rows, index: np.ndarray, codes: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return one float for each cell of these rows, for the summary. NaN is missing."""

    @abstractmethod
    def from_summary_values(self, measured: dict[str, np.ndarray]) -> Features:
        """Return features that `summary_values` would turn into these values."""

    @abstractmethod
    def onnx_inputs(self, graph: Any, settings: DatasetConfig) -> tuple[Any, Any]:
        """Declare an ONNX graph's inputs. Return the numbers and the codes, or None for each."""

    @abstractmethod
    def json_schema(self) -> dict[str, Any]:
        """Return the JSON Schema of one row of a request, with an example."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...
