"""The steps from a dataset and its split to the encoded rows that a run trains on."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

import numpy as np

from mlpx.config.guess import Guess, guess_records
from mlpx.config.schema import Config, TaskConfig
from mlpx.data.dataset import Source
from mlpx.data.encoder.arrays import ArrayEncoder
from mlpx.data.encoder.base import Encoded, Encoder
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.guess.extrapolation import extrapolation_guesses, treatments
from mlpx.data.leakage.columns import giveaways, suspicions
from mlpx.data.leakage.trained_rows import Learnt
from mlpx.data.rows import Rows, scorable
from mlpx.data.split.split import Split
from mlpx.data.summary import summarise
from mlpx.engine.user_loss import with_loss
from mlpx.errors import quoted
from mlpx.runs.records import HELD_OUT, DataRecord
from mlpx.tasks import Task
from mlpx.training.guesses import Guesses
from mlpx.training.text import numbers_as_new
from mlpx.training.training_data import Prepared
from mlpx.warnings import MlpxWarning, UnseenLabelWarning, Warnings

# A few odd rows are a fact of any split. More than this share mean that the files differ.
ODD_SHARE = 1 / 5


def fit_task(
    task_type: type[Task],
    source: Source,
    split: Split,
    config: Config,
    fit: Callable[[Source, np.ndarray, TaskConfig], Task] | None = None,
) -> Task:
    """Fit the task to the labels that are trained on. It has the classes of all training rows."""
    fit = fit or task_type.fit
    whole = fit(source, scorable(source.rows, split.train), config.task)
    if not (config.dataset.train_rows or config.dataset.label_noise):
        return whole
    true, given = (
        task_type.strata([column[split.subset] for column in rows.targets])
        for rows in (source.rows, source.training_rows)
    )
    # In a tiny subset, the noise may have taken a class's only row.
    if true is None or given is None or len(np.unique(given)) == len(np.unique(true)):
        source = replace(source, rows=source.training_rows)
    # By default the rarer class is positive, and it must be the same one in every subset.
    task = fit(source, split.subset, with_positive(config.task, whole))
    return replace(task, config=config.task)


def fit_encoder(source: Source, split: Split, task: Task, config: Config) -> Encoder:
    rows, train = source.training_rows, scorable(source.rows, split.subset)
    # Robust scaling leaves outliers large, so it suits only a model that clips them.
    scaling, default = config.dataset.scaling, "robust" if config.model.smooth_clip else "standard"
    if isinstance(rows.features, np.ndarray):
        return ArrayEncoder.fit(rows.features, train, scaling, default)
    amounts = task.amounts([column[train] for column in rows.targets])
    treatment = treatments(source, train, amounts, config)
    return TableEncoder.fit(source, train, default if scaling == "auto" else scaling, treatment)


def encode_parts(
    source: Source, split: Split, encoder: Encoder, task: Task, guesses: Guesses, config: Config
) -> Prepared:
    """Encode the training, validation and test rows."""

    def encode(rows: Rows, index: np.ndarray) -> Encoded:
        return task.encode(encoder, rows, index, source.store)

    def held_in_folds(index: np.ndarray) -> Encoded:
        if source.noisy_targets or len(split.subset) < len(split.train):
            return encode(source.rows, index)
        return train.take(split.train.searchsorted(index))

    train, held, warnings = encode(source.training_rows, split.subset), {}, []
    for part in HELD_OUT:
        with Warnings() as found:
            held[part] = encode(source.rows_of(part), getattr(split, part))
        few = len(held[part].places) * ODD_SHARE
        many = {w: n for w, n in found.counts.items() if n > few or type(w) is UnseenLabelWarning}
        warnings += Warnings(many).messages(f"{part} row")
    if split.validates:
        held["validation"] = held_in_folds(split.held)
    if split.tested:
        held["test"] = held_in_folds(split.held_for_test)

    groups, times = (
        None if each is None or source.test else each[held["test"].places]
        for each in (source.groups, source.times)
    )
    counted = scorable(source.rows, split.train)
    targets = [column[counted] for column in source.rows.targets]
    leaks = giveaways(source, counted, task.truth(targets)) if source.layout else []
    classes = task.record["classes"] if source.layout else []
    warnings = [*source.warnings, *suspicions(leaks, classes), *warnings]
    later = guess_records([*task.guesses(targets), *_encoder_guesses(encoder, config)])
    return Prepared(
        encoder,
        with_loss(task),
        train=train,
        validation=held["validation"],
        test=held["test"],
        numbers_as_new=numbers_as_new(source, encoder, train),
        split=split,
        test_units=(groups, times),
        on_disk=source.store.on_disk,
        record=data_record(source, split, encoder, task, guesses, config, leaks, warnings),
        guesses=guesses.records + [guess for guess in later if guess not in guesses.records],
        split_arrays=split.to_arrays(source),
        summary_json=summarise(encoder, source, train).to_json(),
        learnt_before=Learnt(in_file=np.zeros(source.rows.count, bool)),
    )


def _encoder_guesses(encoder: Encoder, config: Config) -> Iterator[Guess]:
    if isinstance(encoder, TableEncoder) and config.model.smooth_clip:
        yield from extrapolation_guesses(encoder.numbers)
    for column in encoder.columns:
        if column.read_as == "text" and not config.model.init_from:
            reason = (
                f"the text in {quoted(column.name)} says nothing of the target, and is left out"
            )
            yield Guess("dataset.ignore", [column.name], reason, "dataset.text")


def data_record(
    source: Source,
    split: Split,
    encoder: Encoder,
    task: Task,
    guesses: Guesses,
    config: Config,
    leaks: list[str],
    warnings: list[MlpxWarning],
) -> DataRecord:
    every_file = list(filter(None, (source.rows, source.validation, source.test)))
    labelled = sum(len(rows.labelled()) for rows in every_file)
    described = str(source.scheme)
    if source.scheme.new_rows_only:
        at_random = "at random, by class" if task.target_kind == "labels" else "at random"
        described = f"{described or at_random}; among rows that are new to the earlier run"
    in_folds = zip(HELD_OUT, (split.validates, split.tested), strict=True)
    return DataRecord(
        name=source.name,
        path=source.path,
        fingerprint=source.fingerprint,
        task_reason=guesses.task_reason,
        rows=labelled,
        left_out=sum(rows.count for rows in every_file) - labelled,
        cross_fitted=[part for part, is_so in in_folds if is_so],
        outlier_lines=source.outlier_lines,
        scheme=asdict(source.scheme),
        split=described,
        weight=config.dataset.weight,
        frame=source.frame,
        guessed_by=guesses.guessed_by,
        warnings=list(map(str, warnings)),
        giveaways=leaks,
        own_parts=[part for part in HELD_OUT if getattr(source, part)],
        notes=source.notes,
        shape=encoder.shape if isinstance(encoder, ArrayEncoder) else None,
        missing={column.name: column.missing for column in encoder.columns if column.missing},
        ignored={column.name: column.reason for column in encoder.columns if column.reason},
    )


def with_positive(config: TaskConfig, like: Task) -> TaskConfig:
    """With that task's positive class, if it has one and the settings name none."""
    classes, positive = like.record["classes"], like.record["positive"]
    if positive is None or config.positive is not None:
        return config
    return replace(config, positive=classes[positive])
