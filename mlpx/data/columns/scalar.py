"""The base of the column types whose cells each become one number."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
import polars as pl

from mlpx.data.columns.base import ColumnType
from mlpx.data.columns.categorical import FEW_VALUES, STRAY_SHARE, Categorical
from mlpx.data.columns.cells import Cells
from mlpx.data.columns.conventions import Conventions
from mlpx.data.columns.readings import CERTAIN, Readings
from mlpx.data.rows import Values, number_key
from mlpx.data.scaling import BOUND, Scale, apply_scales
from mlpx.data.schema import Column, Input, NumberInput, Treatment
from mlpx.errors import UsageError, counted, quoted
from mlpx.warnings import ShiftWarning, add_warning

FRACTION = r"[.,]\d*[1-9]"
FLAG = "flag "  # With an index into `possible_codes`, this names that code's indicator input.


class Scalar(ColumnType):
    """A column type whose values are float64, with NaN for missing."""

    noun: ClassVar[str]  # What messages call one cell.
    conventions: ClassVar[Conventions | None] = None
    # The inputs that a column can give, by name. Each takes a NumPy array or an ONNX value.
    parts: ClassVar[Mapping[str, Callable[[Any], Any]]] = MappingProxyType(
        {
            "value": lambda values: values,
            "tail": lambda values: values,  # An unclipped copy, for a model that clips the value.
            "missing": lambda values: values.__array_namespace__().isnan(values).astype(float),
        }
    )

    @abstractmethod
    def read_text(self, column: Column, text: pl.Series) -> Readings: ...

    @abstractmethod
    def read(self, column: Column, cells: Cells) -> Readings: ...

    def draft(self, cells: Cells) -> Column:
        """Return the column with what must be known before its cells are parsed."""
        return Column(cells.name, self.name)

    def complete(self, column: Column, cells: Cells, readings: Readings) -> tuple[Column, Values]:
        """Complete the draft from its cells, and return it with their values."""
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
        # Test a sample first, to avoid parsing every cell of a column of words.
        sample_readings = self.read_text(column, cells.sample)
        if sample_readings.readable.sum() < len(sample_readings.stray) * STRAY_SHARE:
            return None
        readings = self.read(column, cells)
        readable, stray = readings.readable.sum(), len(readings.stray)
        if not readable or self.rules_out(column, cells, readings):
            return None
        if (
            not stray
            or _is_numeric_despite_text(readings)
            or (strict and stray < readable * STRAY_SHARE)
        ):
            return self._inferred(column, cells, readings)
        if stray >= readable * STRAY_SHARE:
            return None
        first = int(readings.stray[0])
        cell = f"{quoted(readings.text[first])} ({cells.file.sheet.line_word} {cells.lines[first]})"
        what = f"{quoted(cells.name)} is read as categories, because it has text such as {cell}"
        column, values = Categorical().infer(cells)
        return replace(column, warning=f"{what} in {counted(stray, 'row')}."), values

    def rules_out(self, column: Column, cells: Cells, readings: Readings) -> bool:
        """Return whether the cells are of another type, although they parse as this one."""
        return False

    def parse(self, column: Column, cells: Cells) -> np.ndarray:
        return self.resolve(column, cells, self.read(column, cells))

    def parse_one(self, column: Column, cell: Any) -> float | None:
        """Parse one plain cell as `parse` would, but without polars. Otherwise return None."""
        return None

    def resolve(self, column: Column, cells: Cells, readings: Readings) -> np.ndarray:
        """Return the values under the column's convention, and refuse stray text."""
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
        for code in column.missing_codes:
            values[values == code] = np.nan
        return values

    def advice(self, stray: str) -> str:
        return "Correct the file, or add the text to dataset.missing if it means missing."

    def spell(self, value: float) -> str:
        return number_key(value) if abs(value) < 1e15 else f"{value:g}"

    def fit(
        self, column: Column, values: np.ndarray, scaling: str, treatment: Treatment
    ) -> list[Input]:
        inputs: list[Input] = []
        absent = {"tail": treatment != "tail", "missing": not column.missing}
        flags = [f"{FLAG}{position}" for position in range(len(column.possible_codes))]
        for part in (part for part in (*self.parts, *flags) if not absent.get(part)):
            # Sines, cosines and indicators need no scaling.
            how = {"value": scaling, "tail": "standard"}.get(part, "none")
            scale = Scale.fit(self._part(column, part, values), how)
            trend = part == "value" and treatment == "trend"
            if trend or part == "tail":
                scale = replace(scale, continuous=False)
            if part in ("value", "tail") and treatment in ("bounded", "tail"):
                scale = replace(scale, bounded=True)
            if scale.factor and (part == "value" or scale.high - scale.low > 1e-9):
                inputs.append(NumberInput(column.name, part, scale, trend))
        return inputs

    def encode(self, column: Column, fitted: NumberInput, values: np.ndarray) -> np.ndarray:
        scale = fitted.scale
        plain = len(values) == 1 and fitted.part == "value" and not column.possible_codes
        if plain and scale.low <= values[0] <= scale.high:
            # A fast path for the usual case of one row.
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
        """Flag the values that mean missing, in a NumPy array or an ONNX value."""
        return values.__array_namespace__().isin(values, column.missing_codes)

    def onnx_encode(
        self, column: Column, fitted: NumberInput, x: Any, missing: tuple[str, ...]
    ) -> Any:
        return self._part(column, fitted.part, x)

    def _part(self, column: Column, part: str, values: Any) -> Any:
        """Compute one input. A possible missing-value code sets its own indicator only."""
        if part.startswith(FLAG):
            return (values == column.possible_codes[int(part.removeprefix(FLAG))]).astype(
                np.float64
            )
        return self.parts[part](
            values if part == "missing" else column.without_possible_codes(values)
        )


def _is_numeric_despite_text(readings: Readings) -> bool:
    """Return whether a column holds numbers or dates despite its stray text."""
    values, stray = readings.text.filter(readings.readable), readings.text.gather(readings.stray)
    # Ticket numbers and postcodes are partly digits, and partly varied text.
    if stray.n_unique() > FEW_VALUES / 2 and len(stray) > len(values) * STRAY_SHARE / 2:
        return False
    distinct = values.n_unique()
    varied = distinct > min(FEW_VALUES, len(values) / 2) or values.str.contains(FRACTION).any()
    outnumbered = len(stray) > len(values) and distinct <= 5 * FEW_VALUES
    return varied and distinct > stray.n_unique() and not outnumbered
