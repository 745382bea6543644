"""The steps from a dataset and its split to the encoded rows that a run trains on."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

import numpy as np

from mlpx.config.guess import Guess, guess_records
from mlpx.config.schema import Config, TaskConfig
from mlpx.config.variants import has_cross
from mlpx.data.dataset import Dataset
from mlpx.data.encoder.arrays import ArrayEncoder
from mlpx.data.encoder.base import Encoded, Encoder
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.guess.extrapolation import extrapolation_guesses, treatments
from mlpx.data.leakage.columns import leak_warnings, leaks
from mlpx.data.leakage.trained_rows import TrainedRows
from mlpx.data.rows import Rows, scorable
from mlpx.data.split.split import Split
from mlpx.data.summary import summarise
from mlpx.engine.user_loss import with_loss
from mlpx.errors import quoted
from mlpx.records import HELD_OUT, DataRecord
from mlpx.tasks import Task
from mlpx.training.crosses import cross_guesses, find_crosses
from mlpx.training.guesses import Guesses
from mlpx.training.text import inference_numbers
from mlpx.training.training_data import TrainingData
from mlpx.warnings import MlpxWarning, UnseenLabelWarning, Warnings

# Every split has a few unusual rows. Warn only if more than this share are affected.
ODD_SHARE = 1 / 5


def fit_task(
    task_type: type[Task],
    dataset: Dataset,
    split: Split,
    config: Config,
    fit: Callable[[Dataset, np.ndarray, TaskConfig], Task] | None = None,
) -> Task:
    """Fit the task to the training labels. A subset keeps the classes of all training rows."""
    fit = fit or task_type.fit
    whole = fit(dataset, scorable(dataset.rows, split.train), config.task)
    if not (config.dataset.train_rows or config.dataset.label_noise):
        return whole
    true, given = (
        task_type.strata([column[split.subset] for column in rows.targets])
        for rows in (dataset.rows, dataset.training_rows)
    )
    # In a tiny subset, label noise may have removed a class's only row.
    if true is None or given is None or len(np.unique(given)) == len(np.unique(true)):
        dataset = replace(dataset, rows=dataset.training_rows)
    # By default the rarer class is positive, and it must be the same one in every subset.
    task = fit(dataset, split.subset, with_positive(config.task, whole))
    return replace(task, config=config.task)


def fit_encoder(dataset: Dataset, split: Split, task: Task, config: Config) -> Encoder:
    rows, train = dataset.training_rows, scorable(dataset.rows, split.subset)
    # Robust scaling leaves outliers large, so it suits only a model that clips them.
    scaling, default = config.dataset.scaling, "robust" if config.model.smooth_clip else "standard"
    if isinstance(rows.features, np.ndarray):
        return ArrayEncoder.fit(rows.features, train, scaling, default)
    targets = [column[train] for column in rows.targets]
    numeric_targets = task.numeric_targets(targets) if targets else np.empty((len(train), 0))
    treatment = treatments(dataset, train, numeric_targets, config)
    encoder = TableEncoder.fit(dataset, train, default if scaling == "auto" else scaling, treatment)
    if not has_cross(config):
        return encoder
    crosses = find_crosses(dataset, split, encoder, _leaks(dataset, split, task))
    return replace(encoder, crosses=crosses)


def _leaks(dataset: Dataset, split: Split, task: Task) -> list[str]:
    counted = scorable(dataset.rows, split.train)
    targets = [column[counted] for column in dataset.rows.targets]
    return leaks(dataset, counted, task.truth(targets)) if dataset.schema and targets else []


def encode_parts(
    dataset: Dataset, split: Split, encoder: Encoder, task: Task, guesses: Guesses, config: Config
) -> TrainingData:
    """Encode the training, validation and test rows."""

    task = task.with_encoder(encoder)

    def encode(rows: Rows, index: np.ndarray) -> Encoded:
        return task.encode(encoder, rows, index, dataset.store)

    def held_in_folds(index: np.ndarray) -> Encoded:
        if dataset.noisy_targets or len(split.subset) < len(split.train):
            return encode(dataset.rows, index)
        return train.take(split.train.searchsorted(index))

    train, held, warnings = encode(dataset.training_rows, split.subset), {}, []
    for part in HELD_OUT:
        with Warnings() as found:
            held[part] = encode(dataset.rows_of(part), getattr(split, part))
        few = len(held[part].positions) * ODD_SHARE
        many = {w: n for w, n in found.counts.items() if n > few or type(w) is UnseenLabelWarning}
        warnings += Warnings(many).messages(f"{part} row")
    if split.validates:
        held["validation"] = held_in_folds(split.held)
    if split.tested:
        held["test"] = held_in_folds(split.held_for_test)

    groups, times = (
        None if each is None or dataset.test else each[held["test"].positions]
        for each in (dataset.groups, dataset.times)
    )
    counted = scorable(dataset.rows, split.train)
    targets = [column[counted] for column in dataset.rows.targets]
    leaky = _leaks(dataset, split, task)
    classes = task.record["classes"] if dataset.schema else []
    warnings = [*dataset.warnings, *leak_warnings(leaky, classes), *warnings]
    later = guess_records([*task.guesses(targets), *_encoder_guesses(encoder, config)])
    return TrainingData(
        encoder,
        with_loss(task),
        train=train,
        validation=held["validation"],
        test=held["test"],
        inference_numbers=inference_numbers(dataset, encoder, train),
        split=split,
        # A row's own number gives it the same jackknife block, in whichever fold it lies.
        test_units=(held["test"].positions if groups is None else groups, times),
        on_disk=dataset.store.on_disk,
        record=data_record(dataset, split, encoder, task, guesses, config, leaky, warnings),
        guesses=guesses.records + [guess for guess in later if guess not in guesses.records],
        split_arrays=split.to_arrays(dataset),
        summary_json=summarise(encoder, dataset, train).to_json(),
        trained_before=TrainedRows(in_file=np.zeros(dataset.rows.count, bool)),
    )


def _encoder_guesses(encoder: Encoder, config: Config) -> Iterator[Guess]:
    if not isinstance(encoder, TableEncoder):
        return
    if config.model.smooth_clip:
        yield from extrapolation_guesses(encoder.numbers)
    yield from cross_guesses(encoder)
    for column in encoder.columns:
        if column.read_as == "text" and not config.model.init_from:
            reason = (
                f"the text in {quoted(column.name)} does not predict the target, and is left out"
            )
            yield Guess("dataset.ignore", [column.name], reason, "dataset.text")


def data_record(
    dataset: Dataset,
    split: Split,
    encoder: Encoder,
    task: Task,
    guesses: Guesses,
    config: Config,
    leaks: list[str],
    warnings: list[MlpxWarning],
) -> DataRecord:
    every_file = list(filter(None, (dataset.rows, dataset.validation, dataset.test)))
    labelled = sum(len(rows.labelled()) for rows in every_file)
    described = str(dataset.scheme)
    if dataset.scheme.new_rows_only:
        at_random = (
            "at random, stratified by class" if task.target_type == "labels" else "at random"
        )
        described = f"{described or at_random}; among rows that are new to the earlier run"
    in_folds = zip(HELD_OUT, (split.validates, split.tested), strict=True)
    return DataRecord(
        name=dataset.name,
        path=dataset.path,
        fingerprint=dataset.fingerprint,
        split_fingerprint=split.fingerprint,
        task_reason=guesses.task_reason,
        rows=labelled,
        left_out=sum(rows.count for rows in every_file) - labelled,
        cross_fitted=[part for part, is_so in in_folds if is_so],
        outlier_lines=dataset.outlier_lines,
        scheme=asdict(dataset.scheme),
        split=described,
        weight=config.dataset.weight,
        frame=dataset.frame,
        guessed_by=guesses.guessed_by,
        warnings=list(map(str, warnings)),
        giveaways=leaks,
        own_parts=[part for part in HELD_OUT if getattr(dataset, part)],
        notes=dataset.notes,
        shape=encoder.shape if isinstance(encoder, ArrayEncoder) else None,
        missing={column.name: column.missing for column in encoder.columns if column.missing},
        ignored={column.name: column.reason for column in encoder.columns if column.reason},
    )


def with_positive(config: TaskConfig, like: Task) -> TaskConfig:
    """Copy another task's positive class into the settings, unless they name one."""
    classes, positive = like.record["classes"], like.record["positive"]
    if positive is None or config.positive is not None:
        return config
    return replace(config, positive=classes[positive])
