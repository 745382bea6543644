"""Builds the experiment of a fine-tuned run, which keeps the earlier run's encoder."""

import functools
from dataclasses import replace

from mlpx.config.schema import Config
from mlpx.data.dataset import Source
from mlpx.data.encoder.base import Encoder
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.load import fingerprint_of, origins, source_key
from mlpx.data.rows import scorable
from mlpx.data.split.subsets import with_label_noise
from mlpx.errors import UsageError
from mlpx.runs.run import Run
from mlpx.tasks.choice import target_kind
from mlpx.training.cache import DataCache
from mlpx.training.experiment import Trial
from mlpx.training.finetune.head import fit_like, why_new_head, why_unlike
from mlpx.training.finetune.split import split_unseen
from mlpx.training.finetune.weights import (
    blaming,
    check_settings_fit,
    check_weights_fit,
    open_earlier,
    starting_states,
    trained_kinds,
)
from mlpx.training.guesses import Guesses, make_guesses
from mlpx.training.plan import plan
from mlpx.training.prepare import encode_parts, fit_task
from mlpx.training.text import with_text_scores
from mlpx.training.training_data import Prepared


def finetuned_experiment(config: Config, cache: DataCache, moved: bool) -> Trial:
    name = str(config.model.init_from)
    earlier = cache.last("earlier run", name, lambda: open_earlier(name))
    with blaming(name):
        check_settings_fit(earlier, config)
    data = cache.prepared(config, None, lambda: _prepare(earlier, config, cache))
    trial = plan(config, data, moved, trained_kinds(earlier))
    with blaming(name):
        check_weights_fit(earlier, trial)
    return replace(trial, initial_states=functools.partial(starting_states, earlier, trial))


def _prepare(earlier: Run, config: Config, cache: DataCache) -> Prepared:
    """Read and encode the rows as the earlier run did. Only the task is fitted anew."""
    load = _load_same_data if _has_same_data(earlier, config) else _load_new_data
    source, guesses, encoder = load(earlier, config, cache)
    before, task_type = earlier.training_task, guesses.task_type
    new_head = why_new_head(before, source, task_type, config.task.name)
    if not new_head and task_type is not type(before):
        others = [guess for guess in guesses.records if guess["setting"] != "task.name"]
        task_type = type(before)
        guesses = Guesses(task_type, "as in the earlier run", others, guesses.guessed_by)

    source, split, start_folds, learnt = split_unseen(
        source, task_type.strata, encoder, earlier, config
    )
    source = with_label_noise(source, split, task_type.strata, config.dataset)
    if not new_head:
        task = fit_task(task_type, source, split, config, functools.partial(fit_like, before))
        new_head = why_unlike(before, task)
    if new_head:
        task = fit_task(task_type, source, split, config)
    if (weights := source.rows.weights) is not None and isinstance(encoder, TableEncoder):
        mean = float(weights[scorable(source.rows, split.subset)].mean())
        encoder = replace(encoder, mean_weight=mean)

    note = f"starting from the weights and the encoder of {earlier.folder.path}"
    note += f", with a new head, as {new_head}" if new_head else ""
    source = replace(source, notes=[note, *source.notes])
    source = with_text_scores(source, split, task, config, encoder)
    data = encode_parts(source, split, encoder, task, guesses, config)
    return replace(data, learnt_before=learnt, start_folds=start_folds, keeps_head=not new_head)


def _has_same_data(earlier: Run, config: Config) -> bool:
    now, before = (
        (source_key(replace(each.dataset, path=None)), each.task.name)
        for each in (config, earlier.config)
    )
    stored = earlier.record["data"]["fingerprint"]
    return now == before and fingerprint_of(*origins(config.dataset)) == stored


def _load_same_data(
    earlier: Run, config: Config, cache: DataCache
) -> tuple[Source, Guesses, Encoder]:
    """The same data under the same settings keeps the earlier run's guesses."""
    source = earlier.load_data(config, cache.load)
    source = replace(source, scheme=replace(source.scheme, new_rows_only=False))
    return source, Guesses.of(earlier), earlier.encoder


def _load_new_data(
    earlier: Run, config: Config, cache: DataCache
) -> tuple[Source, Guesses, Encoder]:
    if not isinstance(encoder := earlier.encoder, TableEncoder):
        if (source := cache.source(config)).layout:
            raise UsageError(
                f"model.init_from={config.model.init_from} was trained on arrays, and "
                f"{source.name} is a table."
            )
        return *make_guesses(source, config, keep_features=True), encoder

    # This imports polars, which arrays never need.
    from mlpx.training.finetune.schema import layout_like, with_findings

    given = encoder.layout, config.dataset, target_kind(config.task.name)
    with blaming(config.model.init_from):
        key = encoder.layout, source_key(config.dataset), config.task.name
        layout, about_file = cache.last("schema", key, lambda: layout_like(*given))
    source = cache.source(config, layout)
    source = replace(source, guesses=about_file + source.guesses)
    layout = with_findings(layout, source.rows)
    source, guesses = make_guesses(source, config, keep_features=True)
    assert source.layout
    layout = replace(layout, extents=source.layout.extents, split_by=source.layout.split_by)
    return source, guesses, replace(encoder, layout=layout, mean_weight=1.0)
