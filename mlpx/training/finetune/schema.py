"""Lays an earlier run's columns over a new table, so that the earlier encoder can read it."""

from dataclasses import replace

from mlpx.config.guess import Guess
from mlpx.config.paths import holds_arrays, user_path
from mlpx.config.schema import DatasetConfig
from mlpx.data.load import load_source
from mlpx.data.read.columns import ASKED_KINDS
from mlpx.data.rows import MAX_CLASSES, Coded, Rows, TargetKind, is_blank
from mlpx.data.schema import Column, Layout
from mlpx.errors import UsageError, quoted
from mlpx.tables.sheet import folded

ARRAY_DATASETS = ("mnist", "fashion_mnist", "random")
NOT_USED = "the earlier run did not use it"


def layout_like(
    earlier: Layout, dataset: DatasetConfig, kind: TargetKind
) -> tuple[Layout, list[Guess]]:
    """The new table's layout, with the earlier run's features, and the guesses behind it."""
    named = dataset.name in ARRAY_DATASETS and not dataset.loader
    if holds_arrays(user_path(dataset.path)) if dataset.path else named:
        raise UsageError(
            f"it was trained on a table, and {dataset.path or dataset.name} is arrays."
        )
    used = {folded(c.name): c for c in earlier.features if c.kind != "ignored"}
    _check_settings(used, dataset)
    # Only the other columns are inferred, for a month's rows may be too few to show a kind.
    asked = {
        key: tuple(name for name in getattr(dataset, key) if folded(name) not in used)
        for key in ASKED_KINDS
    }
    asked["ignore"] += tuple(column.name for column in used.values())
    others = replace(dataset, validation_path=None, test_path=None, **asked)  # type: ignore[arg-type]
    found = (source := load_source(others, kind)).layout
    assert found
    lone = len(earlier.targets) == len(found.targets) == 1

    def as_before(column: Column) -> Column:
        # Another program wrote this file, so the earlier decimal mark says nothing of it.
        rewritten = column.kind == "numeric" and found.separator != earlier.separator
        before = None if rewritten else column.convention
        typed = {"numeric": dataset.decimal, "date": dataset.date_order}.get(column.kind)
        return replace(column, doubt="", convention=before and (typed or before))

    def feature(column: Column) -> Column:
        if before := used.get(folded(column.name)):
            return as_before(before)
        if column.kind == "ignored":
            return column
        return replace(column, kind="ignored", reason=NOT_USED, read_as=column.kind, doubt="")

    def target(column: Column) -> Column:
        """A lone target's labels are matched to the earlier spellings."""
        before = earlier.targets[0]
        same = lone and (folded(before.name), before.kind) == (folded(column.name), column.kind)
        if not same:
            return column
        markers = tuple(sorted({*before.markers, *column.markers}))
        words = before.missing_words or column.missing_words
        return replace(as_before(before), markers=markers, missing_words=words)

    columns = [*map(feature, found.features), *map(target, found.targets)]
    spelt = {
        old.name: c.name for old, c in zip(found.features + found.targets, columns, strict=True)
    }
    layout = replace(
        found,
        names=[spelt.get(name, name) for name in found.names],
        features=columns[: len(found.features)],
        targets=columns[len(found.features) :],
    )
    return layout, [guess for guess in source.guesses if not isinstance(guess.value, list)]


def with_findings(layout: Layout, rows: Rows) -> Layout:
    """With the blanks that these rows have, and any labels that are new."""
    values = rows.columns | {c.name: v for c, v in zip(layout.targets, rows.targets, strict=True)}

    def found(column: Column) -> Column:
        if (own := values.get(column.name)) is None:
            return column
        labels = column.labels
        if (
            labels
            and len(layout.targets) == 1
            and isinstance(own, Coded)
            and len(own.keys) <= MAX_CLASSES
        ):
            labels = tuple(dict.fromkeys([*labels, *own.keys]))
        return replace(column, missing=int(is_blank(own).sum()), labels=labels)

    features, targets = list(map(found, layout.features)), list(map(found, layout.targets))
    return replace(layout, features=features, targets=targets)


def _check_settings(used: dict[str, Column], dataset: DatasetConfig) -> None:
    for key in (*ASKED_KINDS, "target", "weight", "group"):
        given = getattr(dataset, key) or ()
        for name in [given] if isinstance(given, str) else given:
            column = used.get(folded(name))
            if column and column.kind != ASKED_KINDS.get(key):
                raise UsageError(
                    f"dataset.{key} names {quoted(name)}, which its weights take as a "
                    f"{column.kind} feature."
                )
