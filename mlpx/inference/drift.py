"""Detects drift: the columns in which new rows differ from the training rows.

Every test compares two proportions, such as those of missing values. A column has drifted if one
has changed both significantly, and by enough to matter.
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

# The false-alarm rates for any drift, and for strong drift.
FALSE_ALARMS, STRONG_FALSE_ALARMS = 0.01, 1e-5
# Effect sizes are Cohen's h. At 0.25, 50% becomes 62%, and 0% becomes 1.6%.
MIN_EFFECT_SIZE = 0.25
# Values that the model has hardly seen do more harm than a new mix of familiar ones.
STRONG_EFFECT_SIZES = {
    "blank": 0.6,
    "new": 0.6,
    "outside": 0.5,
    "tails": 0.6,
    "categories": 1,
    "below": 1,
}
ONLY_RISES = ("new", "outside", "tails")
MIN_MONITORED_ROWS = 10  # With fewer rows, drift is not checked automatically.
MIN_FOR_MIX, MIX = 20, ("tails", "categories", "below")
WHOLE_SPAN = 0.8  # Rows that span less of a series' time than this are treated as one window of it.
SAMPLE_CELLS, MAX_NAMED = 2_000_000, 5


@dataclass(frozen=True)
class Finding:
    """How one column compares with its training values."""

    column: str
    reason: str
    drifted: bool = False
    strong: bool = False
    effect_size: float = 0.0

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column, "drifted": self.drifted, "reason": self.reason}


class DriftMonitor:
    """Keeps a random sample of the rows that it is shown, and compares that with the summary."""

    def __init__(self, encoder: Encoder, summary: Summary) -> None:
        self._encoder, self._summary = encoder, summary
        self._parts: list[np.ndarray] = []  # Each has the shape [columns, rows].
        self._unseen: dict[str, Counter[str]] = defaultdict(Counter)
        self._kept_share = 1.0

    @cached_property
    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def add(self, rows: Rows, index: np.ndarray, codes: np.ndarray) -> None:
        """Show it the rows in `index`, with their category `codes`."""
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
        values = self._encoder.summary_values(rows, index, codes)
        self._parts.append(np.array([values[column.name] for column in self._summary.columns]))
        for name in self._encoder.vocabularies:
            cells: Any = rows.columns[name]
            if (unseen := values[name] == 0).any():
                self._unseen[name].update(cells.keys[code] for code in cells.codes[index[unseen]])

    def findings(self) -> list[Finding]:
        """Return a finding for each column that the model uses, in the training file's order."""
        columns, sample = self._summary.columns, np.concatenate(self._parts, axis=1)
        window = 0.0
        if self._summary.stretch_rows and not _spans_the_series(columns, sample):
            # The shorter a window of a series is, the more it differs from the whole.
            rows = sample.shape[1] / self._kept_share
            window = math.sqrt(max(self._summary.stretch_rows / rows, 1))
        tests = sum(len(column.counts) for column in columns)
        return [
            self._finding(column, values, window, tests)
            for column, values in zip(columns, sample, strict=True)
        ]

    def warnings(self) -> list[MlpxWarning]:
        found = self.findings() if self._parts else []
        strong = sorted((each for each in found if each.strong), key=lambda each: -each.effect_size)
        texts = [f"{quoted(f.column)} has drifted: {f.reason}." for f in strong[:MAX_NAMED]]
        if others := [quoted(each.column) for each in strong[MAX_NAMED:]]:
            texts.append(f"these have drifted too: {listed(others, 10)}. See mlpx drift.")
        return [ShiftWarning(text) for text in texts]

    def _finding(
        self, column: ColumnSummary, values: np.ndarray, window: float, tests: int
    ) -> Finding:
        training_counts, counts = np.array(column.counts), column.count(values)
        before, now, found = column.shares(training_counts), column.shares(counts), []
        # Training might well have missed a category as rare as those with one or two rows.
        if "new" in before:
            before["new"] = before["new"] + before["categories"][training_counts[1:-1] <= 2].sum()
        for aspect, shares in now.items():
            sizes = [
                each.sum() - (aspect != "blank") * each[-1] for each in (training_counts, counts)
            ]
            if min(sizes) < (MIN_FOR_MIX if aspect in MIX else 1):
                continue
            slack = column.max_window_shift.get(aspect, 0) * window
            change = shares - before[aspect]
            change = change - change.clip(-np.inf if aspect in ONLY_RISES else -slack, slack)
            pair = before[aspect].clip(0, 1), (before[aspect] + change).clip(0, 1)
            effect_sizes = 2 * abs(np.arcsin(np.sqrt(pair[1])) - np.arcsin(np.sqrt(pair[0])))
            if effect_sizes.max() < MIN_EFFECT_SIZE:
                continue
            # Values that training never had count in full, however autocorrelated they are.
            autocorrelated = window and aspect != "new" and before[aspect].any()
            variance_inflation = max(
                column.design_effect, column.autocorrelation_factor if autocorrelated else 1
            )
            evidence = _evidence(pair, [max(size / variance_inflation, 1) for size in sizes])
            moved = (effect_sizes >= MIN_EFFECT_SIZE) & (evidence > math.log(tests / FALSE_ALARMS))
            sure = evidence > math.log(tests / STRONG_FALSE_ALARMS)
            strong = (
                sure
                & (effect_sizes >= STRONG_EFFECT_SIZES[aspect])
                & (aspect != "blank" or change > 0)
            ).any()
            if moved.any():
                found.append(
                    (bool(strong), aspect, effect_sizes[moved].max(), abs(change * moved).argmax())
                )
        if not found:
            return Finding(column.name, "")
        strong, aspect, effect_size, position = max(found, key=lambda each: each[0])
        example = next((key for key, _ in self._unseen[column.name].most_common(1)), None)
        text = reason(self._encoder, column, values, aspect, int(position), example)
        return Finding(column.name, text, True, strong, float(effect_size))


def _spans_the_series(columns: list[ColumnSummary], sample: np.ndarray) -> bool:
    spans = [
        np.fmax.reduce(values) - np.fmin.reduce(values)
        >= WHOLE_SPAN * (column.marks[2] - column.marks[1])
        for column, values in zip(columns, sample, strict=True)
        if column.form == "clock"
    ]
    return bool(spans) and all(spans)


def _evidence(shares: tuple[np.ndarray, np.ndarray], rows: list[float]) -> np.ndarray:
    """Return the log-likelihood ratio against equal proportions. Chance exceeds x once in e^x."""
    common = (shares[0] * rows[0] + shares[1] * rows[1]) / sum(rows)
    total = np.zeros_like(common)
    for share, size in zip(shares, rows, strict=True):
        for part, expected in ((share, common), (1 - share, 1 - common)):
            total += size * part * np.log((part + 1e-12) / (expected.clip(0) + 1e-12))
    return total
