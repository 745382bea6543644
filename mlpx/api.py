"""mlpx from Python. It gives what the command line gives."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlpx.config.compose import Composer
from mlpx.config.metrics import Scores, check_requirements
from mlpx.config.schema import Config
from mlpx.config.settings import changed
from mlpx.data.frames import as_given, frame_of_array, is_pandas
from mlpx.errors import RunError, UsageError
from mlpx.report import summary
from mlpx.report.live import watch_run
from mlpx.report.ranking import best_run
from mlpx.report.text import tell
from mlpx.runs.files import writing
from mlpx.runs.find import find_folder
from mlpx.runs.folder import RunFolder, SweepFolder
from mlpx.workflow.evaluate import evaluate_given, evaluate_own
from mlpx.workflow.jax_setup import load_jax
from mlpx.workflow.predict import predictions
from mlpx.workflow.predictor import Predictor
from mlpx.workflow.trial import run_trial


class Model:
    """A trained run. `path` is its folder, and `result` what its result.json holds."""

    def __init__(self, folder: RunFolder) -> None:
        load_jax()
        self.path: Path = folder.path.absolute()
        self.result = folder.record()
        self._predictor = Predictor.open(folder)
        self._reading = self._predictor.reading()

    def __repr__(self) -> str:
        return f"mlpx.load({str(self.path)!r})"

    def predict(self, data: Any) -> Any:
        """The columns of `mlpx predict`: in a pandas frame for one, else in a polars frame."""
        doubts: list[str] = []
        answers = pl.concat(predictions(self._predictor, as_given(data), self._reading, doubts))
        _warn(doubts)
        if self._predictor.encoder.targets.classes == ["False", "True"]:  # As Python spells them.
            answers = answers.with_columns(pl.col("prediction") == "True")
        if not is_pandas(data):
            return answers
        import pandas as pd

        return pd.DataFrame({column.name: column.to_numpy() for column in answers}, data.index)

    def evaluate(self, data: Any = None) -> Scores:
        """What `mlpx evaluate --json` prints: for the test rows, a table, or arrays (x, y)."""
        if data is None:
            result = evaluate_own(self._predictor, RunFolder(self.path))
        else:
            given = _pair(data) if isinstance(data, tuple) else as_given(data)
            result = evaluate_given(self._predictor, given, self._reading)
        _warn(result.warnings)
        return {**result.scores, "rows": len(result.answers.truth)}


def load(run: str | Path) -> Model:
    """Open a run's folder, a sweep's for its best run, or "latest"."""
    folder = find_folder(run)
    model = Model(best_run(folder) if isinstance(folder, SweepFolder) else folder)
    if model.result["status"] != "finished":
        _warn([f"{model.path} is not finished, so these are its best weights so far."])
    return model


def train(*overrides: str, data: Any = None) -> Model:
    """Train as `mlpx train` does, with one string for each override.

    `data` stands for `dataset.path`: a frame, arrays `(x, y)`, or a path. A frame or arrays are
    saved in the run's folder, so that the run can be resumed, evaluated and repeated.
    """
    if not all(isinstance(each, str) for each in overrides):
        raise UsageError(
            'give a string for each override, and the data by name: train("a=b", data=...)'
        )
    if data is None:
        return _train(*_composed(overrides))
    if any(each.startswith("dataset.path=") for each in overrides):
        raise UsageError("give either data or dataset.path, not both.")
    given = _pair(data) if isinstance(data, tuple) else as_given(data)
    if isinstance(given, Path):
        return _train(*_composed([*overrides, f"dataset.path={given}"]))
    given = frame_of_array(given) if isinstance(given, np.ndarray) else given
    name = "data.npz" if isinstance(given, tuple) else "data.parquet"
    config, folder = _composed([*overrides, f"dataset.path={name}"])
    with _saved(given, folder, name) as path:
        return _train(changed(config, {"dataset.path": str(path)}), folder)


def _composed(overrides: Sequence[str]) -> tuple[Config, RunFolder]:
    composer = Composer(overrides)
    return composer.config(composer.first), RunFolder(composer.folder("run"))


def _train(config: Config, folder: RunFolder) -> Model:
    record = watch_run(run_trial(config, folder))
    if record["status"] == "interrupted":
        raise KeyboardInterrupt(f"mlpx resume {folder.path} continues the run")
    if record["status"] != "finished":
        raise RunError(record["error"])
    tell(*summary.closing(record))
    check_requirements(config.trainer.require, record["test"])
    return Model(folder)


@contextmanager
def _saved(
    data: pl.DataFrame | tuple[np.ndarray, np.ndarray], folder: RunFolder, name: str
) -> Iterator[Path]:
    """Put the data in the run's folder, and take it out again if no run comes of it."""
    folder.check_free()
    path = folder.path / name
    with writing(path):
        folder.path.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            if isinstance(data, tuple):
                np.savez(file, x=data[0], y=data[1])
            else:
                data.write_parquet(file)
    try:
        yield path
    finally:
        if not folder.exists():
            path.unlink()
            with suppress(OSError):
                folder.path.rmdir()


def _pair(data: tuple[Any, ...]) -> tuple[np.ndarray, np.ndarray]:
    if len(data) != 2 or is_pandas(data[0]) or isinstance(data[0], pl.DataFrame):
        raise UsageError(
            "a tuple must be two arrays, (x, y).",
            "For a table, give one frame with the target in it, and name that in dataset.target.",
        )
    x, y = map(np.asarray, data)
    if x.dtype == object:
        raise UsageError("x must hold numbers. For mixed columns, give one frame.")
    if y.dtype == object:  # As pandas gives text; None and NaN are blanks.
        y = np.array(["" if label is None or label != label else str(label) for label in y])
    return x, y


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
