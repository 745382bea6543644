"""The encoder for rows that are arrays of numbers, such as images."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from mlpx.config.schema import DatasetConfig
from mlpx.data.encoder.base import Encoder
from mlpx.data.rows import Features, Rows
from mlpx.data.scaling import BOUND, Scale, apply_scales
from mlpx.errors import UsageError
from mlpx.warnings import ShiftWarning, add_warning

FAR = 5  # A value this many training ranges outside the range shows that an array has other units.
WIDEST_ARRAY = 256  # A row with more values, such as an image, is summarised as a whole.


@dataclass(frozen=True)
class ArrayEncoder(Encoder):
    """Flattens each row, and scales each of its values."""

    shape: list[int]
    scales: list[Scale]  # Empty for pixels, which are all divided by 255.
    low: float
    high: float
    mean_weight: float = 1.0

    @classmethod
    def fit(cls, features: np.ndarray, train: np.ndarray, scaling: str, default: str) -> Self:
        flat = features.reshape(len(features), -1)
        low, high = float(flat.min(1)[train].min()), float(flat.max(1)[train].max())
        if scaling == "auto":
            image = features.ndim > 2 or (flat.shape[1] >= 64 and high == 255)
            if image and low >= 0 and 127 < high <= 255:
                scaling = "pixels"
            else:
                scaling = "none" if image and -1 <= low < 0.5 < high <= 1 else default
        scales = [] if scaling == "pixels" else [Scale.fit(c[train], scaling) for c in flat.T]
        return cls(list(features.shape[1:]), scales, low, high)

    @property
    def widths(self) -> tuple[int, int, tuple[int, ...]]:
        return (size := math.prod(self.shape)), size, ()

    @property
    def column_names(self) -> list[str]:
        return [f"column_{number}" for number in range(1, self.widths[0] + 1)]

    @property
    def input_columns(self) -> tuple[list[str], list[str]]:
        return self.column_names, []

    @property
    def numeric_inputs(self) -> dict[str, tuple[int, Scale]]:
        scales = self.scales or [Scale(0, 1 / 255, 0, self.low, self.high, True)] * self.widths[0]
        return dict(zip(self.column_names, enumerate(scales), strict=True))

    def _encode_block(self, rows: Rows, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Encode a block. Pixels that are bytes stay so, and the network scales them."""
        features = np.asarray(rows.features)
        shapes = [[n for n in shape if n > 1] for shape in (self.shape, features.shape[1:])]
        scrambled = min(map(len, shapes)) > 1 and shapes[0] != shapes[1]
        if features[0].size != self.widths[0] or scrambled:
            raise UsageError(
                f"the model takes rows of shape {tuple(self.shape)}, not {features.shape[1:]}."
            )
        values, codes = features[index].reshape(len(index), -1), np.empty((len(index), 0), np.int32)
        if self._is_far(values):
            far = f"the inputs are far from the training range, {self.low:g} to {self.high:g},"
            add_warning(ShiftWarning(far), len(index))
        if values.dtype == np.uint8 and not self.scales:
            return values, codes
        return self._scaled(values.astype(np.float64)), codes

    def _scaled(self, values: Any) -> Any:
        if self.scales:
            return apply_scales(values, self.scales)
        return values.clip(-BOUND, BOUND).astype(np.float32) * np.float32(1 / 255)

    def _is_far(self, values: np.ndarray) -> bool:
        """Return whether values are far outside the training range, or fill only a sliver of it."""
        low, high, span = float(values.min()), float(values.max()), self.high - self.low
        enough = len(self.shape) > 1 or not self.scales or len(values) >= 30
        shrunk = enough and 0 < high - low < span / 50
        return shrunk or max(high - self.high, self.low - low) > FAR * span

    def summary_values(
        self, rows: Rows, index: np.ndarray, codes: np.ndarray
    ) -> dict[str, np.ndarray]:
        flat = np.asarray(rows.features)[index].reshape(len(index), -1)
        if flat.shape[1] <= WIDEST_ARRAY:
            return dict(zip(self.column_names, flat.T.astype(float), strict=True))
        return {"row mean": flat.mean(1, float), "row spread": flat.std(1, float)}

    def from_summary_values(self, measured: dict[str, np.ndarray]) -> Features:
        return np.column_stack([measured[name] for name in self.column_names])

    def onnx_inputs(self, graph: Any, settings: DatasetConfig) -> tuple[Any, Any]:
        x = graph.input("input", np.float64 if self.scales else np.float32, ["rows", *self.shape])
        return self._scaled(x.reshape(-1, self.widths[0])), None

    def json_schema(self) -> dict[str, Any]:
        row: dict[str, Any] = {"type": "number"}
        for size in reversed(self.shape):
            row = {"type": "array", "items": row, "minItems": size, "maxItems": size}
        about = (
            f"A row is a list of {self.widths[0]:,} numbers. In training, they had the shape "
            f"{tuple(self.shape)} and lay between {self.low:g} and {self.high:g}."
        )
        return row | {"description": about, "examples": [np.full(self.shape, self.low).tolist()]}

    def to_json(self) -> dict[str, Any]:
        inputs = asdict(self)
        return {"inputs": inputs, "layout": None, "mean_weight": inputs.pop("mean_weight")}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        inputs = stored["inputs"]
        return cls(**inputs | {"scales": [Scale(**scale) for scale in inputs["scales"]]})


def image_shape(row_shape: list[int] | None) -> tuple[int, ...] | None:
    """Return the image shape, with any three colours first or last. Flat squares count too."""
    shape = tuple(n for n in row_shape or () if n > 1)
    if len(shape) == 1 and shape[0] >= 784 and math.isqrt(shape[0]) ** 2 == shape[0]:
        return (math.isqrt(shape[0]),) * 2
    return shape if len(shape) == 2 or (len(shape) == 3 and 3 in (shape[0], shape[2])) else None
