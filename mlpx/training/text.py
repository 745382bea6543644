"""Fits the text columns' models, and gives each training row an out-of-fold text score."""

from dataclasses import replace

import numpy as np

from mlpx.config.schema import Config
from mlpx.data.dataset import Dataset
from mlpx.data.encoder.base import Encoded, Encoder
from mlpx.data.rows import scorable
from mlpx.data.split.folds import cross_folds
from mlpx.data.split.split import Fold, Split
from mlpx.data.statistics import sample_rows
from mlpx.data.text.values import Texts
from mlpx.errors import UsageError
from mlpx.tasks import Task

INNER_FOLDS = 5


def with_text_scores(
    dataset: Dataset, split: Split, task: Task, config: Config, stored: Encoder | None = None
) -> Dataset:
    """Add the text scores. A `stored` encoder keeps its models, and rescores their rows."""
    rows, features = dataset.training_rows, dataset.rows.columns
    columns = {name: values for name, values in features.items() if isinstance(values, Texts)}
    if not columns:
        return dataset
    from mlpx.data.text import fit as text_fit  # It imports SciPy.

    index = scorable(rows, split.subset)
    outcomes = text_fit.outcomes_of(rows, index, task.target_type == "numbers")
    if stored:
        known = {model.column: model.fitted_to for model in stored.text_models}
        same = (
            n for n, v in columns.items() if known.get(n) == text_fit.digest(v, index, outcomes)
        )
        columns = {name: columns[name] for name in same}
    folds, sample = _folds(dataset, split, index, config), index[sample_rows(len(index))]
    fitted = {
        n: text_fit.cross_fit(n, rows, index, folds, outcomes, dataset.store) for n in columns
    }
    if not stored:
        asked = {column.name for column in dataset.features if column.asked}
        kept = {
            name: texts
            for name, texts in fitted.items()
            if name in asked or text_fit.predicts_target(texts[sample], outcomes(sample))
        }
        # If text is the only feature, keep it: the scores will show how little it predicts.
        fitted = kept if kept or len(features) > len(columns) else fitted
    return replace(dataset, rows=dataset.rows.with_columns(fitted))


def inference_numbers(dataset: Dataset, encoder: Encoder, train: Encoded) -> np.ndarray:
    """Encode the training rows as new rows would be: by the final text models, not out of fold."""
    if not encoder.text_models:
        return train.numbers
    columns = dataset.rows.columns.items()
    texts = {
        name: replace(values, scores=None) for name, values in columns if isinstance(values, Texts)
    }
    return encoder.encode(dataset.rows.with_columns(texts), train.positions, dataset.store)[0]


def _folds(dataset: Dataset, split: Split, index: np.ndarray, config: Config) -> list[Fold]:
    """Return the networks' folds, plus inner folds for the rows that those never hold out.

    The inner folds also keep groups together, and train on no row that the networks hold out.
    """
    folds = [fold for fold in split.folds if len(fold.held)]
    if not len(rest := np.setdiff1d(index, split.held)):
        return folds
    try:
        given = INNER_FOLDS, 1 / INNER_FOLDS, config.dataset.split_seed
        return folds + cross_folds(rest, dataset.groups, None, None, *given)
    except UsageError:  # There is only one row or one group, so nothing is left to train on.
        return [*folds, Fold(rest[:0], rest)]
