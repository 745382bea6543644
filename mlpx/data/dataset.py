"""A dataset: all the rows that a run's settings name, and the scheme by which to split them."""

from dataclasses import dataclass, field, replace

import numpy as np

from mlpx.config.guess import Guess
from mlpx.data.rows import Coded, Rows, Values
from mlpx.data.schema import Column, Schema
from mlpx.data.store import Store
from mlpx.errors import quoted
from mlpx.warnings import MlpxWarning


@dataclass(frozen=True)
class Scheme:
    """The splitting scheme, as typed or guessed. The default is a random split."""

    group: str | None = None
    clock: list[str] = field(default_factory=list)  # The time column, and any that break its ties.
    file_order: bool = False
    copies: bool = False  # Duplicates of a row stay in the same part.
    new_rows_only: bool = False  # Rows that `model.init_from` has trained on are never held out.
    # The split of migrated runs: cuts may separate equal times, groups are not stratified, and rows
    # without an ID form one group.
    plain: bool = False

    def __str__(self) -> str:
        clauses = {
            f"by {quoted(self.group)}": self.group,
            f"in order of {quoted(', '.join(self.clock))}": self.clock,
            "in order of the file": self.file_order,
            "with duplicate rows kept together": self.copies and not self.group,
        }
        return " and ".join(clause for clause, holds in clauses.items() if holds)


@dataclass(frozen=True)
class Dataset:
    """The rows of the main file, and of any separate validation and test files."""

    name: str
    rows: Rows
    store: Store
    validation: Rows | None = None
    test: Rows | None = None
    spellings: dict[str, str] = field(default_factory=dict)  # Each label as the file spells it.
    path: str | None = None  # An absolute path.
    fingerprint: str = ""
    guesses: list[Guess] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[MlpxWarning] = field(default_factory=list)

    # Only a table has these.
    schema: Schema | None = None
    text_labels: bool = False  # The format has dtypes, and the labels are text, even "1".
    group_column: Coded | None = None  # The values of dataset.group.
    order_column: np.ndarray | None = None  # The values of dataset.order_by.
    ignored: dict[str, Values] = field(default_factory=dict)  # IDs and dates that are not features.
    line_word: str = "row"  # What messages call an entry of `Rows.lines`: "row" or "line".
    frame: bool = False  # Whether it is a data frame from Python.

    # These are set while a run is prepared.
    # The lines whose targets were left out as outliers.
    outlier_lines: list[int] = field(default_factory=list)
    scheme: Scheme = field(default_factory=Scheme)
    groups: np.ndarray | None = None  # Each row's group. A group stays in one part.
    times: np.ndarray | None = None  # A time for each row. The latest rows are held out.
    noisy_targets: list[Values] | None = None  # The targets after dataset.label_noise.

    def rows_of(self, part: str) -> Rows:
        """Return the rows of the file that holds the validation or the test part."""
        return getattr(self, part) or self.rows

    @property
    def training_rows(self) -> Rows:
        """The main file with the labels that the networks train on."""
        return replace(self.rows, targets=self.noisy_targets or self.rows.targets)

    @property
    def features(self) -> list[Column]:
        return self.schema.features if self.schema else []

    @property
    def date_columns(self) -> list[str]:
        return [column.name for column in self.features if column.type == "date"]

    @property
    def every_column(self) -> dict[str, Values]:
        """A table's features and ignored columns, sorted so that their order cannot matter."""
        return dict(sorted((self.ignored | self.rows.columns).items()))

    @property
    def lines(self) -> np.ndarray:
        return np.arange(1, self.rows.count + 1) if self.rows.lines is None else self.rows.lines

    @property
    def target_names(self) -> list[str]:
        if self.schema:
            return [column.name for column in self.schema.targets]
        count = len(self.rows.targets)
        return ["y"] if count == 1 else [f"y{n}" for n in range(count)]

    def without_outliers(self, lines: list[int]) -> "Dataset":
        if not lines:
            return self
        gone = np.isin(self.lines, lines)
        targets: list[Values] = [
            self.store.keep(np.where(gone, np.nan, np.asarray(target)))
            for target in self.rows.targets
        ]
        return replace(self, rows=replace(self.rows, targets=targets), outlier_lines=lines)
