"""Holds out only rows that the earlier run has not trained on, so that the new scores are fair."""

from dataclasses import replace

import numpy as np

from mlpx.config.schema import Config
from mlpx.data.dataset import Source
from mlpx.data.encoder.base import Encoder
from mlpx.data.leakage.trained_rows import Learnt
from mlpx.data.rows import Rows
from mlpx.data.split.make import make_split
from mlpx.data.split.split import Split
from mlpx.data.split.subsets import Strata
from mlpx.errors import UsageError, counted
from mlpx.runs.records import HELD_OUT
from mlpx.runs.run import Run
from mlpx.runs.trained_rows import learnt_rows
from mlpx.training.finetune.weights import blaming
from mlpx.warnings import MlpxWarning, ScoreWarning, Warnings


def split_unseen(
    source: Source, strata: Strata, encoder: Encoder, earlier: Run, config: Config
) -> tuple[Source, Split, list[int], Learnt]:
    """The usual split if it holds out no trained row, and otherwise a split of the other rows.

    Also gives the dataset with notes on this, the earlier fold that each fold starts from, and
    the rows that the earlier run has trained on.
    """
    split = make_split(source, strata, config)
    with blaming(config.model.init_from), Warnings() as found:
        features = _features(encoder, source.rows, source)
    known = learnt_rows(earlier, False, config.dataset.path)
    same = known.describes(*features)
    seen = known.in_file if same else known.recognise(*features)
    warnings = [] if same else found.messages()
    if known.unknown:
        warnings.insert(0, _unknown_rows(known, earlier, source))

    final = earlier.record["model"]["delivered_folds"]
    starts = [final[fold % len(final)] for fold in range(len(split.folds))]
    excluded, fold_of_row = _seen_in_own_files(source, split, encoder, known, config), None
    notes = [
        f"{counted(len(rows), f'{part} row')} left out, as the earlier run has trained on them"
        for part, rows in excluded.items()
    ]
    kept_in = seen if source.groups is None else np.isin(source.groups, source.groups[seen])
    if kept_in[_set_aside(source, split)].any() or kept_in[split.held].any():
        earlier_folds = _earlier_folds(source, split, kept_in, earlier, config) if same else None
        if earlier_folds is not None:
            starts = list(range(len(split.folds)))
            if not _holds_as(split, earlier_folds):
                fold_of_row = earlier_folds
                notes.append("each fold holds out the rows that it held out in the earlier run")
        else:
            excluded["train"], others = np.flatnonzero(kept_in), np.count_nonzero(kept_in & ~seen)
            source = replace(source, scheme=replace(source.scheme, new_rows_only=True))
            notes.append(
                f"the earlier run has trained on {np.count_nonzero(seen):,} of these rows, so they"
                f"{f' and {others:,} more of their groups' if others else ''} are never held out"
            )
    if excluded or fold_of_row is not None:
        try:
            split = make_split(source, strata, config, excluded, fold_of_row)
        except UsageError:
            raise _too_few_rows(source, excluded, config) from None
    source = replace(source, notes=notes + source.notes, warnings=warnings + source.warnings)
    return source, split, starts, Learnt(known.hashes, seen, unknown=known.unknown)


def _features(encoder: Encoder, rows: Rows, source: Source) -> tuple[np.ndarray, np.ndarray]:
    return encoder.encode(rows, np.arange(rows.count), source.store)


def _seen_in_own_files(
    source: Source, split: Split, encoder: Encoder, known: Learnt, config: Config
) -> dict[str, np.ndarray]:
    """The trained rows in dataset.validation_path and dataset.test_path."""
    found: dict[str, np.ndarray] = {}
    for part in (part for part in HELD_OUT if getattr(source, part)):
        index = getattr(split, part)
        seen = known.recognise(*_features(encoder, source.rows_of(part), source))[index]
        if len(index) and seen.all():
            raise UsageError(
                f"model.init_from={config.model.init_from} has trained on all the {part} rows.",
                f"Scores on them would mislead. Give dataset.{part}_path other rows, or drop it.",
            )
        if seen.any():
            found[part] = index[seen]
    return found


def _set_aside(source: Source, split: Split) -> np.ndarray:
    """The main file's rows that no network trains on."""
    drawn = [getattr(split, part) for part in HELD_OUT if not getattr(source, part)]
    return np.concatenate([np.empty(0, int), *drawn])


def _earlier_folds(
    source: Source, split: Split, seen: np.ndarray, earlier: Run, config: Config
) -> np.ndarray | None:
    """On the same rows, each fold may go on from an earlier fold, and hold out what that did.

    Gives the fold of each row, or -1, if that is possible.
    """
    before, count = earlier.config, len(split.folds)
    if count != earlier.record["model"]["folds"] or seen[_set_aside(source, split)].any():
        return None
    # A text model has trained on every fold. Only the same labels can redo it fold by fold.
    same_labels = source.fingerprint == earlier.record["data"]["fingerprint"] and all(
        getattr(config.dataset, key) == getattr(before.dataset, key)
        for key in ("target", "train_rows", "label_noise")
    )
    if earlier.encoder.text_models and (before.model.init_from or not same_labels):
        return None
    folds = np.full(len(seen), -1)
    stored = earlier.predictions if earlier.record["status"] == "finished" else {}
    for part in (part for part in HELD_OUT if f"{part}/fold" in stored):
        folds[stored[f"{part}/row"]] = stored[f"{part}/fold"]
    if _holds_as(split, folds):
        return folds
    # Other targets would be dealt to other folds. The earlier ones serve, if no setting says no.
    as_asked = source.times is None and config.dataset.split_seed == before.dataset.split_seed
    filled = np.isin(np.arange(count), folds[split.train]).all()
    if source.groups is not None:
        groups = source.groups[split.train]
        pairs = np.unique([groups, folds[split.train]], axis=1)
        filled = filled and pairs.shape[1] == len(np.unique(groups))
    return folds if as_asked and filled else None


def _holds_as(split: Split, fold_of_row: np.ndarray) -> bool:
    return all((fold_of_row[fold.held] == n).all() for n, fold in enumerate(split.folds))


def _unknown_rows(known: Learnt, earlier: Run, source: Source) -> MlpxWarning:
    return ScoreWarning(
        f"{counted(known.unknown, 'row')} that {earlier.folder.path} has trained on cannot be "
        "recognised here: it has no hashes under this machine's key, and its data is gone or has "
        f"changed. If {source.name} has any of them, these scores are too good."
    )


def _too_few_rows(source: Source, excluded: dict[str, np.ndarray], config: Config) -> UsageError:
    left = len(np.setdiff1d(source.rows.labelled(), excluded.get("train", [])))
    return UsageError(
        f"model.init_from={config.model.init_from} leaves {counted(left, 'row')} of {source.name} "
        "to score on, which is too few. It has trained on the others, or on rows of their groups.",
        "Bring new rows. If only groups recur, and will in use too: dataset.split=random",
        "Or train with no score: dataset.validation_fraction=0 dataset.test_fraction=0",
    )
