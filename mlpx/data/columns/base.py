"""What every kind of column provides, from a file's cells to a network's inputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from mlpx.data.columns.cells import Cells
from mlpx.data.rows import EXACT_LIMIT, Values, number_key
from mlpx.data.schema import Column, Input, Kind, Treatment
from mlpx.errors import UsageError


class ColumnKind(ABC):
    """A kind of column. It has no state: what training finds is kept in a Column and its inputs."""

    name: ClassVar[Kind]  # Also the key under `dataset` that asks for it.
    can_be_target: ClassVar[bool] = True
    why_no_inputs: ClassVar[str] = "constant in the training rows"
    usual_convention: ClassVar[str | None] = None  # For a row from Python, if training showed none.

    @abstractmethod
    def detect(self, cells: Cells, strict: bool) -> tuple[Column, Values] | None:
        """None if the cells are of another kind. With `strict`, a little stray text is an error."""

    @abstractmethod
    def infer(self, cells: Cells) -> tuple[Column, Values]:
        """How training cells that must be of this kind are written, and their values."""

    @abstractmethod
    def parse(self, column: Column, cells: Cells) -> Values:
        """The cells' values, read as `column` says."""

    def notes(self, column: Column) -> Iterator[str]:
        """How it was read, where that is not the plain way."""
        return iter(())

    @abstractmethod
    def fit(self, column: Column, values: Any, scaling: str, treatment: Treatment) -> list[Input]:
        """The network's inputs from this column, given its values in the training rows."""

    @abstractmethod
    def encode(self, column: Column, fitted: Any, values: Any) -> np.ndarray:
        """One of those inputs, for each of the values."""

    def cell_of_number(self, number: Any) -> str | float:
        """The cell that an int or a float from Python or JSON stands for."""
        is_exact = isinstance(number, float | np.floating) and abs(float(number)) < EXACT_LIMIT
        return number_key(float(str(number))) if is_exact else str(number)

    def parse_one(self, column: Column, cell: Any) -> float | None:
        """The number that `parse` would give for a plain cell, without polars. Else None."""
        return None

    @abstractmethod
    def json_schema(self, fitted: Any) -> dict[str, Any]:
        """The types, the description and an example of a cell, given the column's main input."""

    def onnx_input(self, graph: Any, column: Column, missing: tuple[str, ...]) -> Any:
        """Declare the column as an input of an ONNX graph. `missing` is from dataset.missing."""
        raise UsageError(f"mlpx cannot write a column of the type {self.name} as ONNX.")

    def onnx_encode(self, column: Column, fitted: Any, x: Any, missing: tuple[str, ...]) -> Any:
        """As `encode`, for what `onnx_input` gave. The encoder scales all the numbers at once."""
        raise NotImplementedError
