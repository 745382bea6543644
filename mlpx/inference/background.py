"""Background rows for Shapley values, which are synthesised from the run's summary."""

import numpy as np

from mlpx.data.background import LEVELS
from mlpx.data.encoder.base import Encoder
from mlpx.data.rows import Features, Rows
from mlpx.data.summary import Summary
from mlpx.inference.shapley import Inputs
from mlpx.warnings import Warnings


def input_owners(encoder: Encoder, names: list[str]) -> Inputs:
    """Return the index in `names` of the column that each number, and each code, comes from."""
    positions = {name: position for position, name in enumerate(names)}
    numbers, codes = (np.array([positions[n] for n in each], int) for each in encoder.input_columns)
    return numbers, codes


def background_rows(encoder: Encoder, summary: Summary) -> Inputs:
    if summary.median_row:
        return encoded(encoder, np.tile(np.array(summary.median_row, float), (len(LEVELS), 1)))
    typical = {column.name: np.array(column.typical, float) for column in summary.columns}
    return encoded(encoder, encoder.from_summary_values(typical))


def encoded(encoder: Encoder, features: Features) -> Inputs:
    count = len(features if isinstance(features, np.ndarray) else next(iter(features.values())))
    with Warnings():  # The rows are synthetic, so their warnings would only mislead.
        return encoder.encode(Rows(count, features), np.arange(count))
