"""A run's rows once they are split and encoded, with what its record says of them."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlpx.config.schema import Config
from mlpx.data.checks import giveaways, suspicions
from mlpx.data.encoder import Encoded, Encoder
from mlpx.data.extrapolation import treatment_notes
from mlpx.data.overlap import row_digests
from mlpx.run.folds import Folds, Partition
from mlpx.storage.folder import RunFolder
from mlpx.storage.records import HELD_OUT, DataRecord
from mlpx.tasks import Task
from mlpx.warnings import MlpxWarning, Oddities, UnseenLabelWarning, describe_oddities

# A few odd rows are a fact of any split. More than this share mean that the files differ.
ODD_SHARE = 1 / 5


class Stored(NamedTuple):
    """What a checkpoint was trained with. Another version of mlpx might fit them otherwise."""

    encoder: Encoder
    task: Task
    digest: bytes
    folder: RunFolder


@dataclass(frozen=True)
class Prepared:
    """All of a run's data, ready to train on. Cross-fitted parts are copies of training rows."""

    encoder: Encoder
    task: Task
    train: Encoded
    validation: Encoded
    test: Encoded
    folds: Folds
    test_units: tuple[np.ndarray | None, np.ndarray | None]  # The test rows' groups, and times.
    on_disk: bool
    record: DataRecord
    warnings: list[MlpxWarning]

    @cached_property
    def encoder_json(self) -> str:
        stored = self.encoder.to_json() | {"targets": self.task.to_json()}
        return json.dumps(stored, allow_nan=False)

    @property
    def rows(self) -> dict[str, int]:
        parts = {
            "train": self.train,
            "validation": self.validation.take(self.folds.ranked),
            "test": self.test,
        }
        return {name: len(part.places) for name, part in parts.items()}

    @cached_property
    def digests(self) -> np.ndarray:
        """By these, `evaluate` recognises the training rows."""
        return row_digests(self.train.numbers, self.train.codes, self.train.truth)

    @property
    def learnt_rows(self) -> int:
        weights = self.train.weights
        return len(self.train.places) if weights is None else int(np.count_nonzero(weights))


def prepared_key(config: Config) -> str:
    """Equal for configs that prepare the same arrays."""
    model = config.model
    return repr(
        (
            config.dataset,
            config.task,
            model.smooth_clip,
            model.folds,
            model.few_folds_above,
            model.tested_folds,
        )
    )


def encode_parts(
    split: Partition, encoder: Encoder, task: Task, task_reason: str, config: Config
) -> Prepared:
    source, parts, holdout, folds = split
    odd = {part: Oddities() for part in parts}
    encoded = {part: task.encode(encoder, *parts[part], odd[part], source.store) for part in parts}
    train = encoded["train"]
    if folds.validates:
        encoded["validation"] = train.take(folds.held)
    if folds.tested:
        encoded["test"] = train.take(np.concatenate([folds.folds[f].held for f in folds.tested]))
    places = None if source.test else encoded["test"].places
    groups, times = (
        None if k is None or places is None else k[places] for k in (holdout.groups, holdout.order)
    )
    classes = task.record["classes"]
    counted = slice(None) if train.weights is None else train.weights > 0
    telling = giveaways(source, train.places[counted], train.truth[counted])
    warnings = [*source.warnings, *suspicions(telling, classes if encoder.layout else [])]
    for part in HELD_OUT:
        few = len(encoded[part].places) * ODD_SHARE
        told = {w: n for w, n in odd[part].items() if n > few or isinstance(w, UnseenLabelWarning)}
        warnings += describe_oddities(Oddities(told), f"{part} row")
    columns = encoder.layout.features if encoder.layout else []
    files = list(filter(None, (source.rows, source.validation, source.test)))
    labelled = sum(len(each.labelled()) for each in files)
    record = DataRecord(
        name=source.name,
        path=source.path,
        fingerprint=source.fingerprint,
        task_reason=task_reason,
        rows=labelled,
        left_out=sum(each.count for each in files) - labelled,
        cross_fitted=[
            p for p, is_so in zip(HELD_OUT, (folds.validates, folds.tested), strict=True) if is_so
        ],
        split=holdout.description,
        giveaways=telling,
        own_parts=[part for part in HELD_OUT if getattr(source, part)],
        notes=source.notes + (treatment_notes(encoder.inputs) if config.model.smooth_clip else []),
        shape=getattr(encoder.inputs, "shape", None),
        missing={column.name: column.missing for column in columns if column.missing},
        ignored={column.name: column.reason for column in columns if column.reason},
    )
    return Prepared(
        encoder,
        task,
        **encoded,
        folds=folds,
        test_units=(groups, times),
        on_disk=source.store.on_disk,
        record=record,
        warnings=warnings,
    )
