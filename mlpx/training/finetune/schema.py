"""Applies an earlier run's schema to a new table, so that the earlier encoder can read it."""

from dataclasses import replace

from mlpx.config.guess import Guess
from mlpx.config.paths import holds_arrays, user_path
from mlpx.config.schema import DatasetConfig
from mlpx.data.load import load_dataset
from mlpx.data.read.columns import ASKED_TYPES
from mlpx.data.rows import MAX_CLASSES, Coded, Rows, TargetType, is_blank
from mlpx.data.schema import Column, Schema
from mlpx.errors import UsageError, quoted
from mlpx.tables.sheet import folded

ARRAY_DATASETS = ("mnist", "fashion_mnist", "random")
NOT_USED = "the earlier run did not use it"


def schema_like(
    earlier: Schema, settings: DatasetConfig, target_type: TargetType
) -> tuple[Schema, list[Guess]]:
    """Return the new table's schema, with the earlier run's features, and its guesses."""
    named = settings.name in ARRAY_DATASETS and not settings.loader
    if holds_arrays(user_path(settings.path)) if settings.path else named:
        raise UsageError(
            f"it was trained on a table, and {settings.path or settings.name} is arrays."
        )
    used = {folded(c.name): c for c in earlier.features if c.type != "ignored"}
    _check_settings(used, settings)
    # Infer only the other columns: a small file may have too few rows to show a column's type.
    asked = {
        key: tuple(name for name in getattr(settings, key) if folded(name) not in used)
        for key in ASKED_TYPES
    }
    asked["ignore"] += tuple(column.name for column in used.values())
    others = replace(settings, validation_path=None, test_path=None, **asked)  # type: ignore[arg-type]
    found = (dataset := load_dataset(others, target_type)).schema
    assert found
    lone = len(earlier.targets) == len(found.targets) == 1

    def as_before(column: Column) -> Column:
        # Other software wrote a file with another separator, so its decimal mark may differ.
        rewritten = column.type == "numeric" and found.separator != earlier.separator
        before = None if rewritten else column.convention
        typed = {"numeric": settings.decimal, "date": settings.date_order}.get(column.type)
        return replace(column, warning="", convention=before and (typed or before))

    def feature(column: Column) -> Column:
        if before := used.get(folded(column.name)):
            return as_before(before)
        if column.type == "ignored":
            return column
        return replace(column, type="ignored", reason=NOT_USED, read_as=column.type, warning="")

    def target(column: Column) -> Column:
        """Match a single target's labels to their earlier spellings."""
        before = earlier.targets[0]
        same = lone and (folded(before.name), before.type) == (folded(column.name), column.type)
        if not same:
            return column
        missing_codes = tuple(sorted({*before.missing_codes, *column.missing_codes}))
        words = before.missing_words or column.missing_words
        return replace(as_before(before), missing_codes=missing_codes, missing_words=words)

    columns = [*map(feature, found.features), *map(target, found.targets)]
    spelt = {
        old.name: c.name for old, c in zip(found.features + found.targets, columns, strict=True)
    }
    schema = replace(
        found,
        names=[spelt.get(name, name) for name in found.names],
        features=columns[: len(found.features)],
        targets=columns[len(found.features) :],
    )
    return schema, [guess for guess in dataset.guesses if not isinstance(guess.value, list)]


def updated_from_rows(schema: Schema, rows: Rows) -> Schema:
    """Update a schema with these rows' counts of missing values, and with any new labels."""
    values = rows.columns | {c.name: v for c, v in zip(schema.targets, rows.targets, strict=True)}

    def found(column: Column) -> Column:
        if (column_values := values.get(column.name)) is None:
            return column
        labels = column.labels
        if (
            labels
            and len(schema.targets) == 1
            and isinstance(column_values, Coded)
            and len(column_values.keys) <= MAX_CLASSES
        ):
            labels = tuple(dict.fromkeys([*labels, *column_values.keys]))
        return replace(column, missing=int(is_blank(column_values).sum()), labels=labels)

    features, targets = list(map(found, schema.features)), list(map(found, schema.targets))
    return replace(schema, features=features, targets=targets)


def _check_settings(used: dict[str, Column], settings: DatasetConfig) -> None:
    for key in (*ASKED_TYPES, "target", "weight", "group"):
        given = getattr(settings, key) or ()
        for name in [given] if isinstance(given, str) else given:
            column = used.get(folded(name))
            if column and column.type != ASKED_TYPES.get(key):
                raise UsageError(
                    f"dataset.{key} names {quoted(name)}, which its weights take as a "
                    f"{column.type} feature."
                )
