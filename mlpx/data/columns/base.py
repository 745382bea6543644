"""The interface of a column type, from a file's cells to a network's inputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from mlpx.data.columns.cells import Cells
from mlpx.data.rows import EXACT_LIMIT, Values, number_key
from mlpx.data.schema import Column, Input, Treatment, TypeName
from mlpx.errors import UsageError


class ColumnType(ABC):
    """A type of column. It is stateless: what training finds is kept in `Column` and its inputs."""

    name: ClassVar[TypeName]  # Also the `dataset` setting that asks for this type.
    can_be_target: ClassVar[bool] = True
    why_no_inputs: ClassVar[str] = "constant in the training rows"
    # The convention for a row from Python, if training showed none.
    usual_convention: ClassVar[str | None] = None

    @abstractmethod
    def detect(self, cells: Cells, strict: bool) -> tuple[Column, Values] | None:
        """Return None if the cells are of another type. With `strict`, stray text is an error."""

    @abstractmethod
    def infer(self, cells: Cells) -> tuple[Column, Values]:
        """Infer the format of training cells that must be of this type, and parse them."""

    @abstractmethod
    def parse(self, column: Column, cells: Cells) -> Values:
        """Parse cells in the format that `column` records."""

    def notes(self, column: Column) -> Iterator[str]:
        """Describe anything unusual about how the column was read."""
        return iter(())

    @abstractmethod
    def fit(self, column: Column, values: Any, scaling: str, treatment: Treatment) -> list[Input]:
        """Fit the network's inputs from this column to its training values."""

    @abstractmethod
    def encode(self, column: Column, fitted: Any, values: Any) -> np.ndarray:
        """Compute one of those inputs for each of the values."""

    def cell_of_number(self, number: Any) -> str | float:
        """Convert an int or a float from Python or JSON to a cell."""
        is_small_float = (
            isinstance(number, float | np.floating) and abs(float(number)) < EXACT_LIMIT
        )
        return number_key(float(str(number))) if is_small_float else str(number)

    @abstractmethod
    def json_schema(self, fitted: Any) -> dict[str, Any]:
        """Return the JSON Schema of a cell, given the column's main input."""

    def onnx_input(self, graph: Any, column: Column, missing: tuple[str, ...]) -> Any:
        """Declare the column as an input of an ONNX graph. `missing` is from dataset.missing."""
        raise UsageError(f"mlpx cannot write a column of the type {self.name} as ONNX.")

    def onnx_encode(self, column: Column, fitted: Any, x: Any, missing: tuple[str, ...]) -> Any:
        """Do as `encode` does, in ONNX. The encoder scales all the numbers at once."""
        raise NotImplementedError
