"""Reads a training table's columns, by inferring their types or by a run's stored schema."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from mlpx.config.guess import Guess
from mlpx.config.schema import DatasetConfig
from mlpx.data.columns.categorical import Categorical
from mlpx.data.columns.cells import Cells, FileContext
from mlpx.data.columns.registry import COLUMN_TYPES, detect, infer, parse, why_useless
from mlpx.data.columns.targets import (
    keep_labels_apart,
    with_labels,
    yes_no_column,
)
from mlpx.data.columns.unused import unused_values
from mlpx.data.guess.groups import may_name_groups
from mlpx.data.guess.identifiers import guess_codes, guess_unique_id
from mlpx.data.guess.letter_case import guess_case
from mlpx.data.guess.missing_codes import guess_in_feature, guess_in_target
from mlpx.data.read.large_text import large_text
from mlpx.data.read.table import Table
from mlpx.data.read.with_schema import read_column
from mlpx.data.rows import Coded, TargetType, Values, is_blank
from mlpx.data.schema import Column, Schema, TypeName
from mlpx.data.split.times import DAY
from mlpx.data.store import Store
from mlpx.errors import UsageError, quoted
from mlpx.tables.sheet import Sheet

ASKED_TYPES: dict[str, TypeName] = {
    "ignore": "ignored",
    **{n: column_type.name for n, column_type in COLUMN_TYPES.items()},
}
GUESSING_SPLITS = ("auto", "ordered")  # The splits that look for IDs or dates.
ROLE_TYPES: dict[str, TypeName] = {"weight": "numeric", "group": "categorical"}


class TableReader:
    """Reads a table one column at a time, and keeps the values that a run needs."""

    def __init__(self, sheet: Sheet, settings: DatasetConfig, targets: list[int]) -> None:
        self.sheet, self.store, self._targets = sheet, Store(settings.memory_gb), targets
        self._asked, self._roles = _asked_types(sheet, settings, targets)
        self.table = Table(sheet, self.store)
        as_text = {n for n, k in self._asked.items() if k in ("ignored", "categorical", "text")}
        in_use = {sheet.names[n]: raw for n, raw in enumerate(self.table.head) if n not in as_text}
        self.file = FileContext(sheet, settings, in_use, sheet.names)
        # The values of the features, the targets and the weight.
        self.values: dict[str, Values] = {}
        self._weight: Column | None = None
        self._unique: set[int] = set()  # The positions of columns of unique IDs.
        self._guesses: dict[int, list[Guess | None]] = {n: [] for n in range(len(sheet.names))}

    @property
    def guesses(self) -> list[Guess]:
        return [
            guess
            for guesses_of_column in self._guesses.values()
            for guess in guesses_of_column
            if guess
        ]

    def cells(self, position: int) -> Cells:
        return Cells(
            self.sheet.names[position], self.table.column(position), self.table.lines, self.file
        )

    def infer(self, wanted: TargetType, pool: Executor) -> Schema:
        sheet, several = self.sheet, len(self._targets) > 1
        labels = self._yes_no_targets(wanted) if several and wanted != "numbers" else []
        target_type: TargetType = "numbers" if several else wanted
        targets = labels or [self._target(position, target_type) for position in self._targets]
        others = [position for position in range(len(sheet.names)) if position not in self._targets]
        features = [column for column in pool.map(self._feature, others) if column]
        if not labels:
            codes = {code for column in features for code in column.possible_codes}
            pairs = zip(self._targets, targets, strict=True)
            targets = [self._without_codes(*pair, target_type, codes) for pair in pairs]
        return Schema(sheet.names, sheet.header, sheet.separator, features, targets, self._weight)

    def replay(self, schema: Schema, pool: Executor) -> Schema:
        """Read by a stored schema, and return it as it was before the encoder was fitted."""
        features = [column.restored() for column in schema.features]
        columns = [*schema.targets, *features, *filter(None, [schema.weight])]
        self.file.conventions |= {c.name: c.convention for c in columns if c.convention}

        def read(column: Column) -> None:
            self._keep(
                column, read_column(self.table, self._position(column, schema), column, self.file)
            )

        list(pool.map(read, (column for column in columns if column.type != "ignored")))
        return replace(schema, features=features)

    def groups(self, schema: Schema) -> Coded | None:
        if (position := self._position_of("group")) is None:
            return None
        column = next(c for c in schema.features if c.name == self.sheet.names[position])
        return Categorical().parse(column, self.cells(position))

    def order(self) -> np.ndarray | None:
        if (position := self._position_of("order_by")) is None:
            return None
        name = self.sheet.names[position]
        values = self.values.get(name)
        if not isinstance(values, np.ndarray):
            values = detect(self.cells(position))[1]
        if not isinstance(values, np.ndarray):  # This raises an error that names a cell.
            values = np.asarray(infer("numeric", self.cells(position))[1])
        if len(blank := np.flatnonzero(np.isnan(values))):
            where = self.sheet.where(self.table.lines[blank[0]])
            raise UsageError(
                f"{where}: {quoted(name)} is missing, so it has no place in the order."
            )
        return values

    def ignored(self, schema: Schema) -> dict[str, Values]:
        """Return the IDs and dates by which the rows may be split, or were split."""
        found = {}
        for column in schema.features:
            position, name = self._position(column, schema), column.name
            if schema.split_by is not None:
                ids = wanted = name in schema.split_by and name not in self.values
            else:
                asked = self._asked.get(position)
                ids = (
                    may_name_groups(name)
                    and asked in (None, "ignored")
                    and position not in self._unique
                )
                wanted = (ids or asked == "ignored") and self.file.settings.split in GUESSING_SPLITS
            if not wanted or position in self._roles:
                continue
            values = unused_values(cells := self.cells(position), ids=ids)
            if isinstance(values, Coded):
                values = guess_case(Column(name, "categorical"), values, cells)[1]
            if values is not None:
                found[name] = self._stored(values)
        return found

    def _target(self, position: int, wanted: TargetType) -> Column:
        cells, classes = self.cells(position), wanted == "labels"
        column, values = (
            infer("numeric", cells)
            if wanted == "numbers"
            else detect(cells, strict=not classes, target=True)
        )
        if column.type == "date" and not (np.abs(np.asarray(values)) >= DAY).any():
            column, values = infer("duration", cells)  # As a target, 02:55:10 is a duration.
        if values is None or not COLUMN_TYPES[column.type].can_be_target:
            raise UsageError(
                f"a target must hold numbers or labels, and {quoted(column.name)} does not."
            )
        if wanted != "numbers" and not isinstance(values, Coded):
            column, values = keep_labels_apart(column, cells, values, classes)
        return self._keep(*self._merging_case(position, column, values))

    def _yes_no_targets(self, wanted: TargetType) -> list[Column]:
        """Return all the targets if every one is a yes/no column, and otherwise none."""
        read = [yes_no_column(self.cells(p), asked=wanted == "flags") for p in self._targets]
        return [self._keep(*each) for each in read if each] if all(read) else []

    def _without_codes(
        self, position: int, target: Column, target_type: TargetType, in_features: set[float]
    ) -> Column:
        """Return the target, with its missing-value codes and words read as missing."""
        values = self.values[target.name]
        # When classes were asked for, a number is never a code.
        if target_type != "labels" or isinstance(values, Coded):
            target, guess = guess_in_target(target, values, self.file, in_features)
            self._guesses[position].append(guess)
            if guess:
                values = parse(target, replace(self.cells(position), file=self.file.quiet()))
        return self._keep(
            with_labels(target, values) if isinstance(values, Coded) else target, values
        )

    def _feature(self, position: int) -> Column | None:
        """Read one feature. Return None for a column with neither a name nor a value."""
        name, role = self.sheet.names[position], self._roles.get(position, "")
        type_name = ROLE_TYPES.get(role) or self._asked.get(position)
        if type_name == "ignored":
            return Column(name, type_name, reason="named in dataset.ignore")
        column, values = large_text(self.table, position, name, self.file, type_name) or (
            infer(type_name, self.cells(position)) if type_name else self._detect(position)
        )
        if values is None:
            return column
        column, values = self._merging_case(position, column, values)
        column = self._keep(column, values)
        if role == "weight":
            self._weight = column
            return column.ignored("named in dataset.weight")
        if role == "group":
            del self.values[name]
            return column.ignored("named in dataset.group")
        if not role and not type_name:
            unnamed = position in self.sheet.unnamed
            reason = why_useless(column, values)
            if not reason and (
                guess := guess_unique_id(column, values, self.sheet.header and unnamed)
            ):
                self._guesses[position], reason = [guess], "an ID or name"
                self._unique.add(position)
            if reason:
                del self.values[name]
                return None if unnamed and column.missing == len(values) else column.ignored(reason)
            if guess := guess_codes(column, values):
                self._guesses[position].append(guess)
                return self._keep(
                    *self._merging_case(position, *infer("categorical", self.cells(position)))
                )
        if not role:
            column, guess = guess_in_feature(column, values, self.file)
            self._guesses[position].append(guess)
        return column

    def _detect(self, position: int) -> tuple[Column, Values | None]:
        cells = self.cells(position)
        try:
            return detect(cells)
        except UsageError:
            if not may_name_groups(cells.name):
                raise
            return infer("categorical", cells)  # In an ID column, 136A is not stray text.

    def _merging_case(self, position: int, column: Column, values: Values) -> tuple[Column, Values]:
        if column.type != "categorical":
            return column, values
        assert isinstance(values, Coded)
        cells = Cells(column.name, self.table.head.to_series(position), self.table.lines, self.file)
        column, values, guess = guess_case(column, values, cells)
        self._guesses[position].append(guess)
        return column, values

    def _keep(self, column: Column, values: Values) -> Column:
        self.values[column.name] = self._stored(values)
        return replace(column, missing=int(is_blank(values).sum()))

    def _stored(self, values: Values) -> Values:
        return (
            values.stored_in(self.store) if isinstance(values, Coded) else self.store.keep(values)
        )

    def _position_of(self, role: str) -> int | None:
        return next((position for position, each in self._roles.items() if each == role), None)

    def _position(self, column: Column, schema: Schema) -> int:
        """Find a column in the run's own file, by position if the width is unchanged."""
        if len(schema.names) == len(self.sheet.names):
            return schema.names.index(column.name)
        return self.sheet.find(column.name, by_position=False)


def _asked_types(
    sheet: Sheet, settings: DatasetConfig, targets: list[int]
) -> tuple[dict[int, TypeName], dict[int, str]]:
    """Return the types and the roles that the settings give to columns, by position."""
    types: dict[int, TypeName] = {}
    roles: dict[int, str] = {}
    for key in (*ASKED_TYPES, "weight", "group", "order_by"):
        value = getattr(settings, key) or ()
        for position in map(sheet.find, [value] if isinstance(value, str) else value):
            name = quoted(sheet.names[position])
            if position in targets and key != "order_by":
                raise UsageError(
                    f"{name} is the target, so it cannot be in dataset.{key}.",
                    "To say what the target holds, set task=regression or task=multiclass",
                )
            if key not in ASKED_TYPES:
                roles[position] = key
            elif types.setdefault(position, ASKED_TYPES[key]) != ASKED_TYPES[key]:
                raise UsageError(
                    f"{name} is in dataset.{key}, and also asked to be {types[position]}."
                )
    return types, roles
