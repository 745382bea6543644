"""Holds out only rows that the earlier run has not learnt, so that the new scores are honest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlpx.config.schema import Config
from mlpx.data.dataset import Source
from mlpx.data.encoder import Encoder
from mlpx.data.leakage.trained_rows import Barred, Learnt
from mlpx.data.rows import Rows
from mlpx.data.split.split import Partition, partition
from mlpx.errors import UsageError, counted
from mlpx.inference.own_rows import learnt_rows
from mlpx.runs.records import HELD_OUT
from mlpx.training.finetune.weights import Earlier, blaming
from mlpx.training.guesses import Decisions
from mlpx.warnings import MlpxWarning, Oddities, ScoreWarning, describe_oddities


class Unseen(NamedTuple):
    """A split that is fair to an earlier run's weights."""

    split: Partition
    folds: list[int]  # For each of its folds, the earlier fold to start from.
    learnt: Learnt
    notes: list[str]
    warnings: list[MlpxWarning]


def split_unseen(
    decisions: Decisions, encoder: Encoder, earlier: Earlier, config: Config
) -> Unseen:
    """The usual split if it holds no learnt row out. Else, one of the other rows alone."""
    source, odd = decisions.source, Oddities()
    split = partition(source, decisions.holdout, decisions.task_type.strata, config)
    warnings: list[MlpxWarning] = []
    with blaming(config.model.init_from):
        features = _features(encoder, source.rows, source, odd)
    if (known := learnt_rows(earlier.folder, False, config.dataset.path)).unknown:
        warnings.append(
            ScoreWarning(
                f"{counted(known.unknown, 'row')} that {earlier.folder.path} has learnt cannot be "
                "recognised here: it has no hashes under this machine's key, and its data is gone "
                f"or has changed. If {source.name} has any of them, these scores flatter."
            )
        )
    same = known.describes(*features)
    seen = known.in_file if same else known.recognise(*features)
    folds, model = range(len(split.folds.folds)), earlier.record["model"]
    starts = [model["delivered_folds"][fold % len(model["delivered_folds"])] for fold in folds]

    barred = _barred_in_own_files(split, encoder, known, config)
    notes = [
        f"{counted(len(places), f'{part} row')} left out, as the earlier run has learnt them"
        for part, places in barred.items()
    ]
    kept_in = seen
    if (groups := split.holdout.groups) is not None:
        kept_in = np.isin(groups, groups[seen])
    if _holds_any(split, kept_in):
        holding = _earlier_folds(split, kept_in, earlier, config) if same else None
        if holding is not None:
            starts = list(folds)
            if not _holds_as(split, holding):
                barred["folds"] = holding
                notes.append("each fold holds out the rows that it held out in the earlier run")
        else:
            barred["train"] = np.flatnonzero(kept_in)
            others = np.count_nonzero(kept_in & ~seen)
            notes.append(
                f"the earlier run has learnt {np.count_nonzero(seen):,} of these rows, so they"
                f"{f' and {others:,} more of their groups' if others else ''} are never held out"
            )
    if barred:
        split = _without(barred, decisions, config)
    if not same:
        warnings += describe_oddities(odd)
    return Unseen(split, starts, Learnt(known.hashes, seen, unknown=known.unknown), notes, warnings)


def _features(
    encoder: Encoder, rows: Rows, source: Source, odd: Oddities
) -> tuple[np.ndarray, np.ndarray]:
    return encoder.features(rows, np.arange(rows.count), odd, source.store)


def _barred_in_own_files(
    split: Partition, encoder: Encoder, known: Learnt, config: Config
) -> Barred:
    barred: Barred = {}
    for part in (part for part in HELD_OUT if getattr(split.source, part)):
        rows, index = split.parts[part]
        seen = known.recognise(*_features(encoder, rows, split.source, Oddities()))
        if len(index) and seen[index].all():
            raise UsageError(
                f"model.init_from={config.model.init_from} has learnt all the {part} rows.",
                f"A score on them would flatter. Give dataset.{part}_path other rows, or drop it.",
            )
        if seen[index].any():
            barred[part] = index[seen[index]]
    return barred


def _set_aside(split: Partition) -> np.ndarray:
    """The places of the main file's rows that no network trains on."""
    drawn = [split.parts[part][1] for part in HELD_OUT if not getattr(split.source, part)]
    return np.concatenate([np.empty(0, int), *drawn])


def _holds_any(split: Partition, flagged: np.ndarray) -> bool:
    in_folds = split.parts["train"][1][split.folds.held]
    return bool(flagged[_set_aside(split)].any() or flagged[in_folds].any())


def _earlier_folds(
    split: Partition, seen: np.ndarray, earlier: Earlier, config: Config
) -> np.ndarray | None:
    """On the same rows, each fold may go on from an earlier fold, and hold out what that did.

    Gives each row's fold if that is possible.
    """
    before, count = earlier.config, len(split.folds.folds)
    if count != earlier.record["model"]["folds"] or seen[_set_aside(split)].any():
        return None
    # A text column's model has learnt every fold. Only the same labels can redo it fold by fold.
    same_labels = split.source.fingerprint == earlier.record["data"]["fingerprint"] and all(
        getattr(config.dataset, key) == getattr(before.dataset, key)
        for key in ("target", "train_rows", "label_noise")
    )
    if earlier.encoder.text_models and (before.model.init_from or not same_labels):
        return None
    if _holds_as(split, holding := earlier.holding_folds(len(seen))):
        return holding
    # Other targets would be dealt to other folds. The earlier ones serve, if no setting says no.
    train, groups = split.parts["train"][1], split.holdout.groups
    as_asked = (
        split.holdout.order is None and config.dataset.split_seed == before.dataset.split_seed
    )
    filled = np.isin(np.arange(count), holding[train]).all()
    if groups is not None:
        pairs = np.unique([groups[train], holding[train]], axis=1)
        filled = filled and pairs.shape[1] == len(np.unique(groups[train]))
    return holding if as_asked and filled else None


def _holds_as(split: Partition, holding: np.ndarray) -> bool:
    own = holding[split.parts["train"][1]]
    return all((own[fold.held] == number).all() for number, fold in enumerate(split.folds.folds))


def _without(barred: Barred, decisions: Decisions, config: Config) -> Partition:
    source, holdout = decisions.source, decisions.holdout
    holdout = holdout._replace(scheme=replace(holdout.scheme, new_rows_only="train" in barred))
    try:
        return partition(source, holdout, decisions.task_type.strata, config, barred)
    except UsageError:
        left = len(np.setdiff1d(source.rows.labelled(), barred.get("train", [])))
        raise UsageError(
            f"model.init_from={config.model.init_from} leaves {counted(left, 'row')} of "
            f"{source.name} to score on, which is too few. It has learnt the others, or rows of "
            "their groups.",
            "Bring new rows. If only groups recur, and will in use too: dataset.split=random",
            "Or train with no score: dataset.validation_fraction=0 dataset.test_fraction=0",
        ) from None
