"""mlpx from Python. It gives what the command line gives, and sets nothing process-wide."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlpx.config.compose import Composer, parse_values
from mlpx.config.groups import hydra_restored
from mlpx.config.overrides import is_for_hydra
from mlpx.data.frames import as_given, as_pair, as_training_data, is_pandas
from mlpx.data.kept import kept
from mlpx.errors import UsageError
from mlpx.inference.evaluate import evaluate
from mlpx.inference.predict import network_inputs, predictions
from mlpx.inference.predictor import Predictor
from mlpx.model.network import Ensemble, Network
from mlpx.report import summary
from mlpx.report.live import watch_run
from mlpx.report.ranking import Ranking, best_run
from mlpx.report.ranking_formats import as_json
from mlpx.report.text import tell
from mlpx.run.cache import DataCache
from mlpx.run.record import check_finished
from mlpx.run.resume import RESUMABLE, resumed_config
from mlpx.run.train import train_run
from mlpx.storage.find import find_folder
from mlpx.storage.folder import RunFolder, SweepFolder
from mlpx.storage.records import RunRecord, Scores
from mlpx.sweeps.ending import check_trials
from mlpx.sweeps.grid import new_grid, run_grid
from mlpx.sweeps.resume import resume_sweep
from mlpx.sweeps.sweep import Sweep
from mlpx.tasks.requirements import check_requirements
from mlpx.warnings import MlpxWarning, ScoreWarning


class Model:
    """A trained run. `path` is its folder, and `result` what its result.json holds."""

    def __init__(self, folder: RunFolder, trust_code: bool = False) -> None:
        self.path: Path = folder.path.absolute()
        self.result = folder.record()
        self._trust_code = trust_code
        self._predictor = Predictor.open(folder, trust_code)
        self._reading = self._predictor.reading()

    def __repr__(self) -> str:
        return f"mlpx.load({str(self.path)!r})"

    @property
    def network(self) -> Network | Ensemble:
        """A copy of the trained Flax NNX module. Call it on what `encode` gives."""
        return self._predictor.network()

    def encode(self, data: Any) -> tuple[np.ndarray, np.ndarray]:
        """The network's inputs for these rows: scaled numbers, and category codes."""
        return network_inputs(self._predictor, as_given(data), self._reading)

    def predict(self, data: Any) -> Any:
        """The columns of `mlpx predict`: in a pandas frame for one, else in a polars frame."""
        doubts: list[MlpxWarning] = []
        lines: list[np.ndarray] = []
        given = as_given(data)
        answers = pl.concat(predictions(self._predictor, given, self._reading, doubts, (), lines))
        _warn(doubts)
        if isinstance(given, pl.DataFrame) and len(answers) < len(given):
            # A row of totals gets nulls, so that the answers still line up with the frame.
            places = pl.repeat(None, len(given), dtype=pl.Int64, eager=True)
            answers = answers.select(
                pl.all().gather(places.scatter(np.concatenate(lines) - 1, range(len(answers))))
            )
        if self.result["target"]["classes"] == ["False", "True"]:  # As Python spells them.
            answers = answers.with_columns(pl.col("prediction") == "True")
        if not is_pandas(data):
            return answers
        import pandas as pd

        return pd.DataFrame({column.name: column.to_numpy() for column in answers}, data.index)

    def evaluate(self, data: Any = None) -> Scores:
        """What `mlpx evaluate --json` prints: for the test rows, a table, or arrays (x, y)."""
        if data is not None:
            data = as_pair(data) if isinstance(data, tuple) else as_given(data)
        folder = RunFolder(self.path)
        result = evaluate(self._predictor, folder, data, self._reading, self._trust_code)
        _warn(result.warnings)
        return {**result.scores, "rows": len(result.answers.truth)}


class SweepResult:
    """A finished sweep. `path` is its folder, and `ranking` what `mlpx compare --json` prints."""

    def __init__(self, sweep: Sweep, rankings: list[Ranking], trust_code: bool) -> None:
        check_trials(sweep, rankings)
        self.path: Path = sweep.folder.path.absolute()
        self.ranking = as_json(rankings)
        self._trust_code = trust_code

    @property
    def best(self) -> Model:
        return load(self.path, trust_code=self._trust_code)


def load(run: str | Path, *, trust_code: bool = False) -> Model:
    """Open a run's folder, a sweep's for its best run, or "latest"."""
    folder = find_folder(run)
    model = Model(best_run(folder) if isinstance(folder, SweepFolder) else folder, trust_code)
    if model.result["status"] != "finished":
        _warn(
            [ScoreWarning(f"{model.path} is not finished, so these are its best weights so far.")]
        )
    return model


def train(*overrides: str, data: Any = None) -> Model:
    """Train as `mlpx train` does, with one string for each override.

    `data` stands for `dataset.path`: a frame, arrays `(x, y)`, or a path. A frame or arrays are
    kept in the cache folder, so that the run can be resumed and repeated on this machine.
    """
    with _composed(overrides, data, "run") as (composer, path):
        folder, config = RunFolder(path), composer.config(composer.first)
        return _finished(folder, watch_run(train_run(config, folder, DataCache())), True)


def sweep(*overrides: str, data: Any = None, metric: str | None = None) -> SweepResult:
    """Train every combination of the overrides' values, as `mlpx train -m` does."""
    with _composed(overrides, data, "sweep") as (composer, path):
        grid = new_grid(composer, path, metric)
        return SweepResult(grid, run_grid(grid, composer), True)


def resume(run: str | Path, *overrides: str, trust_code: bool = False) -> Model | SweepResult:
    """Continue a run, a sweep or a search, as `mlpx resume` does."""
    folder, hydra = find_folder(run), [each for each in overrides if is_for_hydra(each)]
    with hydra_restored():
        ours = [each for each in overrides if each not in hydra or isinstance(folder, RunFolder)]
        changes = parse_values(ours, RESUMABLE, "resume")
        if isinstance(folder, SweepFolder):
            opened = Sweep.open(folder.path)
            return SweepResult(opened, resume_sweep(opened, changes, hydra, trust_code), trust_code)
    if config := resumed_config(folder, changes, trust_code):
        watch_run(train_run(config, folder, DataCache(), resumed=True))
    return _finished(folder, folder.record(), trust_code)


def _finished(folder: RunFolder, record: RunRecord, trust_code: bool) -> Model:
    check_finished(folder, record)
    tell(*summary.closing(record))
    check_requirements(record["config"]["trainer"]["require"], record["test"])
    return Model(folder, trust_code)


@contextmanager
def _composed(overrides: Sequence[str], data: Any, kind: str) -> Iterator[tuple[Composer, Path]]:
    """The overrides with the data among them, and the free folder of their run or sweep."""
    if not all(isinstance(each, str) for each in overrides):
        raise UsageError('give a string for each override, and the data by name: "a=b", data=...')
    if data is not None and any(each.startswith("dataset.path=") for each in overrides):
        raise UsageError("give either data or dataset.path, not both.")
    given = None if data is None else as_training_data(data)
    with hydra_restored(), ExitStack() as stack:
        composer = Composer(overrides, sweep=kind == "sweep")
        if given is not None:
            path = given if isinstance(given, Path) else stack.enter_context(kept(given))
            composer.fix("dataset.path", str(path))
        RunFolder(folder := composer.folder(kind)).check_free()
        yield composer, folder


def _warn(doubts: Sequence[MlpxWarning]) -> None:
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=3)
