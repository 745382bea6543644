"""Gives a run's text columns their models, and each row scores from a model that never saw it."""

from dataclasses import replace

import numpy as np

from mlpx.config.schema import Config
from mlpx.data.dataset import Source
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
    source: Source, split: Split, task: Task, config: Config, stored: Encoder | None = None
) -> Source:
    """A `stored` encoder keeps its models. Only the rows that they learnt need other scores."""
    rows, features = source.training_rows, source.rows.columns
    columns = {name: values for name, values in features.items() if isinstance(values, Texts)}
    if not columns:
        return source
    from mlpx.data.text import fit as text_fit  # It imports SciPy.

    index = scorable(rows, split.subset)
    outcomes = text_fit.outcomes_of(rows, index, task.target_kind == "numbers")
    if stored:
        known = {model.column: model.fitted_to for model in stored.text_models}
        same = (
            n for n, v in columns.items() if known.get(n) == text_fit.digest(v, index, outcomes)
        )
        columns = {name: columns[name] for name in same}
    folds, sample = _folds(source, split, index, config), index[sample_rows(len(index))]
    fitted = {n: text_fit.cross_fit(n, rows, index, folds, outcomes, source.store) for n in columns}
    if not stored:
        asked = {column.name for column in source.features if column.asked}
        kept = {
            name: texts
            for name, texts in fitted.items()
            if name in asked or text_fit.tells_target(texts[sample], outcomes(sample))
        }
        # With nothing else to learn from, the scores will show how little the text says.
        fitted = kept if kept or len(features) > len(columns) else fitted
    return replace(source, rows=source.rows.with_columns(fitted))


def numbers_as_new(source: Source, encoder: Encoder, train: Encoded) -> np.ndarray:
    """The training rows' numbers as a later file would give them: by the text models themselves."""
    if not encoder.text_models:
        return train.numbers
    columns = source.rows.columns.items()
    texts = {name: replace(own, scores=None) for name, own in columns if isinstance(own, Texts)}
    return encoder.encode(source.rows.with_columns(texts), train.places, source.store)[0]


def _folds(source: Source, split: Split, index: np.ndarray, config: Config) -> list[Fold]:
    """The networks' own folds, and further ones for the rows that those never hold out.

    The further ones keep groups together too, and train on no row that the networks hold out.
    """
    folds = [fold for fold in split.folds if len(fold.held)]
    if not len(rest := np.setdiff1d(index, split.held)):
        return folds
    try:
        given = INNER_FOLDS, 1 / INNER_FOLDS, config.dataset.split_seed
        return folds + cross_folds(rest, source.groups, None, None, *given)
    except UsageError:  # One row or one group: there is nothing else to learn from.
        return [*folds, Fold(rest[:0], rest)]
