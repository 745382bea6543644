"""Holds out only rows that the earlier run has not trained on, so that the new scores are fair."""

from dataclasses import replace

import numpy as np

from mlpx.config.schema import Config
from mlpx.data.dataset import Dataset
from mlpx.data.encoder.base import Encoder
from mlpx.data.leakage.trained_rows import TrainedRows
from mlpx.data.rows import Rows
from mlpx.data.split.make import make_split
from mlpx.data.split.split import Split
from mlpx.data.split.subsets import Strata
from mlpx.errors import UsageError, counted
from mlpx.records import HELD_OUT
from mlpx.runs.run import Run
from mlpx.runs.trained_rows import trained_rows_of
from mlpx.training.finetune.weights import naming_init_from
from mlpx.warnings import MlpxWarning, ScoreWarning, Warnings


def split_unseen(
    dataset: Dataset, strata: Strata, encoder: Encoder, earlier: Run, config: Config
) -> tuple[Dataset, Split, list[int], TrainedRows]:
    """Make the usual split, or split only the new rows if it would hold out a trained row.

    Returns the dataset with notes added, the split, the earlier fold that each fold starts from,
    and the rows that the earlier run has trained on.
    """
    split = make_split(dataset, strata, config)
    with naming_init_from(config.model.init_from), Warnings() as found:
        features = _features(encoder, dataset.rows, dataset)
    known = trained_rows_of(earlier, False, config.dataset.path)
    same = known.describes(*features)
    seen = known.in_file if same else known.recognise(*features)
    warnings = [] if same else found.messages()
    if known.unknown:
        warnings.insert(0, _unknown_rows(known, earlier, dataset))

    final = earlier.record["model"]["delivered_folds"]
    starts = [final[fold % len(final)] for fold in range(len(split.folds))]
    excluded, fold_of_row = _seen_in_held_out_files(dataset, split, encoder, known, config), None
    notes = [
        f"{counted(len(rows), f'{part} row')} left out, as the earlier run has trained on them"
        for part, rows in excluded.items()
    ]
    never_held_out = (
        seen if dataset.groups is None else np.isin(dataset.groups, dataset.groups[seen])
    )
    if never_held_out[_set_aside(dataset, split)].any() or never_held_out[split.held].any():
        earlier_folds = (
            _earlier_folds(dataset, split, never_held_out, earlier, config) if same else None
        )
        if earlier_folds is not None:
            starts = list(range(len(split.folds)))
            if not _holds_as(split, earlier_folds):
                fold_of_row = earlier_folds
                notes.append("each fold holds out the rows that it held out in the earlier run")
        else:
            excluded["train"], others = (
                np.flatnonzero(never_held_out),
                np.count_nonzero(never_held_out & ~seen),
            )
            dataset = replace(dataset, scheme=replace(dataset.scheme, new_rows_only=True))
            notes.append(
                f"the earlier run has trained on {np.count_nonzero(seen):,} of these rows, so they"
                f"{f' and {others:,} more of their groups' if others else ''} are never held out"
            )
    if excluded or fold_of_row is not None:
        try:
            split = make_split(dataset, strata, config, excluded, fold_of_row)
        except UsageError:
            raise _too_few_rows(dataset, excluded, config) from None
    dataset = replace(dataset, notes=notes + dataset.notes, warnings=warnings + dataset.warnings)
    return dataset, split, starts, TrainedRows(known.hashes, seen, unknown=known.unknown)


def _features(encoder: Encoder, rows: Rows, dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    return encoder.encode(rows, np.arange(rows.count), dataset.store)


def _seen_in_held_out_files(
    dataset: Dataset, split: Split, encoder: Encoder, known: TrainedRows, config: Config
) -> dict[str, np.ndarray]:
    """Find the rows of the validation and test files that the earlier run has trained on."""
    found: dict[str, np.ndarray] = {}
    for part in (part for part in HELD_OUT if getattr(dataset, part)):
        index = getattr(split, part)
        seen = known.recognise(*_features(encoder, dataset.rows_of(part), dataset))[index]
        if len(index) and seen.all():
            raise UsageError(
                f"model.init_from={config.model.init_from} has trained on all the {part} rows.",
                f"Scores on them would mislead. Give dataset.{part}_path other rows, or drop it.",
            )
        if seen.any():
            found[part] = index[seen]
    return found


def _set_aside(dataset: Dataset, split: Split) -> np.ndarray:
    """Return the main file's rows that no network trains on."""
    drawn = [getattr(split, part) for part in HELD_OUT if not getattr(dataset, part)]
    return np.concatenate([np.empty(0, int), *drawn])


def _earlier_folds(
    dataset: Dataset, split: Split, never_held_out: np.ndarray, earlier: Run, config: Config
) -> np.ndarray | None:
    """Return each row's fold in the earlier run, or -1, if those folds can be reused.

    On the same rows, each fold can continue from an earlier fold and hold out the same rows.
    """
    before, count = earlier.config, len(split.folds)
    if (
        count != earlier.record["model"]["folds"]
        or never_held_out[_set_aside(dataset, split)].any()
    ):
        return None
    # A text model has trained on every fold. Refitting it fold by fold needs the same labels.
    same_labels = dataset.fingerprint == earlier.record["data"]["fingerprint"] and all(
        getattr(config.dataset, key) == getattr(before.dataset, key)
        for key in ("target", "train_rows", "label_noise")
    )
    if earlier.encoder.text_models and (before.model.init_from or not same_labels):
        return None
    folds = np.full(len(never_held_out), -1)
    stored = earlier.predictions if earlier.record["status"] == "finished" else {}
    for part in (part for part in HELD_OUT if f"{part}/fold" in stored):
        folds[stored[f"{part}/row"]] = stored[f"{part}/fold"]
    if _holds_as(split, folds):
        return folds
    # New targets would be stratified into other folds. Reuse the old ones if the settings allow.
    as_asked = dataset.times is None and config.dataset.split_seed == before.dataset.split_seed
    filled = np.isin(np.arange(count), folds[split.train]).all()
    if dataset.groups is not None:
        groups = dataset.groups[split.train]
        pairs = np.unique([groups, folds[split.train]], axis=1)
        filled = filled and pairs.shape[1] == len(np.unique(groups))
    return folds if as_asked and filled else None


def _holds_as(split: Split, fold_of_row: np.ndarray) -> bool:
    return all((fold_of_row[fold.held] == n).all() for n, fold in enumerate(split.folds))


def _unknown_rows(known: TrainedRows, earlier: Run, dataset: Dataset) -> MlpxWarning:
    return ScoreWarning(
        f"{counted(known.unknown, 'row')} that {earlier.folder.path} has trained on cannot be "
        "recognised here: it has no hashes under this machine's key, and its data is gone or has "
        f"changed. If {dataset.name} has any of them, these scores are too good."
    )


def _too_few_rows(dataset: Dataset, excluded: dict[str, np.ndarray], config: Config) -> UsageError:
    left = len(np.setdiff1d(dataset.rows.labelled(), excluded.get("train", [])))
    return UsageError(
        f"model.init_from={config.model.init_from} leaves {counted(left, 'row')} of {dataset.name} "
        "to score on, which is too few. It has trained on the others, or on rows of their groups.",
        "Bring new rows. If the same groups will also occur when you predict: dataset.split=random",
        "Or train with no score: dataset.validation_fraction=0 dataset.test_fraction=0",
    )
