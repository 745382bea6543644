"""Reads a training table's columns: by what they show, or by the layout stored with its run."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from mlpx.config.schema import DatasetConfig
from mlpx.data.columns.categorical import Categorical
from mlpx.data.columns.cells import Cells, FileContext
from mlpx.data.columns.codes import CodeFinder
from mlpx.data.columns.large_text import large_text
from mlpx.data.columns.registry import KINDS, detect, infer, why_useless, with_markers
from mlpx.data.columns.targets import (
    keep_labels_apart,
    with_labels,
    with_missing_words,
    yes_no_column,
)
from mlpx.data.columns.unused import NAMED_IN_IGNORE, unused_values
from mlpx.data.formats.sheet import Sheet
from mlpx.data.read_with_layout import read_column
from mlpx.data.rows import Coded, Column, Kind, Layout, Rows, TargetKind, Values, is_blank
from mlpx.data.store import Store
from mlpx.data.table import Table
from mlpx.errors import UsageError, quoted

ASKED_KINDS: dict[str, Kind] = {"ignore": "ignored", **{n: kind.name for n, kind in KINDS.items()}}
ROLE_KINDS: dict[str, Kind] = {"weight": "numeric", "group": "categorical"}
CODES = "whole numbers as categories (dataset.numeric keeps them numbers)"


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

    def cells(self, place: int) -> Cells:
        return Cells(self.sheet.names[place], self.table.column(place), self.table.lines, self.file)

    def infer(self, wanted: TargetKind, pool: Executor) -> Layout:
        sheet, several = self.sheet, len(self._targets) > 1
        targets = self._yes_no_targets(wanted) if several and wanted != "numbers" else []
        kind: TargetKind = "numbers" if several else wanted
        targets = targets or [self._target(place, kind) for place in self._targets]
        others = [place for place in range(len(sheet.names)) if place not in self._targets]
        features = {p: c for p, c in zip(others, pool.map(self._feature, others), strict=True) if c}
        if not several and isinstance(labels := self.values[targets[0].name], Coded):
            targets = [self._labels(targets[0], labels)]
        used = {c.name: self.values[c.name] for c in features.values() if c.kind != "ignored"}
        finder = CodeFinder(Rows(len(self.table.lines), used, [self.values[targets[0].name]]))
        for place, column in features.items():
            free = place not in self._asked and place not in self._roles and column.name in used
            if free and KINDS[column.kind].may_be_codes(column) and finder.is_code(column.name):
                column, codes = Categorical().infer(self.cells(place))
                features[place] = self._keep(replace(column, note=CODES), codes)
        columns = list(features.values())
        return Layout(sheet.names, sheet.header, sheet.separator, columns, targets, self._weight)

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
            raise UsageError(f"{where}: {quoted(name)} is blank, so it has no place in the order.")
        return values

    def ignored(self, layout: Layout) -> dict[str, Values]:
        """The columns that are no features, but may show who or when a row is."""
        found = {}
        for column in layout.features:
            place = self.sheet.place_of(column.name) if column.reason else None
            if place is not None and place not in self._roles:
                values = unused_values(column, self.cells(place))
                if values is not None:
                    found[column.name] = self._stored(values)
        return found

    def _target(self, place: int, wanted: TargetKind) -> Column:
        cells, classes = self.cells(place), wanted == "labels"
        column, values = (
            infer("numeric", cells)
            if wanted == "numbers"
            else detect(cells, strict=not classes, target=True)
        )
        if values is None or not KINDS[column.kind].can_be_target:
            raise UsageError(
                f"a target must hold numbers or labels, and {quoted(column.name)} does not."
            )
        if wanted != "numbers" and not isinstance(values, Coded):
            column, values = keep_labels_apart(column, cells, values, classes)
        if self.file.dataset.find_markers and not classes:
            column = with_markers(column, values, target=True)
        return self._keep(column, values)

    def _yes_no_targets(self, wanted: TargetKind) -> list[Column]:
        """All the targets, if every one is a yes/no column."""
        read = [yes_no_column(self.cells(p), asked=wanted == "flags") for p in self._targets]
        return [self._keep(*each) for each in read if each] if all(read) else []

    def _labels(self, column: Column, values: Coded) -> Column:
        if self.file.dataset.find_markers:
            column, values = with_missing_words(column, self.cells(self._targets[0]), values)
        return self._keep(with_labels(column, values), values)

    def _feature(self, place: int) -> Column | None:
        """None for a column with neither a name nor a value."""
        role, unnamed = self._roles.get(place, ""), place in self.sheet.unnamed
        kind = ROLE_KINDS.get(role) or self._asked.get(place)
        if kind == "ignored":
            return Column(self.sheet.names[place], kind, reason=NAMED_IN_IGNORE)
        column, values = large_text(
            self.table, place, self.sheet.names[place], self.file, kind
        ) or (infer(kind, self.cells(place)) if kind else detect(self.cells(place)))
        if values is None:
            return column
        if self.file.dataset.find_markers and not role:
            column = with_markers(column, values, target=False)
        column = self._keep(column, values)
        if role == "weight":
            self._weight = column
            return column.ignored("named in dataset.weight")
        reason = f"named in dataset.{role}" if role in ROLE_KINDS else ""
        if not role and not kind:
            reason = why_useless(column, values, self.sheet.header and unnamed)
        if not reason:
            return column
        del self.values[column.name]
        return None if reason == "empty" and unnamed else column.ignored(reason)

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
