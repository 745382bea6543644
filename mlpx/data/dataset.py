"""A dataset: all the rows that a run's settings name, before they are split."""

from dataclasses import dataclass, field, replace

import numpy as np

from mlpx.config.guess import Guess
from mlpx.data.rows import Coded, Rows, Values
from mlpx.data.schema import Layout
from mlpx.data.store import Store
from mlpx.warnings import MlpxWarning


@dataclass(frozen=True)
class Source:
    """All the rows that a dataset's settings name, before they are split."""

    name: str
    rows: Rows
    store: Store
    validation: Rows | None = None
    test: Rows | None = None
    layout: Layout | None = None  # Only a table has one.
    spellings: dict[str, str] = field(default_factory=dict)  # From a label's key, as it was typed.
    text_labels: bool = False  # The file has types, and its labels are text, even "1".
    groups: Coded | None = None  # The column that dataset.group names.
    order: np.ndarray | None = None  # The column that dataset.order_by names.
    ignored: dict[str, Values] = field(default_factory=dict)  # No features, but IDs or dates.
    line_word: str = "row"  # What the file's `Rows.lines` count.
    path: str | None = None  # Absolute.
    fingerprint: str = ""
    frame: bool = False  # It is a table that came from Python.
    guesses: list[Guess] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[MlpxWarning] = field(default_factory=list)

    @property
    def every_column(self) -> dict[str, Values]:
        """A table's features and ignored columns, sorted so that the file's order is moot."""
        assert isinstance(self.rows.features, dict)
        return dict(sorted((self.ignored | self.rows.features).items()))

    @property
    def lines(self) -> np.ndarray:
        return np.arange(1, self.rows.count + 1) if self.rows.lines is None else self.rows.lines

    def without_targets_at(self, lines: list[int]) -> "Source":
        if not lines:
            return self
        gone = np.isin(self.lines, lines)
        targets: list[Values] = [
            self.store.keep(np.where(gone, np.nan, np.asarray(own))) for own in self.rows.targets
        ]
        return replace(self, rows=replace(self.rows, targets=targets))

    @property
    def target_names(self) -> list[str]:
        if self.layout:
            return [column.name for column in self.layout.targets]
        count = len(self.rows.targets)
        return ["y"] if count == 1 else [f"y{n}" for n in range(count)]
