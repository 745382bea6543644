"""What the kinds share whose cells each become one number."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
import polars as pl

from mlpx.data.columns.base import ColumnKind
from mlpx.data.columns.categorical import FEW_VALUES, SLIP, Categorical
from mlpx.data.columns.cells import Cells
from mlpx.data.columns.conventions import Conventions
from mlpx.data.columns.readings import CERTAIN, Readings
from mlpx.data.rows import Values, number_key
from mlpx.data.scaling import BOUND, Scale, apply_scales
from mlpx.data.schema import Column, Input, NumberInput, Treatment
from mlpx.errors import UsageError, counted, quoted
from mlpx.warnings import ShiftWarning, add_warning

FRACTION = r"[.,]\d*[1-9]"
FLAG = "flag "  # With a suspected code's place among them, this names its input.


class Scalar(ColumnKind):
    """A kind whose values are float64, with NaN for missing."""

    noun: ClassVar[str]  # What one cell is.
    conventions: ClassVar[Conventions | None] = None
    # The inputs that a column can give, by name. Each takes a NumPy array or an ONNX value.
    parts: ClassVar[Mapping[str, Callable[[Any], Any]]] = MappingProxyType(
        {
            "value": lambda values: values,
            "tail": lambda values: values,  # The value again, for a model that clips the first.
            "missing": lambda values: values.__array_namespace__().isnan(values).astype(float),
        }
    )

    @abstractmethod
    def read_text(self, column: Column, text: pl.Series) -> Readings: ...

    @abstractmethod
    def read(self, column: Column, cells: Cells) -> Readings: ...

    def draft(self, cells: Cells) -> Column:
        """The column, with as much as must be known before its cells are read."""
        return Column(cells.name, self.name)

    def complete(self, column: Column, cells: Cells, readings: Readings) -> tuple[Column, Values]:
        """The draft with all that its cells show, and their values."""
        return column, self.resolve(column, cells, readings)

    def infer(self, cells: Cells) -> tuple[Column, Values]:
        column = self.draft(cells)
        return self._inferred(column, cells, self.read(column, cells))

    def _inferred(self, column: Column, cells: Cells, readings: Readings) -> tuple[Column, Values]:
        column, values = self.complete(column, cells, readings)
        convention = cells.file.conventions.get(column.name, column.convention)
        return replace(column, convention=convention), values

    def detect(self, cells: Cells, strict: bool) -> tuple[Column, Values] | None:
        column = self.draft(cells)
        # The sample only spares a column of plain words the cost of reading every cell.
        trial = self.read_text(column, cells.sample)
        if trial.readable.sum() < len(trial.stray) * SLIP:
            return None
        readings = self.read(column, cells)
        readable, stray = readings.readable.sum(), len(readings.stray)
        if not readable or self.rules_out(column, cells, readings):
            return None
        if not stray or _are_measures(readings) or (strict and stray < readable * SLIP):
            return self._inferred(column, cells, readings)
        if stray >= readable * SLIP:
            return None
        first = int(readings.stray[0])
        cell = f"{quoted(readings.text[first])} ({cells.file.sheet.line_word} {cells.lines[first]})"
        what = f"{quoted(cells.name)} is read as categories, for it has text such as {cell}"
        column, values = Categorical().infer(cells)
        return replace(column, doubt=f"{what} in {counted(stray, 'row')}."), values

    def rules_out(self, column: Column, cells: Cells, readings: Readings) -> bool:
        """Whether cells that can be read as this kind are of another all the same."""
        return False

    def parse(self, column: Column, cells: Cells) -> np.ndarray:
        return self.resolve(column, cells, self.read(column, cells))

    def resolve(self, column: Column, cells: Cells, readings: Readings) -> np.ndarray:
        """The values under the convention that the column follows. Stray text is refused."""
        if count := len(readings.stray):
            raise UsageError(
                f"{cells.describe(int(readings.stray[0]))} is not a {self.noun}"
                + (f", and nor are {count - 1:,} more cells." if count > 1 else "."),
                self.advice(str(readings.text[int(readings.stray[0])])),
                "For categories, name a feature in dataset.categorical, or set task=multiclass.",
            )
        convention = CERTAIN
        if self.conventions:
            read_plain = partial(self.read_text, Column("", self.name))
            convention = self.conventions.choose(column, cells, readings, read_plain)
        cells.file.missing_words |= readings.missing_words
        values = readings.values[convention].to_numpy(writable=True)
        for marker in column.markers:
            values[values == marker] = np.nan
        return values

    def advice(self, stray: str) -> str:
        return "Mend the file, or add the text to dataset.missing if it means missing."

    def spell(self, value: float) -> str:
        return number_key(value) if abs(value) < 1e15 else f"{value:g}"

    def fit(
        self, column: Column, values: np.ndarray, scaling: str, treatment: Treatment
    ) -> list[Input]:
        inputs: list[Input] = []
        absent = {"tail": treatment != "tail", "missing": not column.missing}
        flags = [f"{FLAG}{place}" for place in range(len(column.suspects))]
        for part in (part for part in (*self.parts, *flags) if not absent.get(part)):
            # A wave already lies between -1 and 1, and a flag between 0 and 1.
            how = {"value": scaling, "tail": "standard"}.get(part, "none")
            scale = Scale.fit(self._part(column, part, values), how)
            trend = part == "value" and treatment == "trend"
            if trend or part == "tail":
                scale = replace(scale, continuous=False)
            if scale.factor and (part == "value" or scale.high - scale.low > 1e-9):
                inputs.append(NumberInput(column.name, part, scale, trend))
        return inputs

    def encode(self, column: Column, fitted: NumberInput, values: np.ndarray) -> np.ndarray:
        scale = fitted.scale
        plain = len(values) == 1 and fitted.part == "value" and not column.suspects
        if plain and scale.low <= values[0] <= scale.high:
            # One row's usual case, for speed.
            scaled = (values[0] - scale.centre) * scale.factor
            return np.array([min(max(scaled, -BOUND), BOUND)], np.float32)
        values = self._part(column, fitted.part, values)
        if fitted.part == "value":
            far = ShiftWarning(f"{quoted(column.name)} is far from the training range")
            add_warning(far, fitted.scale.count_far(values))
        return apply_scales(values, [fitted.scale])

    def onnx_input(self, graph: Any, column: Column, missing: tuple[str, ...]) -> Any:
        x = graph.column(column.name, np.float64)
        return x.__array_namespace__().where(self.is_missing(column, x, missing), np.nan, x)

    def is_missing(self, column: Column, values: Any, missing: tuple[str, ...]) -> Any:
        """Flags the values that stand for a blank, in a NumPy array or an ONNX value."""
        return values.__array_namespace__().isin(values, column.markers)

    def onnx_encode(
        self, column: Column, fitted: NumberInput, x: Any, missing: tuple[str, ...]
    ) -> Any:
        return self._part(column, fitted.part, x)

    def _part(self, column: Column, part: str, values: Any) -> Any:
        """A suspected code sets its own flag, and not that of the blanks."""
        if part.startswith(FLAG):
            return (values == column.suspects[int(part.removeprefix(FLAG))]).astype(np.float64)
        return self.parts[part](values if part == "missing" else column.without_suspects(values))


def _are_measures(readings: Readings) -> bool:
    """Whether a column with stray text is of numbers or dates all the same."""
    values, stray = readings.text.filter(readings.readable), readings.text.gather(readings.stray)
    # Ticket numbers and postcodes are partly digits, and partly text of many kinds.
    if stray.n_unique() > FEW_VALUES / 2 and len(stray) > len(values) * SLIP / 2:
        return False
    distinct = values.n_unique()
    varied = distinct > min(FEW_VALUES, len(values) / 2) or values.str.contains(FRACTION).any()
    outnumbered = len(stray) > len(values) and distinct <= 5 * FEW_VALUES
    return varied and distinct > stray.n_unique() and not outnumbered
