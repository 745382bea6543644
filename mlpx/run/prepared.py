"""A run's rows once they are split and encoded, with what its record says of them."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mlpx.config.schema import Config
from mlpx.data.checks import suspicions
from mlpx.data.encoder import Encoded, Encoder
from mlpx.data.extrapolation import treatment_notes
from mlpx.data.rows import Source
from mlpx.data.split import Parts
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


@dataclass(frozen=True)
class Prepared:
    """All of a run's data, ready to train on."""

    encoder: Encoder
    task: Task
    train: Encoded
    validation: Encoded
    test: Encoded
    on_disk: bool
    record: DataRecord
    warnings: list[MlpxWarning]

    @cached_property
    def encoder_json(self) -> str:
        stored = self.encoder.to_json() | {"targets": self.task.to_json()}
        return json.dumps(stored, allow_nan=False)

    @property
    def rows(self) -> dict[str, int]:
        return {part: len(getattr(self, part).places) for part in ("train", *HELD_OUT)}


def prepared_key(config: Config) -> str:
    """Equal for configs that prepare the same arrays."""
    return repr((config.dataset, config.task, config.model.smooth_clip))


def encode_parts(
    source: Source, parts: Parts, encoder: Encoder, task: Task, task_reason: str, config: Config
) -> Prepared:
    odd = {part: Oddities() for part in parts}
    encoded = {part: task.encode(encoder, *parts[part], odd[part], source.store) for part in parts}
    classes = task.record["classes"]
    warnings = [
        *source.warnings,
        *suspicions(source, encoder, encoded["train"], classes, config.dataset),
    ]
    for part in HELD_OUT:
        few = len(encoded[part].places) * ODD_SHARE
        told = {w: n for w, n in odd[part].items() if n > few or isinstance(w, UnseenLabelWarning)}
        warnings += describe_oddities(Oddities(told), f"{part} row")
    columns = encoder.layout.features if encoder.layout else []
    files = filter(None, (source.rows, source.validation, source.test))
    record = DataRecord(
        name=source.name,
        path=source.path,
        fingerprint=source.fingerprint,
        task_reason=task_reason,
        left_out=sum(each.count - len(each.labelled()) for each in files),
        own_parts=[part for part in HELD_OUT if getattr(source, part)],
        notes=source.notes + (treatment_notes(encoder.inputs) if config.model.smooth_clip else []),
        shape=getattr(encoder.inputs, "shape", None),
        missing={column.name: column.missing for column in columns if column.missing},
        ignored={column.name: column.reason for column in columns if column.reason},
    )
    return Prepared(
        encoder, task, **encoded, on_disk=source.store.on_disk, record=record, warnings=warnings
    )
