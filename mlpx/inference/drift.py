"""Finds the columns in which new rows differ from the training rows.

Every comparison is of two shares, such as that of blanks. A column has drifted if one of them has
moved both beyond chance, and far enough to matter.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlpx.data.encoder.base import Encoder
from mlpx.data.rows import Rows
from mlpx.data.summary import SAMPLE_ROWS, ColumnSummary, Summary
from mlpx.errors import listed, quoted
from mlpx.inference.drift_text import reason
from mlpx.warnings import MlpxWarning, ShiftWarning

# The chance that rows from the training rows' source have any drift, or any strong drift.
FALSE_ALARMS, STRONG_FALSE_ALARMS = 0.01, 1e-5
# Moves are measured by Cohen's h. At 0.25, 50% becomes 62%, and 0% becomes 1.6%.
LEAST_MOVE = 0.25
# Values that the model has hardly met do more harm than a new mix of those that it knows.
STRONG_MOVES = {"blank": 0.6, "new": 0.6, "outside": 0.5, "tails": 0.6, "categories": 1, "below": 1}
ONLY_RISES = ("new", "outside", "tails")
FEWEST_UNASKED = 10  # Fewer rows have only the warnings about single cells.
FEWEST_FOR_MIX, MIX = 20, ("tails", "categories", "below")
WHOLE_SPAN = 0.8  # Rows that span less of a series' time than this are a stretch of it.
SAMPLE_CELLS, MOST_NAMED = 2_000_000, 5


@dataclass(frozen=True)
class Finding:
    """How one column compares with its training values."""

    column: str
    reason: str
    drifted: bool = False
    strong: bool = False
    move: float = 0.0

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column, "drifted": self.drifted, "reason": self.reason}


class Watch:
    """Keeps a random sample of the rows that pass it, and compares that with the summary."""

    def __init__(self, encoder: Encoder, summary: Summary) -> None:
        self._encoder, self._summary = encoder, summary
        self._parts: list[np.ndarray] = []  # Columns, then rows.
        self._unseen: dict[str, Counter[str]] = defaultdict(Counter)
        self._kept_share = 1.0

    @cached_property
    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def add(self, rows: Rows, index: np.ndarray, codes: np.ndarray) -> None:
        """`codes` are those of the rows in `index`."""
        width = self._encoder.widths[0] + codes.shape[1]
        most = min(max(SAMPLE_CELLS // width, 1000), SAMPLE_ROWS)
        while sum(part.shape[1] for part in self._parts) + len(index) * self._kept_share > most:
            self._kept_share /= 2
            self._parts = [p[:, self._generator.random(p.shape[1]) < 0.5] for p in self._parts]
        if self._kept_share < 1:
            kept = self._generator.random(len(index)) < self._kept_share
            index, codes = index[kept], codes[kept]
        if not len(index):
            return
        values = self._encoder.measure(rows, index, codes)
        self._parts.append(np.array([values[column.name] for column in self._summary.columns]))
        for name in self._encoder.vocabularies:
            cells: Any = rows.columns[name]
            if (unseen := values[name] == 0).any():
                self._unseen[name].update(cells.keys[code] for code in cells.codes[index[unseen]])

    def findings(self) -> list[Finding]:
        """One for each column that the model uses, in the training file's order."""
        columns, sample = self._summary.columns, np.concatenate(self._parts, axis=1)
        stretch = 0.0
        if self._summary.stretch_rows and not _spans_the_series(columns, sample):
            # The shorter a stretch of a series is, the less it is like the whole.
            rows = sample.shape[1] / self._kept_share
            stretch = math.sqrt(max(self._summary.stretch_rows / rows, 1))
        tests = sum(len(column.counts) for column in columns)
        return [
            self._finding(column, values, stretch, tests)
            for column, values in zip(columns, sample, strict=True)
        ]

    def warnings(self) -> list[MlpxWarning]:
        found = self.findings() if self._parts else []
        strong = sorted((each for each in found if each.strong), key=lambda each: -each.move)
        texts = [f"{quoted(f.column)} has drifted: {f.reason}." for f in strong[:MOST_NAMED]]
        if others := [quoted(each.column) for each in strong[MOST_NAMED:]]:
            texts.append(f"these have drifted too: {listed(others, 10)}. See mlpx drift.")
        return [ShiftWarning(text) for text in texts]

    def _finding(
        self, column: ColumnSummary, values: np.ndarray, stretch: float, tests: int
    ) -> Finding:
        own, counts = np.array(column.counts), column.count(values)
        before, now, found = column.shares(own), column.shares(counts), []
        if "new" in before:  # A category of one or two rows might well have been missed.
            before["new"] = before["new"] + before["categories"][own[1:-1] <= 2].sum()
        for kind, shares in now.items():
            sizes = [each.sum() - (kind != "blank") * each[-1] for each in (own, counts)]
            if min(sizes) < (FEWEST_FOR_MIX if kind in MIX else 1):
                continue
            slack, change = column.wander.get(kind, 0) * stretch, shares - before[kind]
            change = change - change.clip(-np.inf if kind in ONLY_RISES else -slack, slack)
            pair = before[kind].clip(0, 1), (before[kind] + change).clip(0, 1)
            moves = 2 * abs(np.arcsin(np.sqrt(pair[1])) - np.arcsin(np.sqrt(pair[0])))
            if moves.max() < LEAST_MOVE:
                continue
            # What training never had is telling, however long it lasts.
            lasts = stretch and kind != "new" and before[kind].any()
            alike = max(column.clumping, column.lasting if lasts else 1)
            evidence = _evidence(pair, [max(size / alike, 1) for size in sizes])
            moved = (moves >= LEAST_MOVE) & (evidence > math.log(tests / FALSE_ALARMS))
            sure = evidence > math.log(tests / STRONG_FALSE_ALARMS)
            strong = (sure & (moves >= STRONG_MOVES[kind]) & (kind != "blank" or change > 0)).any()
            if moved.any():
                found.append((bool(strong), kind, moves[moved].max(), abs(change * moved).argmax()))
        if not found:
            return Finding(column.name, "")
        strong, kind, move, place = max(found, key=lambda each: each[0])
        example = next((key for key, _ in self._unseen[column.name].most_common(1)), None)
        text = reason(self._encoder, column, values, kind, int(place), example)
        return Finding(column.name, text, True, strong, float(move))


def _spans_the_series(columns: list[ColumnSummary], sample: np.ndarray) -> bool:
    spans = [
        np.fmax.reduce(values) - np.fmin.reduce(values)
        >= WHOLE_SPAN * (column.marks[2] - column.marks[1])
        for column, values in zip(columns, sample, strict=True)
        if column.form == "clock"
    ]
    return bool(spans) and all(spans)


def _evidence(shares: tuple[np.ndarray, np.ndarray], rows: list[float]) -> np.ndarray:
    """The log-likelihood ratio against one common share. Chance passes x once in about e^x."""
    common = (shares[0] * rows[0] + shares[1] * rows[1]) / sum(rows)
    total = np.zeros_like(common)
    for share, size in zip(shares, rows, strict=True):
        for part, expected in ((share, common), (1 - share, 1 - common)):
            total += size * part * np.log((part + 1e-12) / (expected.clip(0) + 1e-12))
    return total
