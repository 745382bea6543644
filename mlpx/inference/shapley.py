"""Shapley effects: what each column adds to an answer, averaged over the orders of the columns.

A *walk* starts at a background row, and takes on the explained row's columns one by one. Each step
changes the answer, and that change goes to the step's column. So a walk's changes add up to the
row's answer less the background row's, however few walks are taken.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

EXACT_COLUMNS = 6  # Up to here, every order counts.
BOTH_WAYS_COLUMNS = 12  # Up to here, each order is walked backwards too.
BLOCK_CELLS = 2**22

Inputs = tuple[np.ndarray, np.ndarray]  # A network's numbers and codes.
# Given some inputs, and for each which explained row it is for, gives their answers.
Answering = Callable[[Inputs, np.ndarray], np.ndarray]
Effects = Float[np.ndarray, "rows columns"]


@dataclass(frozen=True)
class Game:
    """The background rows, and the column, by number, that each of their inputs comes from."""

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
        answering: Answering,
        starts: Float[np.ndarray, "rows background"],
        ends: Float[np.ndarray, " rows"],
    ) -> Effects:
        """`starts` are the answers for the background rows, and `ends` those for the `rows`."""
        given = rows, self._differing(rows), answering, starts, ends
        if self.is_exact:
            return self._enumerated(*given)
        ways = [self._orders] + [self._orders[:, ::-1]] * (self.columns <= BOTH_WAYS_COLUMNS)
        return np.mean([self._walked(*given, orders) for orders in ways], axis=0)

    def _enumerated(
        self,
        rows: Inputs,
        differs: np.ndarray,
        answering: Answering,
        starts: np.ndarray,
        ends: np.ndarray,
    ) -> Effects:
        """From the answer for every set of columns. A set is a number, with a bit a column."""
        count, bits = self.columns, 1 << np.arange(self.columns)
        sets = np.arange(2**count)
        members, changing = (sets[:, None] & bits) > 0, (differs @ bits)[..., None]
        acting = sets & changing  # A column in which both rows agree changes nothing.
        answers = np.where(acting == 0, starts[..., None], ends[:, None, None])
        row, other, taken = np.nonzero((acting == sets) & (sets > 0) & (sets != changing))
        answers[row, other, taken] = self._mixed(
            rows, row, other, lambda part: members[taken[part]], answering
        )
        answers = np.take_along_axis(answers, acting, 2).mean(1)
        chances = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
        effects = []
        for bit, holds in zip(bits, members.T, strict=True):
            gains = answers[:, sets[~holds] | bit] - answers[:, ~holds]
            effects.append((gains * chances[members[~holds].sum(1)]).sum(1))
        return np.column_stack(effects)

    def _walked(
        self,
        rows: Inputs,
        differs: np.ndarray,
        answering: Answering,
        starts: np.ndarray,
        ends: np.ndarray,
        orders: np.ndarray,
    ) -> Effects:
        """From one walk for each background row."""
        turns = orders.argsort(1)  # At which step each column is taken.
        changes = np.take_along_axis(differs, orders[None], 2)
        so_far = changes.cumsum(2)
        # After so many changes. A step to an equal value is skipped, and the last one is known.
        answers = np.empty((*starts.shape, self.columns + 1))
        answers[:], answers[..., 0] = ends[:, None, None], starts
        row, other, step = np.nonzero(changes & (so_far < so_far[..., -1:]))
        answers[row, other, so_far[row, other, step]] = self._mixed(
            rows, row, other, lambda part: turns[other[part]] <= step[part, None], answering
        )
        gains = np.diff(np.take_along_axis(answers, so_far, 2), prepend=starts[..., None])
        return np.take_along_axis(gains, turns[None], 2).mean(1)

    @cached_property
    def _orders(self) -> np.ndarray:
        """Half are the others backwards, so each column is as often before another as after it."""
        half = np.tile(np.arange(self.columns), (len(self.background[0]) // 2, 1))
        half = np.random.default_rng(0).permuted(half, axis=1)
        return np.concatenate([half, half[:, ::-1]])

    def _differing(self, rows: Inputs) -> Bool[np.ndarray, "rows background columns"]:
        differs = np.zeros((self.columns, len(rows[0]), len(self.background[0])), bool)
        for own, others, owners in zip(rows, self.background, self.owners, strict=True):
            for place, column in enumerate(owners):
                differs[column] |= own[:, place, None] != others[:, place]
        return np.moveaxis(differs, 0, 2)

    def _mixed(
        self,
        rows: Inputs,
        row: np.ndarray,
        other: np.ndarray,
        taken: Callable[[slice], Bool[np.ndarray, "mixes columns"]],
        answering: Answering,
    ) -> np.ndarray:
        """The answers for background rows `other`, with the `taken` columns of the rows `row`."""
        answers, step = np.empty(len(row)), max(BLOCK_CELLS // sum(map(len, self.owners)), 1)
        for part in (slice(start, start + step) for start in range(0, len(row), step)):
            columns = taken(part)
            numbers, codes = (
                np.where(columns[:, owners], own[row[part]], others[other[part]])
                for own, others, owners in zip(rows, self.background, self.owners, strict=True)
            )
            answers[part] = answering((numbers, codes), row[part])
        return answers
