"""Makes the guesses that span a whole data set, or takes them from a run that has made them."""

from dataclasses import replace
from typing import NamedTuple

from mlpx.config.guess import GuessRecord, guess_records
from mlpx.config.schema import Config
from mlpx.data.dataset import Source
from mlpx.data.guess.outliers import guess_outliers
from mlpx.data.guess.scheme import guess_scheme
from mlpx.data.split.groups import Holdout, without_group
from mlpx.inference.own_rows import OwnRows
from mlpx.tasks import Task
from mlpx.tasks.choice import choose_task
from mlpx.version import __version__


class Decisions(NamedTuple):
    """What is settled before rows are split."""

    source: Source
    task_type: type[Task]
    task_reason: str
    holdout: Holdout
    outlier_lines: list[int]
    guesses: list[GuessRecord]
    guessed_by: str = __version__


def decide(source: Source, config: Config, *, keep_features: bool = False) -> Decisions:
    """With `keep_features`, as under an earlier run's encoder, a group's column stays one."""
    task_type, reason, about_task = choose_task(source, config.task.name)
    outliers: list[int] = []
    if task_type.target_kind == "numbers":
        source, outliers = guess_outliers(source, config.dataset.find_slips)
    source, scheme = guess_scheme(source.without_targets_at(outliers), config.dataset)
    if scheme.group and not config.dataset.group and not keep_features:
        source = without_group(source, scheme.group)
    if source.layout:
        split_by = [name for name in (scheme.group, *scheme.clock) if name]
        source = replace(source, layout=replace(source.layout, split_by=split_by))
    guesses = guess_records(source.guesses + about_task)
    return Decisions(source, task_type, reason, Holdout.of(source, scheme), outliers, guesses)


def recall(own: OwnRows) -> Decisions:
    record = own.folder.record()
    data, task_type = record["data"], type(own.task)
    stored = data["outlier_lines"], record["guesses"], data["guessed_by"]
    return Decisions(own.source, task_type, data["task_reason"], own.holdout(), *stored)
