"""Builds the experiment of a fine-tuned run, which keeps the earlier run's encoder."""

import functools
from dataclasses import replace

from mlpx.config.schema import Config
from mlpx.data.dataset import Dataset
from mlpx.data.encoder.base import Encoder
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.load import dataset_key, fingerprint_of, origins
from mlpx.data.rows import scorable
from mlpx.data.split.subsets import with_label_noise
from mlpx.errors import UsageError
from mlpx.runs import files
from mlpx.runs.run import Run
from mlpx.tasks.choice import target_type
from mlpx.training.cache import DataCache
from mlpx.training.experiment import Experiment
from mlpx.training.finetune.head import fit_like, why_different, why_new_head
from mlpx.training.finetune.split import split_unseen
from mlpx.training.finetune.weights import (
    check_settings_fit,
    check_weights_fit,
    naming_init_from,
    open_earlier,
    starting_states,
)
from mlpx.training.guesses import Guesses, make_guesses
from mlpx.training.plan import plan
from mlpx.training.prepare import encode_parts, fit_task
from mlpx.training.text import with_text_scores
from mlpx.training.training_data import TrainingData


def finetuned_experiment(config: Config, cache: DataCache, allow_other_devices: bool) -> Experiment:
    name = str(config.model.init_from)
    earlier = cache.last("earlier run", name, lambda: open_earlier(name))
    with naming_init_from(name):
        check_settings_fit(earlier, config)
    data = cache.prepared(config, None, lambda: _prepare(earlier, config, cache))
    experiment = plan(config, data, allow_other_devices, earlier.hidden_widths)
    with naming_init_from(name):
        check_weights_fit(earlier, experiment)
    return replace(
        experiment, initial_states=functools.partial(starting_states, earlier, experiment)
    )


def _prepare(earlier: Run, config: Config, cache: DataCache) -> TrainingData:
    """Read and encode the rows as the earlier run did. Only the task is fitted again."""
    load = _load_same_data if _has_same_data(earlier, config) else _load_new_data
    dataset, guesses, encoder = load(earlier, config, cache)
    before, task_type = earlier.training_task, guesses.task_type
    new_head = why_new_head(before, dataset, task_type, config.task.asked)
    if not new_head and task_type is not type(before):
        others = [guess for guess in guesses.records if guess["setting"] != "task.name"]
        task_type = type(before)
        guesses = Guesses(task_type, "as in the earlier run", others, guesses.guessed_by)

    dataset, split, start_folds, trained_rows = split_unseen(
        dataset, task_type.strata, encoder, earlier, config
    )
    dataset = with_label_noise(dataset, split, task_type.strata, config.dataset)
    if not new_head:
        task = fit_task(task_type, dataset, split, config, functools.partial(fit_like, before))
        new_head = why_different(before, task)
    if new_head:
        task = fit_task(task_type, dataset, split, config)
    if (weights := dataset.rows.weights) is not None and isinstance(encoder, TableEncoder):
        mean = float(weights[scorable(dataset.rows, split.subset)].mean())
        encoder = replace(encoder, mean_weight=mean)

    note = f"starting from the weights and the encoder of {earlier.folder.name}"
    note += f", with a new output layer, as {new_head}" if new_head else ""
    dataset = replace(dataset, notes=[note, *dataset.notes])
    dataset = with_text_scores(dataset, split, task, config, encoder)
    data = encode_parts(dataset, split, encoder, task, guesses, config)
    return replace(
        data,
        trained_before=trained_rows,
        starting_weights=files.digest(earlier.folder.best),
        start_folds=start_folds,
        keeps_head=not new_head,
    )


def _has_same_data(earlier: Run, config: Config) -> bool:
    now, before = (
        (dataset_key(replace(each.dataset, path=None)), each.task.asked)
        for each in (config, earlier.config)
    )
    stored = earlier.record["data"]["fingerprint"]
    return now == before and fingerprint_of(*origins(config.dataset)) == stored


def _load_same_data(
    earlier: Run, config: Config, cache: DataCache
) -> tuple[Dataset, Guesses, Encoder]:
    """Load the earlier run's own data. With the same settings, it keeps that run's guesses."""
    dataset = earlier.load_data(config, cache.load)
    dataset = replace(dataset, scheme=replace(dataset.scheme, new_rows_only=False))
    return dataset, Guesses.of(earlier), earlier.encoder


def _load_new_data(
    earlier: Run, config: Config, cache: DataCache
) -> tuple[Dataset, Guesses, Encoder]:
    if not isinstance(encoder := earlier.encoder, TableEncoder):
        if (dataset := cache.dataset(config)).schema:
            raise UsageError(
                f"model.init_from={config.model.init_from} was trained on arrays, and "
                f"{dataset.name} is a table."
            )
        return *make_guesses(dataset, config, keep_features=True), encoder

    # This imports polars, which arrays never need.
    from mlpx.training.finetune.schema import schema_like, updated_from_rows

    given = encoder.schema, config.dataset, target_type(config.task.asked)
    with naming_init_from(config.model.init_from):
        key = encoder.schema, dataset_key(config.dataset), config.task.asked
        schema, about_file = cache.last("schema", key, lambda: schema_like(*given))
    dataset = cache.dataset(config, schema)
    dataset = replace(dataset, guesses=about_file + dataset.guesses)
    schema = updated_from_rows(schema, dataset.rows)
    dataset, guesses = make_guesses(dataset, config, keep_features=True)
    assert dataset.schema
    schema = replace(schema, extents=dataset.schema.extents, split_by=dataset.schema.split_by)
    return dataset, guesses, replace(encoder, schema=schema, mean_weight=1.0)
