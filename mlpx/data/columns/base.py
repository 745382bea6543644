"""What every kind of column provides, from a file's cells to a network's inputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from mlpx.data.columns.cells import Cells
from mlpx.data.rows import Values
from mlpx.data.schema import Column, Input, Kind, Treatment
from mlpx.warnings import Oddities


class ColumnKind(ABC):
    """A kind of column. It has no state: what training finds is kept in a Column and its inputs."""

    name: ClassVar[Kind]  # Also the key under `dataset` that asks for it.
    can_be_target: ClassVar[bool] = True
    why_no_inputs: ClassVar[str] = "no value that varies and recurs in training"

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
    def encode(self, column: Column, fitted: Any, values: Any, odd: Oddities) -> np.ndarray:
        """One of those inputs, for each of the values."""
