"""Puts planned runs to the schema's rule on settings that have no effect."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from mlpx.config.needs import Command, Situation
from mlpx.config.unused import idle_settings, refuse_idle
from mlpx.data.encoder.tables import TableEncoder
from mlpx.engine.optimizers import unused_settings
from mlpx.training.experiment import Trial


def refuse_idle_settings(
    trials: Iterable[Trial], command: Command = "run", inherited: Collection[str] = ()
) -> None:
    """A setting that was typed must act on at least one of these runs, unless it is `inherited`."""
    refuse_idle((each for trial in trials for each in situations(trial, command)), inherited)


def idle_keys(trial: Trial, command: Command) -> dict[str, str]:
    """The typed keys for which this one run would be refused, with the reasons."""
    first, *others = map(idle_settings, situations(trial, command))
    return {key: why for key, why in first.items() if all(key in each for each in others)}


def situations(trial: Trial, command: Command) -> Iterator[Situation]:
    data, dataset, task = trial.data, trial.config.dataset, trial.data.task
    paths = data.record["path"], dataset.validation_path, dataset.test_path
    of_task = {f"task.{name}": f"a {task.name} task" for name in task.unused_settings()}
    for place, kind in enumerate(trial.kinds):
        optimizer, widths = kind.config.optimizer, kind.program.architecture.widths
        yield Situation(
            config=kind.config,
            command=command,
            files=tuple(Path(path) for path in paths if path),
            table=isinstance(data.encoder, TableEncoder),
            frame=data.record["frame"],
            own_parts=data.record["own_parts"],
            validates=bool(data.rows["validation"]),
            numbers=widths.continuous,
            categories=widths.categories,
            classifies=task.target_kind != "numbers",
            has_kinds=bool(trial.config.model.kinds),
            draws_weights=not data.keeps_head,
            steps=trial.scheduled_steps(trial.plan, place),
            not_taken=of_task | dict.fromkeys(unused_settings(optimizer), optimizer.name),
        )
