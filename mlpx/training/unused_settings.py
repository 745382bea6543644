"""Refuses typed settings that would have no effect on the planned runs."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from mlpx.config.needs import Command, Situation
from mlpx.config.schema import Config
from mlpx.config.settings import user_parts
from mlpx.config.unused import refuse_unused, unused_settings
from mlpx.data.encoder.tables import TableEncoder
from mlpx.engine.optimizers import unused_optimizer_settings
from mlpx.plugins import WithOptions, find_part
from mlpx.training.experiment import Experiment


def refuse_unused_settings(
    experiments: Iterable[Experiment], command: Command = "run", inherited: Collection[str] = ()
) -> None:
    """Refuse a typed setting that affects none of these runs, unless it is `inherited`."""
    refuse_unused(
        (each for experiment in experiments for each in situations(experiment, command)), inherited
    )


def unused_keys(experiment: Experiment, command: Command) -> dict[str, str]:
    """Return the typed settings that have no effect on this run, with the reasons."""
    first, *others = map(unused_settings, situations(experiment, command))
    return {key: why for key, why in first.items() if all(key in each for each in others)}


def situations(experiment: Experiment, command: Command) -> Iterator[Situation]:
    data, settings, task = experiment.data, experiment.config.dataset, experiment.data.task
    paths = data.record["path"], settings.validation_path, settings.test_path
    of_task = {f"task.{name}": f"a {task.name} task" for name in task.unused_settings()}
    for position, variant in enumerate(experiment.variants):
        optimizer, widths = variant.config.optimizer, variant.program.architecture.widths
        yield Situation(
            config=variant.config,
            command=command,
            files=tuple(Path(path) for path in paths if path),
            table=isinstance(data.encoder, TableEncoder),
            frame=data.record["frame"],
            own_parts=data.record["own_parts"],
            validates=bool(data.rows["validation"]),
            numbers=widths.continuous,
            categories=widths.coded,
            classifies=task.classifies,
            draws_weights=not data.keeps_head,
            steps=experiment.scheduled_steps(experiment.plan, position),
            not_taken=of_task | dict.fromkeys(unused_optimizer_settings(optimizer), optimizer.name),
            unused_options=_unused_options(variant.config),
        )


def _unused_options(config: Config) -> list[str]:
    parts = (find_part(key, name, {}) for key, name in user_parts(config) if config.options)
    taken = {name for part in parts if isinstance(part, WithOptions) for name in part.keywords}
    return [name for name in config.options or () if name not in taken]
