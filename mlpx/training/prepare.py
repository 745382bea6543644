"""A run's rows once they are split and encoded, with what its record says of them."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from mlpx.config.guess import Guess, GuessRecord, guess_records
from mlpx.config.schema import Config, TaskConfig
from mlpx.data.dataset import Source
from mlpx.data.encoder import Encoded, Encoder, fit_encoder
from mlpx.data.guess.extrapolation import extrapolation_guesses
from mlpx.data.leakage.columns import giveaways, suspicions
from mlpx.data.leakage.trained_rows import Learnt
from mlpx.data.rows import scorable
from mlpx.data.split.split import Folds, Partition
from mlpx.data.summary import summarise
from mlpx.errors import quoted
from mlpx.runs.records import HELD_OUT, DataRecord
from mlpx.tasks import Task
from mlpx.training.finetune.head import with_positive
from mlpx.training.finetune.weights import Start
from mlpx.training.guesses import Decisions
from mlpx.training.text import numbers_as_new
from mlpx.warnings import Oddities, UnseenLabelWarning, describe_oddities

# A few odd rows are a fact of any split. More than this share mean that the files differ.
ODD_SHARE = 1 / 5


@dataclass(frozen=True)
class Prepared:
    """All of a run's data, ready to train on. Cross-fitted parts are copies of training rows."""

    encoder: Encoder
    task: Task
    train: Encoded
    validation: Encoded
    test: Encoded
    numbers_as_new: np.ndarray  # Of `train`, as `evaluate` would encode them. Text differs.
    folds: Folds
    test_units: tuple[np.ndarray | None, np.ndarray | None]  # The test rows' groups, and times.
    on_disk: bool
    record: DataRecord
    guesses: list[GuessRecord]
    split_arrays: dict[str, np.ndarray]
    summary_json: str
    learnt_before: Learnt  # By the run that this one starts from.
    start: Start | None = None  # None also once the run has a checkpoint of its own.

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

    @property
    def test_by_fold(self) -> list[Encoded]:
        """The test rows of each fold in `folds.tested`."""
        ends = accumulate((len(self.folds.folds[f].held) for f in self.folds.tested), initial=0)
        return [self.test.take(slice(*pair)) for pair in pairwise(ends)]

    @property
    def _weighty(self) -> np.ndarray | slice:
        """Rows of weight 0 are not learnt."""
        return slice(None) if self.train.weights is None else self.train.weights > 0

    @cached_property
    def learnt(self) -> Learnt:
        rows = self.numbers_as_new, self.train.codes, self.train.places
        return self.learnt_before.adding(*(each[self._weighty] for each in rows))

    @property
    def learnt_rows(self) -> int:
        before = self.learnt_before
        return len(before) + int((~before.in_file[self.train.places[self._weighty]]).sum())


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
            model.init_from,
        )
    )


def fit_task(
    split: Partition,
    task_type: type[Task],
    config: Config,
    fit: Callable[[Source, np.ndarray, TaskConfig], Task] | None = None,
) -> Task:
    """Fit it to the labels that are learnt. Its classes are those of all the training rows."""
    source, subset, fit = split.source, split.subset, fit or task_type.fit
    whole = fit(source, scorable(*split.parts["train"]), config.task)
    if not (config.dataset.train_rows or config.dataset.label_noise):
        return whole
    true, given = (
        task_type.strata([column[subset.index] for column in rows.targets])
        for rows in (source.rows, subset.rows)
    )
    # In a tiny subset, the noise may have taken a class's only row.
    if true is None or given is None or len(np.unique(given)) == len(np.unique(true)):
        source = replace(source, rows=subset.rows)
    # By default the rarer class is positive, and it must be the same one in every subset.
    task = fit(source, subset.index, with_positive(config.task, whole))
    return replace(task, config=config.task)


def fit_features(split: Partition, task: Task, config: Config) -> Encoder:
    """Fit the encoder to the rows that are learnt."""
    rows, index = split.subset.rows, scorable(split.subset.rows, split.subset.index)
    amounts = task.amounts([column[index] for column in rows.targets])
    return fit_encoder(replace(split.source, rows=rows), index, amounts, config)


def encode_parts(
    split: Partition,
    encoder: Encoder,
    task: Task,
    decisions: Decisions,
    config: Config,
    learnt: Learnt | None = None,
) -> Prepared:
    source, parts, holdout, folds, subset = split
    odd = {part: Oddities() for part in parts}
    encoded = {
        part: task.encode(encoder, rows, index, odd[part], source.store)
        for part, (rows, index) in (parts | {"train": (subset.rows, subset.index)}).items()
    }
    every = parts["train"][1]
    altered = subset.rows is not source.rows or len(subset.index) < len(every)

    def held(positions: np.ndarray) -> Encoded:
        if not altered:
            return encoded["train"].take(positions)
        return task.encode(encoder, source.rows, every[positions], Oddities(), source.store)

    def truth(index: np.ndarray) -> np.ndarray:
        return task.truth([column[index] for column in source.rows.targets], Oddities())

    if folds.validates:
        encoded["validation"] = held(folds.held)
    if folds.tested:
        encoded["test"] = held(np.concatenate([folds.folds[f].held for f in folds.tested]))
    places = None if source.test else encoded["test"].places
    groups, times = (
        None if k is None or places is None else k[places] for k in (holdout.groups, holdout.order)
    )
    classes = task.record["classes"]
    counted = scorable(source.rows, every)
    telling = giveaways(source, counted, truth(counted)) if source.layout else []
    warnings = [*source.warnings, *suspicions(telling, classes if encoder.layout else [])]
    for part in HELD_OUT:
        few = len(encoded[part].places) * ODD_SHARE
        told = {w: n for w, n in odd[part].items() if n > few or isinstance(w, UnseenLabelWarning)}
        warnings += describe_oddities(Oddities(told), f"{part} row")
    columns = encoder.layout.features if encoder.layout else []
    files = list(filter(None, (source.rows, source.validation, source.test)))
    labelled = sum(len(each.labelled()) for each in files)
    guesses = task.guesses([column[counted] for column in source.rows.targets])
    guesses += extrapolation_guesses(encoder.inputs) if config.model.smooth_clip else []
    for name in (c.name for c in columns if c.read_as == "text" and not config.model.init_from):
        reason = f"the text in {quoted(name)} says nothing of the target, and is left out"
        guesses.append(Guess("dataset.ignore", [name], reason, "dataset.text"))
    at_random = "at random, by class" if task.target_kind == "labels" else "at random"
    described = str(holdout.scheme)
    if holdout.scheme.new_rows_only:
        described = f"{described or at_random}; among rows that are new to the earlier run"
    record = DataRecord(
        name=source.name,
        path=source.path,
        fingerprint=source.fingerprint,
        task_reason=decisions.task_reason,
        rows=labelled,
        left_out=sum(each.count for each in files) - labelled,
        cross_fitted=[
            p for p, is_so in zip(HELD_OUT, (folds.validates, folds.tested), strict=True) if is_so
        ],
        outlier_lines=decisions.outlier_lines,
        scheme=asdict(holdout.scheme),
        split=described,
        weight=config.dataset.weight,
        frame=source.frame,
        guessed_by=decisions.guessed_by,
        warnings=list(map(str, warnings)),
        giveaways=telling,
        own_parts=[part for part in HELD_OUT if getattr(source, part)],
        notes=[*source.notes, *subset.notes],
        shape=getattr(encoder.inputs, "shape", None),
        missing={column.name: column.missing for column in columns if column.missing},
        ignored={column.name: column.reason for column in columns if column.reason},
    )
    return Prepared(
        encoder,
        task,
        train=encoded["train"],
        validation=encoded["validation"],
        test=encoded["test"],
        numbers_as_new=numbers_as_new(split, encoder, encoded["train"]),
        folds=folds,
        test_units=(groups, times),
        on_disk=source.store.on_disk,
        record=record,
        guesses=decisions.guesses
        + [g for g in guess_records(guesses) if g not in decisions.guesses],
        split_arrays=split.to_arrays(),
        learnt_before=Learnt(in_file=np.zeros(source.rows.count, bool))
        if learnt is None
        else learnt,
        summary_json=summarise(encoder, source.rows.features, encoded["train"], holdout).to_json(),
    )
