"""Reads a training table's columns: by what they show, or by the layout stored with its run."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from mlpx.config.guess import Guess
from mlpx.config.schema import DatasetConfig
from mlpx.data.columns.categorical import Categorical
from mlpx.data.columns.cells import Cells, FileContext
from mlpx.data.columns.large_text import large_text
from mlpx.data.columns.registry import KINDS, detect, infer, parse, why_useless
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
from mlpx.data.read.table import Table
from mlpx.data.read.with_schema import read_column
from mlpx.data.rows import Coded, TargetKind, Values, is_blank
from mlpx.data.schema import Column, Kind, Layout
from mlpx.data.split.times import DAY
from mlpx.data.store import Store
from mlpx.errors import UsageError, quoted
from mlpx.tables.sheet import Sheet

ASKED_KINDS: dict[str, Kind] = {"ignore": "ignored", **{n: kind.name for n, kind in KINDS.items()}}
LOOKING = ("auto", "ordered")  # These splits look for IDs or dates.
ROLE_KINDS: dict[str, Kind] = {"weight": "numeric", "group": "categorical"}


class TableReader:
    """Reads one column at a time, and keeps the values that are of use."""

    def __init__(self, sheet: Sheet, dataset: DatasetConfig, targets: list[int]) -> None:
        self.sheet, self.store, self._targets = sheet, Store(dataset.memory_gb), targets
        self._asked, self._roles = _asked_kinds(sheet, dataset, targets)
        self.table = Table(sheet, self.store)
        as_text = {n for n, k in self._asked.items() if k in ("ignored", "categorical", "text")}
        in_use = {sheet.names[n]: raw for n, raw in enumerate(self.table.head) if n not in as_text}
        self.file = FileContext(sheet, dataset, in_use, sheet.names)
        self.values: dict[str, Values] = {}  # Of the features, the targets and the weight.
        self._weight: Column | None = None
        self._unique: set[int] = set()  # The places of IDs that do not recur.
        self._guesses: dict[int, list[Guess | None]] = {n: [] for n in range(len(sheet.names))}

    @property
    def guesses(self) -> list[Guess]:
        return [guess for own in self._guesses.values() for guess in own if guess]

    def cells(self, place: int) -> Cells:
        return Cells(self.sheet.names[place], self.table.column(place), self.table.lines, self.file)

    def infer(self, wanted: TargetKind, pool: Executor) -> Layout:
        sheet, several = self.sheet, len(self._targets) > 1
        labels = self._yes_no_targets(wanted) if several and wanted != "numbers" else []
        kind: TargetKind = "numbers" if several else wanted
        targets = labels or [self._target(place, kind) for place in self._targets]
        others = [place for place in range(len(sheet.names)) if place not in self._targets]
        features = [column for column in pool.map(self._feature, others) if column]
        if not labels:
            codes = {code for column in features for code in column.suspects}
            pairs = zip(self._targets, targets, strict=True)
            targets = [self._without_codes(*pair, kind, codes) for pair in pairs]
        return Layout(sheet.names, sheet.header, sheet.separator, features, targets, self._weight)

    def replay(self, layout: Layout, pool: Executor) -> Layout:
        """Gives the layout as it was before the encoder left out columns of its own accord."""
        features = [column.restored() for column in layout.features]
        columns = [*layout.targets, *features, *filter(None, [layout.weight])]
        self.file.conventions |= {c.name: c.convention for c in columns if c.convention}

        def read(column: Column) -> None:
            self._keep(
                column, read_column(self.table, self._place(column, layout), column, self.file)
            )

        list(pool.map(read, (column for column in columns if column.kind != "ignored")))
        return replace(layout, features=features)

    def groups(self, layout: Layout) -> Coded | None:
        if (place := self._place_of("group")) is None:
            return None
        column = next(c for c in layout.features if c.name == self.sheet.names[place])
        return Categorical().parse(column, self.cells(place))

    def order(self) -> np.ndarray | None:
        if (place := self._place_of("order_by")) is None:
            return None
        name = self.sheet.names[place]
        values = self.values.get(name)
        if not isinstance(values, np.ndarray):
            values = detect(self.cells(place))[1]
        if not isinstance(values, np.ndarray):  # This refuses the text, and names a cell.
            values = np.asarray(infer("numeric", self.cells(place))[1])
        if len(blank := np.flatnonzero(np.isnan(values))):
            where = self.sheet.where(self.table.lines[blank[0]])
            raise UsageError(
                f"{where}: {quoted(name)} is missing, so it has no place in the order."
            )
        return values

    def ignored(self, layout: Layout) -> dict[str, Values]:
        """IDs and dates by which rows may be held out or, if the layout says so, were."""
        found = {}
        for column in layout.features:
            place, name = self._place(column, layout), column.name
            if layout.split_by is not None:
                ids = wanted = name in layout.split_by and name not in self.values
            else:
                asked = self._asked.get(place)
                ids = (
                    may_name_groups(name)
                    and asked in (None, "ignored")
                    and place not in self._unique
                )
                wanted = (ids or asked == "ignored") and self.file.dataset.split in LOOKING
            if not wanted or place in self._roles:
                continue
            values = unused_values(cells := self.cells(place), ids=ids)
            if isinstance(values, Coded):
                values = guess_case(Column(name, "categorical"), values, cells)[1]
            if values is not None:
                found[name] = self._stored(values)
        return found

    def _target(self, place: int, wanted: TargetKind) -> Column:
        cells, classes = self.cells(place), wanted == "labels"
        column, values = (
            infer("numeric", cells)
            if wanted == "numbers"
            else detect(cells, strict=not classes, target=True)
        )
        if column.kind == "date" and not (np.abs(np.asarray(values)) >= DAY).any():
            column, values = infer("duration", cells)  # As a target, 02:55:10 is a length of time.
        if values is None or not KINDS[column.kind].can_be_target:
            raise UsageError(
                f"a target must hold numbers or labels, and {quoted(column.name)} does not."
            )
        if wanted != "numbers" and not isinstance(values, Coded):
            column, values = keep_labels_apart(column, cells, values, classes)
        return self._keep(*self._merging_case(place, column, values))

    def _yes_no_targets(self, wanted: TargetKind) -> list[Column]:
        """All the targets, if every one is a yes/no column."""
        read = [yes_no_column(self.cells(p), asked=wanted == "flags") for p in self._targets]
        return [self._keep(*each) for each in read if each] if all(read) else []

    def _without_codes(
        self, place: int, target: Column, kind: TargetKind, in_features: set[float]
    ) -> Column:
        """The target, with blanks for the codes and the words that mean missing in it."""
        values = self.values[target.name]
        if kind != "labels" or isinstance(values, Coded):  # A number that is a class stays one.
            target, guess = guess_in_target(target, values, self.file, in_features)
            self._guesses[place].append(guess)
            if guess:
                values = parse(target, replace(self.cells(place), file=self.file.quiet()))
        return self._keep(
            with_labels(target, values) if isinstance(values, Coded) else target, values
        )

    def _feature(self, place: int) -> Column | None:
        """None for a column with neither a name nor a value."""
        name, role = self.sheet.names[place], self._roles.get(place, "")
        kind = ROLE_KINDS.get(role) or self._asked.get(place)
        if kind == "ignored":
            return Column(name, kind, reason="named in dataset.ignore")
        column, values = large_text(self.table, place, name, self.file, kind) or (
            infer(kind, self.cells(place)) if kind else self._detect(place)
        )
        if values is None:
            return column
        column, values = self._merging_case(place, column, values)
        column = self._keep(column, values)
        if role == "weight":
            self._weight = column
            return column.ignored("named in dataset.weight")
        if role == "group":
            del self.values[name]
            return column.ignored("named in dataset.group")
        if not role and not kind:
            unnamed = place in self.sheet.unnamed
            reason = why_useless(column, values)
            if not reason and (
                guess := guess_unique_id(column, values, self.sheet.header and unnamed)
            ):
                self._guesses[place], reason = [guess], "an ID or name"
                self._unique.add(place)
            if reason:
                del self.values[name]
                return None if unnamed and column.missing == len(values) else column.ignored(reason)
            if guess := guess_codes(column, values):
                self._guesses[place].append(guess)
                return self._keep(
                    *self._merging_case(place, *infer("categorical", self.cells(place)))
                )
        if not role:
            column, guess = guess_in_feature(column, values, self.file)
            self._guesses[place].append(guess)
        return column

    def _detect(self, place: int) -> tuple[Column, Values | None]:
        cells = self.cells(place)
        try:
            return detect(cells)
        except UsageError:
            if not may_name_groups(cells.name):
                raise
            return infer("categorical", cells)  # Among IDs, 136A is no stray text.

    def _merging_case(self, place: int, column: Column, values: Values) -> tuple[Column, Values]:
        if column.kind != "categorical":
            return column, values
        assert isinstance(values, Coded)
        cells = Cells(column.name, self.table.head.to_series(place), self.table.lines, self.file)
        column, values, guess = guess_case(column, values, cells)
        self._guesses[place].append(guess)
        return column, values

    def _keep(self, column: Column, values: Values) -> Column:
        self.values[column.name] = self._stored(values)
        return replace(column, missing=int(is_blank(values).sum()))

    def _stored(self, values: Values) -> Values:
        return values.kept(self.store) if isinstance(values, Coded) else self.store.keep(values)

    def _place_of(self, role: str) -> int | None:
        return next((place for place, each in self._roles.items() if each == role), None)

    def _place(self, column: Column, layout: Layout) -> int:
        """The file is the same, so if another version named its columns otherwise, by position."""
        if len(layout.names) == len(self.sheet.names):
            return layout.names.index(column.name)
        return self.sheet.find(column.name, by_position=False)


def _asked_kinds(
    sheet: Sheet, dataset: DatasetConfig, targets: list[int]
) -> tuple[dict[int, Kind], dict[int, str]]:
    """The kinds and the roles that the settings give to columns, by their places."""
    kinds: dict[int, Kind] = {}
    roles: dict[int, str] = {}
    for key in (*ASKED_KINDS, "weight", "group", "order_by"):
        value = getattr(dataset, key) or ()
        for place in map(sheet.find, [value] if isinstance(value, str) else value):
            name = quoted(sheet.names[place])
            if place in targets and key != "order_by":
                raise UsageError(
                    f"{name} is the target, so it cannot be in dataset.{key}.",
                    "To say what the target holds, set task=regression or task=multiclass",
                )
            if key not in ASKED_KINDS:
                roles[place] = key
            elif kinds.setdefault(place, ASKED_KINDS[key]) != ASKED_KINDS[key]:
                raise UsageError(
                    f"{name} is in dataset.{key}, and also asked to be {kinds[place]}."
                )
    return kinds, roles
