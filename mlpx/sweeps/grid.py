"""A grid: a trial for every combination of the values that were typed."""

from contextlib import nullcontext
from pathlib import Path

from mlpx.comparison.ranking import Ranking
from mlpx.config.hydra.compose import Composer
from mlpx.config.hydra.jobs import trial_folders
from mlpx.config.settings import changed
from mlpx.console import print_note
from mlpx.errors import counted, listed
from mlpx.plugins import metric_name
from mlpx.runs.folder import SweepFolder
from mlpx.sweeps.ending import save_ranking
from mlpx.sweeps.extend import trials_to_add
from mlpx.sweeps.launchers import launch_trials
from mlpx.sweeps.space import share_split
from mlpx.sweeps.sweep import Sweep
from mlpx.training.unused_settings import refuse_unused_settings
from mlpx.training.watch import watch_sweep


def new_grid(composer: Composer, path: Path, metric: str | None, *, resume: bool = False) -> Sweep:
    """Create a grid. With `resume`, extend the sweep that the folder holds to this grid."""
    points = composer.grid()
    configs = [composer.config(point, number) for number, point in enumerate(points)]
    share_split(composer, configs)
    configs = (
        [changed(each, composer.defaults) for each in configs] if composer.defaults else configs
    )
    varied = [key for key in points[0] if any(point.get(key) != points[0][key] for point in points)]
    if resume and SweepFolder(path).exists():
        sweep = Sweep.open(path)
        configs, points = trials_to_add(sweep, configs, points)
        sweep.record["varied"] = list(dict.fromkeys([*sweep.record["varied"], *varied]))
        sweep.record["metric"] = metric_name(metric) if metric else sweep.record["metric"]
    else:
        sweep = Sweep.new(path, configs[0], composer.hydra_overrides, metric, varied)
        sweep.folder.check_free()
    before = [
        sweep.folder.trial(n).path.relative_to(path) for n in range(len(sweep.record["trials"]))
    ]
    sweep.added = sweep.add(configs, points)
    if subdirs := trial_folders(composer, points, configs, [each.as_posix() for each in before]):
        sweep.record["subdirs"] = sweep.folder.subdirs[:] = subdirs
    for number in sweep.added:
        sweep.folder.trial(number).check_free()
    return sweep


def run_grid(sweep: Sweep, composer: Composer) -> list[Ranking]:
    """Check every trial that has not ended, train them, and rank them all."""
    with sweep.placed(composer) if (numbers := sweep.unfinished()) else nullcontext():
        return _run(sweep, composer, numbers)


def _run(sweep: Sweep, composer: Composer, numbers: list[int]) -> list[Ranking]:
    total = len(sweep.record["trials"])
    batches, workers = sweep.batches(numbers) if numbers else ([], 0)
    notes = []
    if sweep.added:
        # What was typed for the earlier trials has had its effect on those.
        earlier = sweep.record["trials"][: sweep.added[0]]
        inherited = {key for trial in earlier for key in trial["overrides"]}
        inherited.update(composer.config(composer.first).inherited)
        refuse_unused_settings(map(sweep.trial, sweep.added), "sweep", inherited)
        notes = [
            f"{key} has no effect on trial{'s' * (len(unused) > 1)} "
            f"{listed(sorted(unused), 8)}: {why}"
            for (key, why), unused in sweep.unused.items()
            if key not in inherited
        ]
        if metric := sweep.record["metric"]:
            sweep.trial(numbers[0]).data.task.check_scored(metric)

    def train_here(some: list[int]) -> None:
        events = sweep.run(*((batches, workers) if some == numbers else sweep.batches(some)))
        with sweep.host.stopping_on_signals(sweep.stop):
            watch_sweep(events, sweep.record, total - len(numbers) + numbers.index(some[0]), total)

    with sweep.folder.locked():
        if not sweep.resumed:
            sweep.folder.claim()
        sweep.folder.write_record(sweep.record)
        print_note(
            f"sweep    {sweep.folder.path}: {counted(len(numbers), 'trial')} to train, of {total}"
        )
        print_note(*(f"note     {note}" for note in (*composer.notes, *notes)))
        if numbers:
            launch_trials(sweep, composer, numbers, train_here)
        return save_ranking(sweep)
