"""Reads a table for training: gives each column its role and its kind."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.encoder import describe_oddities
from mlpx.data.limits import MAX_CLASSES
from mlpx.data.rows import Coded, Column, Kind, Layout, Rows, Source, Values, number_key
from mlpx.data.store import Store
from mlpx.data.tables.kinds import described, read_column, uselessness
from mlpx.data.tables.later import labelled_rows, read_weights
from mlpx.data.tables.parser import Parser, category_keys
from mlpx.data.tables.readers import open_table
from mlpx.data.tables.sheet import Expected, Sheet
from mlpx.data.tables.whole import WholeTable
from mlpx.errors import UsageError, listed, quoted

ASKED_KINDS: dict[str, Kind] = {
    "ignore": "ignored",
    "numeric": "numeric",
    "categorical": "categorical",
    "date": "date",
}


def table_source(path: Path, extra: dict[str, Path], dataset: DatasetConfig, task: str) -> Source:
    wanted = [dataset.target] if isinstance(dataset.target, str) else list(dataset.target or ())
    sheet = open_table(path, dataset, Expected(wanted))
    if not wanted:
        raise UsageError(
            f"which column of {path} is to be predicted? Add: dataset.target=COLUMN",
            f"Its columns: {listed(sheet.names)}",
        )
    targets = list(dict.fromkeys(sheet.find(name) for name in wanted))
    asked, roles = _asked_kinds(sheet, dataset, targets)
    store = Store(dataset.memory_gb)
    table = WholeTable(sheet, store)
    parser = Parser(sheet, dataset, table.head)

    def read(place: int, kind: Kind | None) -> tuple[Column, Values | None]:
        name, cells = sheet.names[place], table.column(place)
        if kind == "ignored":
            return Column(name, kind, cells.null_count(), "named in dataset.ignore"), None
        if kind is None:
            return read_column(parser, name, cells, table.lines)
        return described(
            parser, Column(name, kind), parser.parse(Column(name, kind), cells, table.lines)
        )

    def kept(values: Values) -> Values:
        if isinstance(values, Coded):
            return Coded(store.keep(values.codes), values.keys)
        return store.keep(values)

    target_columns, target_values = [], []
    for place in targets:
        numbers = task == "regression" or len(targets) > 1
        column, values = read(place, asked.get(place) or ("numeric" if numbers else None))
        if values is None or column.kind == "date":
            raise UsageError(
                f"a target must hold numbers or labels, and {quoted(column.name)} does not."
            )
        target_columns.append(column)
        target_values.append(kept(values))

    columns, features = [], {}
    weight, weights, split_by = None, None, None
    for place in (place for place in range(len(sheet.names)) if place not in targets):
        role = roles.get(place)
        column, values = read(
            place, {"weight": "numeric", "group": "categorical"}.get(role or "", asked.get(place))
        )  # type: ignore[arg-type]
        if role == "weight":
            weight, weights = column, read_weights(sheet, column, np.asarray(values), table.lines)
        if role in ("weight", "group"):
            reason = f"named in dataset.{role}"
        elif values is None or place in asked or role:
            reason = column.reason
        else:
            reason = uselessness(column, values)
        if values is not None and not reason:
            features[column.name] = values = kept(values)
        if role in ("group", "order_by"):
            split_by = values
        if reason != "empty" or place not in sheet.unnamed:
            columns.append(replace(column, kind="ignored", reason=reason) if reason else column)
    if dataset.order_by:
        split_by = _order(sheet.find(dataset.order_by), table, parser, split_by)

    layout = Layout(sheet.names, sheet.header, sheet.separator, columns, target_columns, weight)
    warnings = table.warnings + describe_oddities(parser.odd)
    held = {}
    for part, own in extra.items():
        held[part], own_warnings = labelled_rows(own, dataset, layout, store)
        warnings += own_warnings
    return Source(
        str(path),
        [],
        "",
        Rows(len(table.lines), features, target_values, weights),
        store,
        held.get("validation"),
        held.get("test"),
        layout,
        _spellings(parser, table.column(targets[0]), target_values[0]),
        split_by,
        sheet.notes,
        warnings,
    )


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


def _order(place: int, table: WholeTable, parser: Parser, values: Values | None) -> np.ndarray:
    name = table.sheet.names[place]
    if not isinstance(values, np.ndarray):
        values = read_column(parser, name, table.column(place), table.lines)[1]
    if not isinstance(values, np.ndarray):
        values = np.asarray(parser.parse(Column(name, "numeric"), table.column(place), table.lines))
    if len(blank := np.flatnonzero(np.isnan(values))):
        where = table.sheet.where(table.lines[blank[0]])
        raise UsageError(f"{where}: {quoted(name)} is blank, so the row has no place in the order.")
    return values


def _spellings(parser: Parser, cells: pl.Series, values: Values) -> dict[str, str]:
    """How the file first spells each label."""
    numbers = values.codes if isinstance(values, Coded) else values
    firsts = pl.Series(numbers).arg_unique()
    if len(firsts) > MAX_CLASSES + 1:
        return {}
    text = parser.text(cells.gather(firsts))
    keys = (
        category_keys(text)
        if isinstance(values, Coded)
        else map(number_key, numbers[firsts.to_numpy()])
    )
    return {key: spelling for key, spelling in zip(keys, text, strict=True) if spelling}
