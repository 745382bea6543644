"""Puts planned runs to the schema's rule on settings that have no effect."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from mlpx.config.effects import idle_settings, refuse_idle
from mlpx.config.needs import Command, Situation
from mlpx.engine.optimizers import unused_settings
from mlpx.run.plan import Trial


def refuse_idle_settings(
    trials: Iterable[Trial], command: Command = "run", inherited: Collection[str] = ()
) -> None:
    """A setting that was typed must act on at least one of these runs, unless it is `inherited`."""
    refuse_idle((each for trial in trials for each in situations(trial, command)), inherited)


def idle_keys(trial: Trial, command: Command) -> set[str]:
    """The typed keys for which this one run would be refused."""
    return set.intersection(*(set(idle_settings(each)) for each in situations(trial, command)))


def situations(trial: Trial, command: Command) -> Iterator[Situation]:
    data, dataset, task = trial.data, trial.config.dataset, trial.data.task
    paths = data.record["path"], dataset.validation_path, dataset.test_path
    of_task = {f"task.{name}": f"a {task.name} task" for name in task.unused_settings}
    for kind in trial.kinds:
        optimizer, widths = kind.config.optimizer, kind.program.architecture.widths
        yield Situation(
            config=kind.config,
            command=command,
            files=tuple(Path(path) for path in paths if path),
            table=data.encoder.layout is not None,
            own_parts=data.record["own_parts"],
            validates=bool(data.rows["validation"]),
            numbers=widths.continuous,
            categories=widths.categories,
            classifies=task.target_kind != "numbers",
            not_taken=of_task | dict.fromkeys(unused_settings(optimizer), optimizer.name),
        )
