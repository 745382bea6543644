"""Gives a run's text columns their models, and each row scores from a model that never saw it."""

from dataclasses import replace

import numpy as np

from mlpx.config.schema import Config
from mlpx.data.encoder import Encoded, Encoder
from mlpx.data.rows import Rows, Values, scorable
from mlpx.data.split.folds import Fold, cross_folds
from mlpx.data.split.split import Partition
from mlpx.data.statistics import sample_rows
from mlpx.data.text.values import Texts
from mlpx.errors import UsageError
from mlpx.tasks import Task
from mlpx.warnings import Oddities

INNER_FOLDS = 5


def with_text_scores(
    split: Partition, task: Task, config: Config, stored: Encoder | None = None
) -> Partition:
    """A `stored` encoder keeps its models. Only the rows that they learnt need other scores."""
    source, rows = split.source, split.subset.rows
    features = rows.features if isinstance(rows.features, dict) else {}
    columns = {name: values for name, values in features.items() if isinstance(values, Texts)}
    if not columns:
        return split
    from mlpx.data.text import fit as text_fit  # It imports SciPy.

    index = scorable(rows, split.subset.index)
    outcomes = text_fit.outcomes_of(rows, index, task.target_kind == "numbers")
    if stored:
        known = {model.column: model.fitted_to for model in stored.text_models}
        same = (
            n for n, v in columns.items() if known.get(n) == text_fit.digest(v, index, outcomes)
        )
        columns = {name: columns[name] for name in same}
    folds, sample = _folds(split, index, config), index[sample_rows(len(index))]
    fitted = {n: text_fit.cross_fit(n, rows, index, folds, outcomes, source.store) for n in columns}
    if not stored:
        assert source.layout
        asked = {column.name for column in source.layout.features if column.asked}
        kept = {
            name: texts
            for name, texts in fitted.items()
            if name in asked or text_fit.tells_target(texts[sample], outcomes(sample))
        }
        # With nothing else to learn from, the scores will show how little the text says.
        fitted = kept if kept or len(features) > len(columns) else fitted
    return _with_columns(split, dict(fitted))


def numbers_as_new(split: Partition, encoder: Encoder, train: Encoded) -> np.ndarray:
    """The training rows' numbers as a later file would give them: by the text models themselves."""
    if not encoder.text_models:
        return train.numbers
    rows = split.source.rows
    assert isinstance(rows.features, dict)
    texts = {n: replace(v, scores=None) for n, v in rows.features.items() if isinstance(v, Texts)}
    rows = replace(rows, features=rows.features | texts)
    return encoder.features(rows, train.places, Oddities(), split.source.store)[0]


def _folds(split: Partition, index: np.ndarray, config: Config) -> list[Fold]:
    """The networks' own folds, and further ones for the rows that those never hold.

    They are of row numbers. The further ones keep groups together too, and learn no held row.
    """
    every, learnt = split.parts["train"][1], split.subset.index
    folds = [Fold(learnt[f.train], every[f.held]) for f in split.folds.folds if len(f.held)]
    if not len(rest := np.setdiff1d(index, every[split.folds.held])):
        return folds
    holdout, seed = split.holdout._replace(order=None), config.dataset.split_seed
    try:
        inner = cross_folds(rest, holdout, None, INNER_FOLDS, 1 / INNER_FOLDS, seed)
    except UsageError:  # One row or one group: there is nothing else to learn from.
        return [*folds, Fold(rest[:0], rest)]
    return folds + [Fold(rest[fold.train], rest[fold.held]) for fold in inner]


def _with_columns(split: Partition, columns: dict[str, Values]) -> Partition:
    """The columns take the place of the training file's, wherever the partition has its rows."""
    old, subset = split.source.rows, split.subset

    def renewed(rows: Rows) -> Rows:
        assert isinstance(rows.features, dict)
        return replace(rows, features=rows.features | columns)

    new = renewed(old)
    return split._replace(
        source=replace(split.source, rows=new),
        parts={part: (new if r is old else r, index) for part, (r, index) in split.parts.items()},
        subset=subset._replace(rows=new if subset.rows is old else renewed(subset.rows)),
    )
