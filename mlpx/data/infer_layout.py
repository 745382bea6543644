"""Reads a table for training: gives each column its role and its kind."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from mlpx.config.formats import table_format
from mlpx.config.schema import DatasetConfig
from mlpx.data.columns.categorical import Categorical, category_keys
from mlpx.data.columns.cells import Cells, FileContext
from mlpx.data.columns.registry import KINDS, detect, parse, why_useless
from mlpx.data.formats.readers import open_table
from mlpx.data.formats.sheet import Expected, Sheet
from mlpx.data.frames import Given
from mlpx.data.limits import MAX_CLASSES
from mlpx.data.read_with_layout import labelled_rows, read_weights
from mlpx.data.rows import (
    Coded,
    Column,
    Kind,
    Layout,
    Rows,
    Source,
    TargetKind,
    Values,
    is_blank,
    number_key,
)
from mlpx.data.store import Store
from mlpx.data.table import Table
from mlpx.errors import UsageError, listed, quoted

ASKED_KINDS: dict[str, Kind] = {"ignore": "ignored", **{n: kind.name for n, kind in KINDS.items()}}
ROLE_KINDS: dict[str, Kind] = {"weight": "numeric", "group": "categorical"}


def table_source(
    given: Given, extra: dict[str, Path], dataset: DatasetConfig, kind: TargetKind
) -> Source:
    wanted = [dataset.target] if isinstance(dataset.target, str) else list(dataset.target or ())
    sheet = open_table(given, dataset, Expected(wanted))
    if not wanted:
        raise UsageError(
            f"which column of {sheet.path} is to be predicted? Add: dataset.target=COLUMN",
            f"Its columns: {listed(sheet.names)}",
        )
    places = list(dict.fromkeys(sheet.find(name) for name in wanted))
    reader = _Reader(sheet, dataset, places)
    targets = [reader.target(place, "numbers" if len(places) > 1 else kind) for place in places]
    others = [place for place in range(len(sheet.names)) if place not in places]
    with ThreadPoolExecutor(reader.store.threads) as pool:
        columns = [column for column in pool.map(reader.feature, others) if column]
    layout = Layout(
        sheet.names, sheet.header, sheet.separator, columns, [c for c, _ in targets], reader.weight
    )
    features = {c.name: reader.features[c.name] for c in columns if c.kind != "ignored"}
    rows = Rows(
        len(reader.table.lines),
        features,
        [v for _, v in targets],
        reader.weights,
        reader.table.lines,
    )
    held = {part: labelled_rows(own, dataset, layout, reader.store) for part, own in extra.items()}
    warnings = reader.table.warnings + reader.file.warnings
    typed = not isinstance(given, Path) or table_format(given) == "parquet"
    return Source(
        name=str(sheet.path),
        rows=rows,
        store=reader.store,
        validation=held["validation"][0] if "validation" in held else None,
        test=held["test"][0] if "test" in held else None,
        layout=layout,
        text_labels=typed and reader.table.head.dtypes[places[0]] == pl.String,
        spellings=_spellings(reader.cells(places[0]), rows.targets[0]),
        groups=reader.groups(),
        order=reader.order(),
        line_word=sheet.line_word,
        notes=sheet.notes + _dialect_notes(layout),
        warnings=warnings + [warning for _, own in held.values() for warning in own],
    )


class _Reader:
    """Reads one column at a time, and keeps the values that are of use."""

    def __init__(self, sheet: Sheet, dataset: DatasetConfig, targets: list[int]) -> None:
        self.sheet, self.store = sheet, Store(dataset.memory_gb)
        self.asked, self.roles = _asked_kinds(sheet, dataset, targets)
        self.table = Table(sheet, self.store)
        as_text = {n for n, kind in self.asked.items() if kind in ("ignored", "categorical")}
        in_use = (cells for n, cells in enumerate(self.table.head) if n not in as_text)
        self.file = FileContext(sheet, dataset, in_use)
        self.features: dict[str, Values] = {}
        self.weight: Column | None = None
        self.weights: np.ndarray | None = None

    def target(self, place: int, wanted: TargetKind) -> tuple[Column, Values]:
        kind: Kind | None = "numeric" if wanted == "numbers" else None
        column, values = self._read(place, kind, strict=wanted == "auto")
        if values is None or not KINDS[column.kind].can_be_target:
            raise UsageError(
                f"a target must hold numbers or labels, and {quoted(column.name)} does not."
            )
        return column, self._kept(values)

    def feature(self, place: int) -> Column | None:
        """None for a column with neither a name nor a value."""
        role = self.roles.get(place, "")
        column, values = self._read(place, ROLE_KINDS.get(role) or self.asked.get(place))
        if values is None:
            return column
        if role == "weight":
            self.weight = column
            self.weights = read_weights(self.sheet, column, np.asarray(values), self.table.lines)
        reason = f"named in dataset.{role}" if role in ROLE_KINDS else ""
        if not role and place not in self.asked:
            reason = why_useless(column, values, self.sheet.header and place in self.sheet.unnamed)
        if not reason:
            self.features[column.name] = self._kept(values)
            return column
        nothing = reason == "empty" and place in self.sheet.unnamed
        return None if nothing else replace(column, kind="ignored", reason=reason)

    def groups(self) -> Coded | None:
        place = next((place for place, role in self.roles.items() if role == "group"), None)
        column = Column(self.sheet.names[place or 0], "categorical")
        return None if place is None else Categorical().parse(column, self.cells(place))

    def order(self) -> np.ndarray | None:
        place = next((place for place, role in self.roles.items() if role == "order_by"), None)
        return None if place is None else self._order(place)

    def _order(self, place: int) -> np.ndarray:
        name = self.sheet.names[place]
        values = self.features.get(name)
        for kind in (None, "numeric"):  # The second refuses a column of text, and names a cell.
            if not isinstance(values, np.ndarray):
                values = self._read(place, kind)[1]
        keys = np.asarray(values)
        if len(blank := np.flatnonzero(np.isnan(keys))):
            where = self.sheet.where(self.table.lines[blank[0]])
            raise UsageError(f"{where}: {quoted(name)} is blank, so it has no place in the order.")
        return keys

    def _read(
        self, place: int, kind: Kind | None, strict: bool = False
    ) -> tuple[Column, Values | None]:
        name = self.sheet.names[place]
        if kind == "ignored":
            return Column(name, kind, reason="named in dataset.ignore"), None
        cells = self.cells(place)
        column, values = (Column(name, kind), None) if kind else detect(cells, strict=strict)
        values = parse(column, cells) if kind else values
        missing = column.missing if values is None else int(is_blank(values).sum())
        return replace(column, missing=missing, convention=self.file.conventions.get(name)), values

    def cells(self, place: int) -> Cells:
        return Cells(self.sheet.names[place], self.table.column(place), self.table.lines, self.file)

    def _kept(self, values: Values) -> Values:
        if isinstance(values, Coded):
            return Coded(self.store.keep(values.codes), values.keys)
        return self.store.keep(values)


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


def _spellings(cells: Cells, values: Values) -> dict[str, str]:
    """How the file first spells each label."""
    numbers = values.codes if isinstance(values, Coded) else values
    firsts = pl.Series(numbers).arg_unique()
    if len(firsts) > MAX_CLASSES + 1:
        return {}
    text = cells.tidy(cells.raw.gather(firsts))
    coded = isinstance(values, Coded)
    keys = category_keys(text) if coded else map(number_key, numbers[firsts.to_numpy()])
    return {key: spelling for key, spelling in zip(keys, text, strict=True) if spelling}


def _dialect_notes(layout: Layout) -> list[str]:
    """What was found in the file that is not plain CSV's way."""
    notes = [] if layout.separator in (None, ",") else [f"separated by {quoted(layout.separator)}"]
    ways = {",": "decimal commas", "dmy": "day first", "mdy": "month first", "ymd": "year first"}
    for convention, way in ways.items():
        names = [c.name for c in layout.features + layout.targets if c.convention == convention]
        notes += [f"{way}: {listed(names, 5)}"] if names else []
    return notes
