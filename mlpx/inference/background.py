"""Made-up rows that stand for "not known", drawn from the summary of the training columns."""

import numpy as np

from mlpx.data.background import LEVELS
from mlpx.data.encoder import Encoder
from mlpx.data.features import Features, TableInputs
from mlpx.data.rows import Coded, Rows, Values
from mlpx.data.summary import Summary, array_names, category_keys
from mlpx.data.text.values import stand_ins
from mlpx.inference.shapley import Inputs
from mlpx.warnings import Oddities

RARE = "\0"  # A category that is in no vocabulary.


def column_names(encoder: Encoder) -> list[str]:
    """The columns that the model uses, in the training file's order."""
    if not encoder.layout:
        return array_names(encoder.inputs.widths[0])
    return [column.name for column in encoder.layout.features if column.kind != "ignored"]


def input_owners(encoder: Encoder, names: list[str]) -> Inputs:
    """For each of the network's numbers, and of its codes, its column's place in `names`."""
    inputs, places = encoder.inputs, {name: place for place, name in enumerate(names)}
    owners = inputs.owners if isinstance(inputs, TableInputs) else (column_names(encoder), [])
    numbers, codes = (np.array([places[name] for name in each], int) for each in owners)
    return numbers, codes


def typical_rows(encoder: Encoder, summary: Summary) -> Inputs:
    if summary.median_row:
        return encoded(encoder, np.tile(np.array(summary.median_row, float), (len(LEVELS), 1)))
    typical = {column.name: np.array(column.typical, float) for column in summary.columns}
    return encoded(encoder, as_features(encoder, typical))


def as_features(encoder: Encoder, measured: dict[str, np.ndarray]) -> Features:
    """From the summary's form, in which a category is its code, to that of rows which were read."""
    if not encoder.layout:
        return np.column_stack([measured[name] for name in column_names(encoder)])
    features: dict[str, Values] = dict(measured)
    for name, keys in category_keys(encoder).items():
        features[name] = Coded(
            np.nan_to_num(measured[name], nan=-1).astype(np.int32), [RARE, *keys]
        )
    for model in encoder.text_models:
        features[model.column] = stand_ins(model, measured[model.column])
    return features


def encoded(encoder: Encoder, features: Features) -> Inputs:
    count = len(features if isinstance(features, np.ndarray) else next(iter(features.values())))
    return encoder.features(Rows(count, features), np.arange(count), Oddities())


def as_floats(numbers: np.ndarray) -> np.ndarray:
    """Pixels that the encoder keeps as bytes, as the network reads them."""
    return numbers * np.float32(1 / 255) if numbers.dtype == np.uint8 else numbers
