"""From a source to encoded parts: choose the task, split, fit the encoder, encode."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlpx.config.schema import Config
from mlpx.data.checks import suspicions
from mlpx.data.encoder import Encoded, Encoder, describe_oddities
from mlpx.data.features import Oddities, TableInputs, Treatment, fit_array_inputs, fit_table_inputs
from mlpx.data.rows import Column, Rows, Source
from mlpx.data.split import split_rows
from mlpx.data.targets import Targets, as_coded, choose_task, fit_targets
from mlpx.data.unbounded import has_telling_tail, is_trend
from mlpx.errors import UsageError, listed, quoted

PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class Prepared:
    encoder: Encoder
    train: Encoded
    validation: Encoded
    test: Encoded
    on_disk: bool
    # The rest is for the run's record.
    name: str
    path: str | None
    fingerprint: str
    task_reason: str
    left_out: int
    own_parts: list[str]
    notes: list[str]
    warnings: list[str]

    @cached_property
    def encoder_text(self) -> str:
        return json.dumps(self.encoder.to_json(), allow_nan=False)

    @property
    def rows(self) -> dict[str, int]:
        return {part: len(getattr(self, part).places) for part in PARTS}


def prepared_key(config: Config) -> str:
    """Equal for configs that prepare the same arrays."""
    return repr((config.dataset, config.task, config.model.smooth_clip))


def divide(source: Source, config: Config) -> tuple[str, str, dict[str, tuple[Rows, np.ndarray]]]:
    """The task, the reason for it, and where each part's rows are."""
    rows, name = source.rows, quoted(source.target_names[0])
    labelled = rows.labelled()
    if not len(labelled):
        raise UsageError(f"the target {name} is blank in every row of {source.name}.")
    columns = [column[labelled] for column in rows.targets]
    task, reason = choose_task(columns, name, config.task.name, arrays=not source.layout)
    split = split_rows(
        len(labelled),
        config.dataset,
        classes=None if task == "regression" else as_coded(columns[0]).codes,
        by=None if source.split_by is None else source.split_by[labelled],
        wanted=(source.validation is None, source.test is None),
    )
    parts = {part: (rows, labelled[index]) for part, index in zip(PARTS, split, strict=True)}
    for part, own in (("validation", source.validation), ("test", source.test)):
        parts[part] = (own, own.labelled()) if own else parts[part]
    return task, reason, parts


def prepare(source: Source, config: Config, encoder: Encoder | None = None) -> Prepared:
    """Without an `encoder`, one is fitted to the training rows."""
    task, reason, parts = divide(source, config)
    dataset, (rows, train) = config.dataset, parts["train"]
    encoder = encoder or _fit_encoder(source, train, task, config)
    odd = {part: Oddities() for part in PARTS}
    encoded = {part: encoder.encode(*parts[part], odd[part], source.store) for part in PARTS}

    warnings = [*source.warnings, *suspicions(source, encoder, train, dataset)]
    for part in PARTS[1:]:
        # A few such rows are a fact of any split. Many mean that the files differ.
        few = len(parts[part][1]) / 5
        many = {what: count for what, count in odd[part].items() if "label" in what or count > few}
        warnings += describe_oddities(Oddities(many), f"{part} row")
    given = filter(None, (rows, source.validation, source.test))
    return Prepared(
        encoder,
        **encoded,
        on_disk=source.store.on_disk,
        name=source.name,
        path=source.path,
        fingerprint=source.fingerprint,
        task_reason=reason,
        left_out=sum(each.count - len(each.labelled()) for each in given),
        own_parts=[part for part in PARTS[1:] if getattr(source, part)],
        notes=source.notes + (_unclipped_notes(encoder) if config.model.smooth_clip else []),
        warnings=warnings,
    )


def _unclipped_notes(encoder: Encoder) -> list[str]:
    numbers = encoder.inputs.numbers if isinstance(encoder.inputs, TableInputs) else []
    found = {
        "followed as a trend": [number.column for number in numbers if number.trend],
        "followed into a long tail": [number.column for number in numbers if number.part == "tail"],
    }
    return [f"{how}: {listed(names, 5)}" for how, names in found.items() if names]


def _default_scaling(config: Config) -> str:
    """Robust scaling leaves outliers large, so it suits only a model that clips them."""
    return "robust" if config.model.smooth_clip else "standard"


def _fit_encoder(source: Source, train: np.ndarray, task: str, config: Config) -> Encoder:
    dataset, features, layout = config.dataset, source.rows.features, source.layout
    labels = [column[train] for column in source.rows.targets]
    targets = fit_targets(labels, source.target_names, source.spellings, task, config.task)
    targets = replace(targets, text_labels=source.text_labels)
    if isinstance(features, np.ndarray):
        arrays = fit_array_inputs(features, train, dataset.scaling, _default_scaling(config))
        return Encoder(arrays, targets)
    assert layout
    scaling = _default_scaling(config) if dataset.scaling == "auto" else dataset.scaling
    treatment, threads = _treatment(source, train, targets, config), source.store.threads
    inputs = fit_table_inputs(features, layout.features, train, scaling, treatment, threads)
    used = inputs.columns
    columns = [
        column
        if column.kind == "ignored" or column.name in used
        else replace(column, kind="ignored", reason="no value that varies and recurs in training")
        for column in layout.features
    ]
    if not used:
        raise UsageError(
            f"{source.name} has no column to learn from.",
            listed(f"{quoted(c.name)}: {c.reason}" for c in columns) or "It has only the target.",
        )
    mean_weight = 1.0 if source.rows.weights is None else float(source.rows.weights[train].mean())
    if not mean_weight:
        raise UsageError(f"dataset.weight={dataset.weight} is zero in every training row.")
    return Encoder(inputs, targets, replace(layout, features=columns), mean_weight)


def _treatment(
    source: Source, train: np.ndarray, targets: Targets, config: Config
) -> Callable[[Column, np.ndarray], Treatment]:
    amounts, order = np.empty((len(train), 0)), None
    if not targets.classes:
        amounts = targets.truth([column[train] for column in source.rows.targets])
    if config.dataset.split == "ordered":
        keys = train if source.split_by is None else np.asarray(source.split_by[train])
        order = np.argsort(keys, kind="stable")
    clip = None if targets.classes else config.model.smooth_clip

    def treatment(column: Column, values: np.ndarray) -> Treatment:
        if order is not None and (column.kind == "date" or is_trend(values[order], amounts[order])):
            return "trend"
        tail = clip and column.kind == "numeric" and has_telling_tail(values, amounts, clip)
        return "tail" if tail else "usual"

    return treatment
