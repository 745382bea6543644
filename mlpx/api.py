"""The Python API for training. It matches the command line, but changes no process-wide state."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

from mlpx.comparison.candidates import runs_in
from mlpx.comparison.formats import as_json
from mlpx.comparison.gate import enforce, passed_lines
from mlpx.comparison.ranking import Ranking
from mlpx.comparison.run_finder import run_finder
from mlpx.config.hydra.compose import Composer, parse_values
from mlpx.config.hydra.from_python import as_arguments
from mlpx.config.hydra.groups import hydra_restored
from mlpx.config.hydra.jobs import Jobs, output_folder
from mlpx.config.hydra.overrides import is_for_hydra
from mlpx.config.settings import to_flat
from mlpx.config.stages import Stage
from mlpx.console import print_note
from mlpx.data.in_memory import as_training_data, cached_data, is_table_pair, with_targets
from mlpx.engine.state import forget_user_code
from mlpx.errors import UsageError
from mlpx.host import LIBRARY
from mlpx.inference.model import Model, load
from mlpx.records import RunRecord
from mlpx.runs import describe
from mlpx.runs.find import find_folder
from mlpx.runs.folder import RunFolder, SweepFolder
from mlpx.sweeps.ending import check_trials
from mlpx.sweeps.grid import new_grid, run_grid
from mlpx.sweeps.resume import not_a_search, resume_sweep
from mlpx.sweeps.search import new_search, run_search
from mlpx.sweeps.sweep import Sweep
from mlpx.tracking.follower import Tracking, tracked_training
from mlpx.training.cache import DataCache
from mlpx.training.hosts import joined
from mlpx.training.record import check_finished, recorded_gate
from mlpx.training.resume import resumed_config
from mlpx.training.watch import watch_run

Override = str | Mapping[str, Any]


class SweepResult:
    """A finished sweep. `path` is its folder, and `ranking` what `mlpx compare --json` prints."""

    def __init__(self, sweep: Sweep, rankings: list[Ranking], trust_code: bool) -> None:
        check_trials(sweep, rankings)
        self.path: Path = sweep.folder.path.absolute()
        self.ranking = as_json(rankings)
        self.gate = sweep.record["gate"]
        self._trust_code = trust_code

    @property
    def best(self) -> Model:
        return load(self.path, trust_code=self._trust_code)

    @property
    def runs(self) -> list[Model]:
        """The trials that have finished, in the order of the sweep."""
        finished = (
            run for run in runs_in(SweepFolder(self.path)) if run.status in ("finished", "pruned")
        )
        return [Model(RunFolder(run.path), self._trust_code) for run in finished]


def train(*overrides: Override, data: Any = None, trust_code: bool = False) -> Model:
    """Train as `mlpx train` does, with a string for each override, or a dict of several.

    `data` replaces `dataset.path`. It is a data frame, a pair `(x, y)` of features and targets, or
    a path. Frames and pairs are saved in the cache folder, so that the run can be resumed and
    repeated on this machine. `trust_code` allows the code that the run in `model.init_from` names.
    """
    with _composed(overrides, data, "run", trust_code) as composer:
        folder, config = RunFolder(output_folder(composer, "run")), composer.config(composer.first)
        with joined(to_flat(config), folder, LIBRARY) as folder:
            folder.check_free()
            print_note(*(f"note     {note}" for note in composer.notes))
            record = Jobs(composer, folder.path).run(
                lambda: watch_run(tracked_training(config, folder, DataCache()))
            )
            return _finished(folder, record, True)


def sweep(
    *overrides: Override,
    data: Any = None,
    metric: str | None = None,
    resume: bool = False,
    trust_code: bool = False,
) -> SweepResult:
    """Train every combination of the overrides' values, as `mlpx train -m` does.

    With `resume`, only the trials that the sweep in `hydra.sweep.dir` lacks are trained.
    """
    with _composed(overrides, data, "sweep", trust_code) as composer:
        grid = new_grid(composer, output_folder(composer, "sweep", resume), metric, resume=resume)
        return SweepResult(grid, run_grid(grid, composer), True)


def tune(
    *overrides: Override,
    data: Any = None,
    metric: str | None = None,
    trials: int | None = None,
    time: float | None = None,
    trust_code: bool = False,
) -> SweepResult:
    """Search for good settings, as `mlpx tune` does. `time` is in seconds."""
    with _composed(overrides, data, "sweep", trust_code) as composer:
        search = new_search(composer, LIBRARY, metric, trials, time)
        return SweepResult(search.sweep, run_search(search), True)


def resume(
    run: str | Path, *overrides: Override, trials: int | None = None, trust_code: bool = False
) -> Model | SweepResult:
    """Continue a run, a sweep or a search, as `mlpx resume` does."""
    arguments = as_arguments(overrides)
    folder, hydra = find_folder(run), [each for each in arguments if is_for_hydra(each)]
    with hydra_restored():
        ours = [each for each in arguments if each not in hydra or isinstance(folder, RunFolder)]
        changes = parse_values(ours, Stage.RESUMABLE, "resume")
        if isinstance(folder, SweepFolder):
            opened = Sweep.open(folder.path)
            rankings = resume_sweep(opened, changes, hydra, trust_code, trials)
            return SweepResult(opened, rankings, trust_code)
    if trials is not None:
        raise not_a_search(folder.path)
    with joined(changes, folder, LIBRARY) as folder:
        if config := resumed_config(folder, changes, trust_code):
            watch_run(tracked_training(config, folder, DataCache(), resume=True))
        else:
            Tracking().catch_up(folder)
        return _finished(folder, folder.record(), trust_code)


def _finished(folder: RunFolder, record: RunRecord, trust_code: bool) -> Model:
    check_finished(folder, record)
    print_note(*describe.closing(record), *passed_lines(gate := recorded_gate(record)))
    enforce(gate)
    return Model(folder, trust_code)


@contextmanager
def _composed(
    given_overrides: Sequence[Override],
    data: Any,
    command: Literal["run", "sweep"],
    trust_code: bool,
) -> Iterator[Composer]:
    """Compose the overrides and the data."""
    forget_user_code()
    overrides = as_arguments(given_overrides, sweep=command == "sweep")
    if data is not None and any(each.startswith("dataset.path=") for each in overrides):
        raise UsageError("give either data or dataset.path, not both.")
    given: Any = None
    targets: list[str] = []
    if is_table_pair(data):
        if any(each.startswith("dataset.target=") for each in overrides):
            raise UsageError("give either (x, y) or dataset.target, not both.")
        given, targets = with_targets(*data)
    elif data is not None:
        given = as_training_data(data)
    with hydra_restored(), ExitStack() as stack:
        composer = Composer(
            overrides, sweep=command == "sweep", find_run=run_finder(), trust_code=trust_code
        )
        if given is not None:
            path = given if isinstance(given, Path) else stack.enter_context(cached_data(given))
            composer.fix("dataset.path", str(path))
        if targets:
            composer.fix("dataset.target", targets if len(targets) > 1 else targets[0])
        yield composer
