"""The encoder for tables. Each column's type says which inputs the column gives, and how."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mlpx.config.schema import DatasetConfig
from mlpx.data.dataset import Dataset
from mlpx.data.encoder.base import Crosses, Encoder
from mlpx.data.rows import Coded, Features, Rows, Values
from mlpx.data.scaling import Scale, apply_scales
from mlpx.data.schema import CategoryInput, Column, Input, NumberInput, Schema, Treatment
from mlpx.data.stored_names import to_stored
from mlpx.data.text.model import TextModel
from mlpx.data.text.values import Texts, background_texts, scored
from mlpx.errors import UsageError, listed, quoted
from mlpx.warnings import ShiftWarning, add_warning

if TYPE_CHECKING:
    from mlpx.data.columns.base import ColumnType

RARE = "\0"  # A category that is in no vocabulary.


@cache
def _column_type(name: str) -> "ColumnType":
    # The column types import polars, which a run on arrays never needs.
    from mlpx.data.columns.registry import COLUMN_TYPES

    return COLUMN_TYPES[name]


@dataclass(frozen=True)
class TableEncoder(Encoder):
    """Holds the table's schema, by which later files are read, and its fitted inputs."""

    schema: Schema
    numbers: list[NumberInput]  # The continuous ones come first.
    categories: list[CategoryInput]
    texts: list[TextModel]  # Their scores are among the numbers.
    mean_weight: float = 1.0
    crosses: Crosses = ()

    @classmethod
    def fit(
        cls,
        dataset: Dataset,
        train: np.ndarray,
        scaling: str,
        treatment: Callable[[Column, np.ndarray], Treatment],
    ) -> Self:
        """Fit to the training rows. `treatment` decides how each numeric column extrapolates."""
        schema, rows = dataset.schema, dataset.rows
        assert schema

        def fit_column(column: Column) -> list[Input]:
            values = rows.columns[column.name][train]
            how: Treatment = "usual"
            if not isinstance(values, Coded):
                how = treatment(column, column.without_possible_codes(values))
            return _column_type(column.type).fit(column, values, scaling, how)

        # Sort by name, so that the order of a file's columns changes nothing.
        by_name = sorted(schema.used_features, key=lambda column: column.name)
        with ThreadPoolExecutor(dataset.store.threads) as pool:
            inputs = list(chain.from_iterable(pool.map(fit_column, by_name)))
        used = {each.column for each in inputs}
        columns = [
            c
            if c.type == "ignored" or c.name in used
            else replace(
                c, type="ignored", reason=_column_type(c.type).why_no_inputs, read_as=c.type
            )
            for c in schema.features
        ]
        if not used:
            reasons = listed(f"{quoted(column.name)}: {column.reason}" for column in columns)
            raise UsageError(
                f"{dataset.name} has no column to learn from.", reasons or "It has only the target."
            )
        numbers = [each for each in inputs if isinstance(each, NumberInput)]
        return cls(
            replace(schema, features=columns),
            sorted(numbers, key=lambda number: not number.scale.continuous),
            [each for each in inputs if isinstance(each, CategoryInput)],
            [each for each in inputs if isinstance(each, TextModel)],
            1.0 if rows.weights is None else float(rows.weights[train].mean()),
        )

    @cached_property
    def widths(self) -> tuple[int, int, tuple[int, ...]]:
        continuous = sum(number.scale.continuous for number in self.numbers)
        return len(self.numbers), continuous, tuple(len(c.keys) for c in self.categories)

    @property
    def column_names(self) -> list[str]:
        return list(self._used)

    @property
    def input_columns(self) -> tuple[list[str], list[str]]:
        return [n.column for n in self.numbers], [c.column for c in self.categories]

    @property
    def numeric_inputs(self) -> dict[str, tuple[int, Scale]]:
        values = {n.column: (p, n.scale) for p, n in enumerate(self.numbers) if n.part == "value"}
        return {
            name: values[name]
            for name, c in self._used.items()
            if c.type == "numeric" and name in values
        }

    @property
    def columns(self) -> list[Column]:
        return self.schema.features

    @property
    def vocabularies(self) -> dict[str, list[str]]:
        return {category.column: category.keys for category in self.categories}

    @property
    def text_models(self) -> list[TextModel]:
        return self.texts

    @cached_property
    def _used(self) -> dict[str, Column]:
        return {column.name: column for column in self.schema.used_features}

    def _encode_block(self, rows: Rows, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        numbers = np.empty((len(self.numbers), len(index)), np.float32)
        codes = np.empty((len(self.categories), len(index)), np.int32)
        features, flagged = rows.columns, {n.column for n in self.numbers if n.part == "missing"}
        texts = {model.column: scored(features[model.column][index], model) for model in self.texts}
        inputs: list[Input] = [*self.numbers, *self.categories]
        for fitted, out in zip(inputs, chain(numbers, codes), strict=True):
            column = self._used[name := fitted.column]
            values = texts[name] if name in texts else features[name][index]
            out[:] = _column_type(column.type).encode(column, fitted, values)
            if name not in flagged and not isinstance(values, Coded):
                if blanks := np.count_nonzero(np.isnan(values)):
                    blank = f"{quoted(name)} is missing, unlike in training, and takes the median"
                    add_warning(ShiftWarning(blank), int(blanks))
                flagged.add(name)
        return numbers.T, codes.T

    def summary_values(
        self, rows: Rows, index: np.ndarray, codes: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Measure a category by its code, and text by its length."""
        coded, found = dict(zip(self.vocabularies, codes.T, strict=True)), {}
        for name in self._used:
            values = rows.columns[name][index]
            if isinstance(values, Coded):
                filled = values.sizes if isinstance(values, Texts) else coded[name]
                values = np.where(values.codes < 0, np.nan, filled)
            found[name] = values
        return found

    def from_summary_values(self, measured: dict[str, np.ndarray]) -> Features:
        features: dict[str, Values] = dict(measured)
        for name, keys in self.vocabularies.items():
            codes = np.nan_to_num(measured[name], nan=-1).astype(np.int32)
            features[name] = Coded(codes, [RARE, *keys])
        return features | {m.column: background_texts(m, measured[m.column]) for m in self.texts}

    def onnx_inputs(self, graph: Any, settings: DatasetConfig) -> tuple[Any, Any]:
        from mlpx.data.columns.cells import missing_by_column

        missing = missing_by_column(settings.missing, self.schema.names)
        raw = {
            name: _column_type(column.type).onnx_input(graph, column, missing[name])
            for name, column in self._used.items()
        }

        def joined(inputs: Sequence[Input]) -> Any:
            pairs = ((self._used[fitted.column], fitted) for fitted in inputs)
            parts = [
                _column_type(c.type).onnx_encode(c, fitted, raw[c.name], missing[c.name])
                for c, fitted in pairs
            ]
            return parts[0].__array_namespace__().concat(parts, axis=1) if parts else None

        numbers, scales = joined(self.numbers), [number.scale for number in self.numbers]
        return apply_scales(numbers, scales) if scales else None, joined(self.categories)

    def json_schema(self) -> dict[str, Any]:
        inputs: list[Input] = [*self.numbers, *self.categories]
        first = {fitted.column: fitted for fitted in reversed(inputs)}
        first |= {number.column: number for number in self.numbers if number.part == "value"}
        cells = {n: _column_type(c.type).json_schema(first[n]) for n, c in self._used.items()}
        about = "A row is an object with all these columns; null is a blank. Others are ignored."
        return {
            "type": "object",
            "description": about,
            "properties": {
                n: cell | {"type": [*cell["type"], "null"]} for n, cell in cells.items()
            },
            "required": list(cells),
            "examples": [{name: cell["examples"][0] for name, cell in cells.items()}],
        }

    def to_json(self) -> dict[str, Any]:
        inputs = asdict(self, dict_factory=to_stored)
        schema, mean_weight = inputs.pop("schema"), inputs.pop("mean_weight")
        return {"inputs": inputs, "layout": schema, "mean_weight": mean_weight}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        inputs = stored["inputs"]
        return cls(
            Schema.from_json(stored["layout"]),
            [NumberInput(**each | {"scale": Scale(**each["scale"])}) for each in inputs["numbers"]],
            [CategoryInput(**each) for each in inputs["categories"]],
            [TextModel(**each) for each in inputs.get("texts", ())],
            stored["mean_weight"],
            tuple(map(tuple, inputs.get("crosses", ()))),
        )
