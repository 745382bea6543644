"""Finds the pair of columns, if any, that each fold's networks get as a feature cross."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from jaxtyping import Float, Int

from mlpx.config.guess import Guess
from mlpx.data.dataset import Dataset
from mlpx.data.encoder.base import Crosses
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.rows import scorable
from mlpx.data.split.split import Split
from mlpx.data.statistics import SAMPLE_ROWS, outcomes
from mlpx.errors import quoted
from mlpx.nn.cross import SIDE, grid_edges
from mlpx.warnings import Warnings

COARSE_SIDE = 16  # A network learns about this much of a pair's detail without a cross.
MAX_COLUMNS = 16  # Only the columns that explain most on their own are paired.
PRIOR_ROWS = 5  # A cell's mean is shrunk as if it had this many more rows, all of 0.
MIN_Z_SCORE = 4

Cells = Int[np.ndarray, " rows"]
Residuals = Float[np.ndarray, "targets rows"]


def find_crosses(
    dataset: Dataset, split: Split, encoder: TableEncoder, leaks: list[str]
) -> Crosses:
    """Return each fold's pair, or none, as positions among the numbers and then the codes."""
    rows, (numbers, continuous, categories) = dataset.training_rows, encoder.widths
    # A cell that only recognises a group or a period would not help to predict another.
    if not rows.targets or dataset.groups is not None or dataset.times is not None:
        return ()
    names, crosses = [name for part in encoder.input_columns for name in part], []
    usable = *range(continuous), *range(numbers, numbers + len(categories))
    positions = [position for position in usable if names[position] not in leaks]
    for fold in split.folds:
        train = scorable(dataset.rows, fold.train)
        sample = train[:: 1 + len(train) // SAMPLE_ROWS]
        with Warnings():
            inputs = np.hstack(encoder.encode(rows, sample), dtype=np.float32).T[positions]
        crosses.append(tuple(positions[n] for n in best_pair(inputs, outcomes(rows, sample).T)))
    return tuple(crosses) if any(crosses) else ()


def best_pair(inputs: Float[np.ndarray, "columns rows"], targets: Residuals) -> tuple[int, ...]:
    """Return the pair whose grid predicts most that its columns and a coarse grid leave over."""
    fine = np.array([grid_edges(values).searchsorted(values) for values in inputs])
    explained = [_leave_one_out_gains(cells, targets).sum() for cells in fine]
    columns = sorted(np.argsort(explained, kind="stable")[-MAX_COLUMNS:].tolist())
    for column in columns * 3:  # Backfit an additive model.
        targets = targets - _means(fine[column], targets, PRIOR_ROWS)
    merged = {n: fine[n].max() // COARSE_SIDE + 1 for n in columns}
    gains: dict[tuple[int, ...], float] = {(): 0}
    for a, b in combinations(columns, 2):
        if merged[a] > 1 or merged[b] > 1:
            rest = targets - _means(fine[a] // merged[a] * SIDE + fine[b] // merged[b], targets)
            by_row = _leave_one_out_gains(fine[a] * SIDE + fine[b], rest)
            if by_row.sum() > MIN_Z_SCORE * np.sqrt((by_row**2).sum()):
                gains[a, b] = by_row.sum()
    return max(gains, key=lambda pair: gains[pair])


def cross_guesses(encoder: TableEncoder) -> Iterator[Guess]:
    names = [quoted(n.column) + f" ({n.part})" * (n.part != "value") for n in encoder.numbers]
    names += [quoted(category.column) for category in encoder.categories]
    for (a, b), count in Counter(filter(None, encoder.crosses)).items():
        folds = len(encoder.crosses)
        pair = f"{names[a]} by {names[b]}" + f" in {count} of {folds} folds" * (count < folds)
        yield Guess("model.cross", True, "crossed in a grid", "model.cross=false", pair)


def _sums(cells: Cells, values: Residuals) -> tuple[Residuals, Cells]:
    """Return, for each row, the sum over its cell and the number of rows in that."""
    return np.array([np.bincount(cells, each)[cells] for each in values]), np.bincount(cells)[cells]


def _means(cells: Cells, values: Residuals, prior_rows: int = 0) -> Residuals:
    sums, counts = _sums(cells, values)
    return sums / (counts + prior_rows)


def _leave_one_out_gains(cells: Cells, values: Residuals) -> Float[np.ndarray, " rows"]:
    """Return how far each row's squared error falls when the rest of its cell predicts it."""
    sums, counts = _sums(cells, values)
    predicted = (sums - values) / (counts - 1 + PRIOR_ROWS)
    return (values**2 - (values - predicted) ** 2).sum(0)
