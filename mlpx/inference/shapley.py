"""Shapley values: what each column adds to a prediction, averaged over orders of the columns.

A *walk* starts at a background row, and swaps in the explained row's columns one by one. Each
step's change in the prediction is credited to its column. So a walk's changes add up to the row's
prediction minus the background row's, however few walks are sampled.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

EXACT_COLUMNS = 6  # Up to this many columns, the values are exact.
BOTH_WAYS_COLUMNS = 12  # Up to this many columns, each order is also walked backwards.
BLOCK_CELLS = 2**22

Inputs = tuple[np.ndarray, np.ndarray]  # A network's numbers and codes.
# Given inputs, and the explained row that each belongs to, returns their predictions.
Predict = Callable[[Inputs, np.ndarray], np.ndarray]
Effects = Float[np.ndarray, "rows columns"]


@dataclass(frozen=True)
class Shapley:
    """Holds the background rows, and the column number that each of their inputs comes from."""

    background: Inputs
    owners: Inputs
    columns: int

    @property
    def is_exact(self) -> bool:
        return self.columns <= EXACT_COLUMNS

    @property
    def rows_at_once(self) -> int:
        steps = 2**self.columns if self.is_exact else sum(map(len, self.owners))
        return max(BLOCK_CELLS // 4 // (len(self.background[0]) * steps), 1)

    def effects(
        self,
        rows: Inputs,
        predict: Predict,
        starts: Float[np.ndarray, "rows background"],
        ends: Float[np.ndarray, " rows"],
    ) -> Effects:
        """Return Shapley values, given the background's predictions (`starts`) and the rows'."""
        given = rows, self._differing(rows), predict, starts, ends
        if self.is_exact:
            return self._enumerated(*given)
        ways = [self._orders] + [self._orders[:, ::-1]] * (self.columns <= BOTH_WAYS_COLUMNS)
        return np.mean([self._walked(*given, orders) for orders in ways], axis=0)

    def _enumerated(
        self,
        rows: Inputs,
        differs: np.ndarray,
        predict: Predict,
        starts: np.ndarray,
        ends: np.ndarray,
    ) -> Effects:
        """Compute exact values from every subset of columns. A subset is a bit mask."""
        count, bits = self.columns, 1 << np.arange(self.columns)
        sets = np.arange(2**count)
        members, changing = (sets[:, None] & bits) > 0, (differs @ bits)[..., None]
        acting = sets & changing  # A column in which both rows agree changes nothing.
        predictions = np.where(acting == 0, starts[..., None], ends[:, None, None])
        row, other, taken = np.nonzero((acting == sets) & (sets > 0) & (sets != changing))
        predictions[row, other, taken] = self._mixed(
            rows, row, other, lambda part: members[taken[part]], predict
        )
        predictions = np.take_along_axis(predictions, acting, 2).mean(1)
        weights = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
        effects = []
        for bit, holds in zip(bits, members.T, strict=True):
            gains = predictions[:, sets[~holds] | bit] - predictions[:, ~holds]
            effects.append((gains * weights[members[~holds].sum(1)]).sum(1))
        return np.column_stack(effects)

    def _walked(
        self,
        rows: Inputs,
        differs: np.ndarray,
        predict: Predict,
        starts: np.ndarray,
        ends: np.ndarray,
        orders: np.ndarray,
    ) -> Effects:
        """Estimate the values from one walk for each background row."""
        step_of_column = orders.argsort(1)  # The step at which each column is swapped in.
        changes = np.take_along_axis(differs, orders[None], 2)
        so_far = changes.cumsum(2)
        # Predictions by number of changes. A step to an equal value is skipped, and the last is
        # known.
        predictions = np.empty((*starts.shape, self.columns + 1))
        predictions[:], predictions[..., 0] = ends[:, None, None], starts
        row, other, step = np.nonzero(changes & (so_far < so_far[..., -1:]))
        predictions[row, other, so_far[row, other, step]] = self._mixed(
            rows, row, other, lambda part: step_of_column[other[part]] <= step[part, None], predict
        )
        gains = np.diff(np.take_along_axis(predictions, so_far, 2), prepend=starts[..., None])
        return np.take_along_axis(gains, step_of_column[None], 2).mean(1)

    @cached_property
    def _orders(self) -> np.ndarray:
        """Antithetic orders: half are the others reversed, which balances every pair of columns."""
        half = np.tile(np.arange(self.columns), (len(self.background[0]) // 2, 1))
        half = np.random.default_rng(0).permuted(half, axis=1)
        return np.concatenate([half, half[:, ::-1]])

    def _differing(self, rows: Inputs) -> Bool[np.ndarray, "rows background columns"]:
        differs = np.zeros((self.columns, len(rows[0]), len(self.background[0])), bool)
        for inputs, others, owners in zip(rows, self.background, self.owners, strict=True):
            for position, column in enumerate(owners):
                differs[column] |= inputs[:, position, None] != others[:, position]
        return np.moveaxis(differs, 0, 2)

    def _mixed(
        self,
        rows: Inputs,
        row: np.ndarray,
        other: np.ndarray,
        taken: Callable[[slice], Bool[np.ndarray, "mixes columns"]],
        predict: Predict,
    ) -> np.ndarray:
        """Predict the background rows `other`, with the `taken` columns from the rows `row`."""
        predictions, step = np.empty(len(row)), max(BLOCK_CELLS // sum(map(len, self.owners)), 1)
        for part in (slice(start, start + step) for start in range(0, len(row), step)):
            columns = taken(part)
            numbers, codes = (
                np.where(columns[:, owners], inputs[row[part]], others[other[part]])
                for inputs, others, owners in zip(rows, self.background, self.owners, strict=True)
            )
            predictions[part] = predict((numbers, codes), row[part])
        return predictions
