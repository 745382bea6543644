"""A trained run in Python. It takes frames, arrays and dicts, and returns frames."""

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from mlpx.config.paths import user_path
from mlpx.config.settings import Flat
from mlpx.config.stages import Stage
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.in_memory import as_pair, is_table_pair, with_targets
from mlpx.data.read.dict_rows import RowReader, array_rows_of
from mlpx.data.rows import Rows
from mlpx.errors import UsageError, quoted
from mlpx.inference.new_rows import encoded_batches
from mlpx.inference.predict import OUTPUT_CELLS, drift_in, network_inputs, predict_batches
from mlpx.inference.predictor import Predictor
from mlpx.runs.folder import RunFolder
from mlpx.runs.run import Run
from mlpx.runs.snapshots import without_scores
from mlpx.tables.frames import Given, as_given, is_pandas
from mlpx.warnings import MlpxWarning, ScoreWarning, Warnings

if TYPE_CHECKING:
    from mlpx.engine.hooks import Batch
    from mlpx.nn.backends.flax import Ensemble
    from mlpx.nn.network import Network


class Model:
    """A trained run. `path` is its folder, and `result` is the content of its result.json.

    It can be pickled. After that, only `evaluate`, `batch`, `history` and `save` need the folder.
    """

    _edit = ""  # How its weights came to differ from its folder's.

    def __init__(
        self,
        folder: RunFolder,
        trust_code: bool = False,
        changes: Flat | None = None,
        before_jax: Callable[[], None] = lambda: None,
    ) -> None:
        """`changes` are settings for the decision, and for reading new rows."""
        self.path: Path = folder.path.absolute()
        self._folder = replace(folder, path=self.path)
        self._trust_code, self._changes, run = trust_code, changes, Run.open(folder, changes)
        self.predictor = Predictor.of(run, trust_code, before_jax=before_jax)
        self.result, encoder, reading = run.record, run.encoder, self.predictor.reading
        self._reader = RowReader(encoder, reading) if isinstance(encoder, TableEncoder) else None

    def __repr__(self) -> str:
        return f"mlpx.load({self._folder.name!r}){self._edit}"

    @property
    def network(self) -> "Network | Ensemble":
        """A copy of the trained Flax NNX module. Call it on the result of `encode`."""
        return self.predictor.network()

    def with_network(self, network: "Network | Ensemble") -> "Model":
        """Return a model with the weights of an edited `network`. This one does not change."""
        edited = copy.copy(self)
        edited._edit = ".with_network(...)"
        edited.predictor = self.predictor.with_network(network)
        edited.result = without_scores(self.result, edited.predictor.unscored)
        return edited

    def save(self, path: str | Path) -> "Model":
        """Write this model as a run folder of its own, and return that run."""
        from mlpx.inference.save import save_run

        save_run(
            self._run("save", self._changes), self.predictor, folder := RunFolder(user_path(path))
        )
        return Model(folder, self._trust_code)

    @property
    def history(self) -> pl.DataFrame:
        """The logged curves, with a row for each evaluation."""
        return pl.DataFrame(self._run("history").folder.history(), infer_schema_length=None)

    def encode(self, data: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the network's inputs for these rows: scaled numbers, and category codes."""
        return network_inputs(self.predictor, self._given(data))

    def batch(self, part: Literal["train", "validation", "test"] = "test") -> "Batch":
        """Return a part of the run's own data, in the form that an objective gets it."""
        from mlpx.engine.hooks import Batch, as_floats

        run = self._run("batch")
        if part not in run.record["rows"]:
            raise UsageError(f"the part must be train, validation or test, not {quoted(part)}.")
        if part in run.record["data"]["cross_fitted"] or not run.record["rows"][part]:
            raise UsageError(f"the run has set no {part} rows aside.")
        with Warnings():  # Training has warned of these rows already.
            dataset = run.load_trusted_data(self._trust_code)
            rows, index = run.rows_of(dataset, part)
            return as_floats(Batch(*run.task.encode(run.encoder, rows, index)[:3]))

    def features(self, data: Any, layer: int | None = None) -> np.ndarray:
        """Return a hidden layer's activations. Layers count from 1, and the default is the last.

        An ensemble returns those of all its networks, side by side.
        """
        with Warnings() as found:
            batches = encoded_batches(self.predictor, self._given(data), OUTPUT_CELLS)
            values = np.concatenate(
                [self.predictor.features(*batch[:2], layer) for batch in batches]
            )
        _warn(found.messages())
        return values

    def predict(self, data: Any, *, interval: float | None = None) -> Any:
        """Return the columns of `mlpx predict`, in pandas if given that, else in polars."""
        predictions, found = self.answers(data, interval=interval)
        _warn(found)
        return _as_pandas(predictions, data.index) if is_pandas(data) else predictions

    def answers(
        self, data: Any, *, interval: float | None = None
    ) -> tuple[pl.DataFrame, list[MlpxWarning]]:
        """Return the predictions as a polars frame, and the warnings that `predict` would raise."""
        with Warnings() as found:
            first, *others = predict_batches(self.predictor, self._given(data), interval=interval)
        return self._with_booleans(
            pl.concat([first, *others]) if others else first
        ), found.messages()

    def explain(
        self,
        data: Any,
        *,
        column: str | None = None,
        class_name: Any = None,
        target: str | None = None,
    ) -> Any:
        """Return the columns of `mlpx explain`, in a frame like that of `predict`."""
        from mlpx.inference.explain import explanations
        from mlpx.inference.explained import Explained
        from mlpx.inference.partial_dependence import dependence

        what = Explained.choose(self.predictor.task, class_name, target)
        with Warnings() as found:
            asked = self.predictor, what, self._given(data)
            if column is None:
                frame = self._with_booleans(pl.concat(explanations(*asked)))
            else:
                frame = dependence(*asked, str(column))
        _warn(found.messages())
        if not is_pandas(data):
            return frame
        return _as_pandas(frame, data.index if column is None else None)

    def drift(self, data: Any) -> list[dict[str, Any]]:
        """Return how each column differs from training, as `mlpx drift --json` does."""
        with Warnings() as found:
            findings = drift_in(self.predictor, self._given(data))
        _warn(found.messages())
        return [finding.to_json() for finding in findings]

    def evaluate(
        self, data: Any = None, *, require: str | Sequence[str] = (), baseline: Any = None
    ) -> dict[str, Any]:
        """Return what `mlpx evaluate --json` prints, for the test rows, a table, or `(x, y)`."""
        from mlpx.inference.evaluate import evaluate
        from mlpx.inference.gate import evaluation_gate
        from mlpx.runs.find import find_folder

        run, task = self._run("evaluate", self._changes), self.predictor.task
        if is_table_pair(data) and self._reader:
            data = with_targets(data[0], data[1], task.names)[0]
        elif isinstance(data, np.ndarray) and not self._reader:
            data = data, None
        elif isinstance(data, Mapping):
            data = as_given([data])
        elif data is not None:
            data = as_pair(data) if isinstance(data, tuple) else as_given(data)
        with Warnings() as found:
            result = evaluate(run, self.predictor, data, self._trust_code)
            if self._edit:  # What the folder has stored is of other weights.
                run.record, run.predictions = self.result, {}
            gate = evaluation_gate(
                run,
                result,
                data,
                require=[require] if isinstance(require, str) else require,
                baseline=baseline and find_folder(getattr(baseline, "path", baseline)),
                trust_code=self._trust_code,
            )
        _warn(found.messages())
        return result.to_json(task.scores_by_label(result.predictions), gate)

    def _run(self, purpose: str, changes: Flat | None = None) -> Run:
        if not self._folder.exists():
            raise UsageError(
                f"{purpose} needs the run's folder, and {self.path} is gone.",
                "If it has moved, open it again with mlpx.load.",
            )
        return Run.open(self._folder, changes)

    def _with_booleans(self, predictions: pl.DataFrame) -> pl.DataFrame:
        """Convert the classes "False" and "True" to Python's booleans."""
        if self.result["target"]["classes"] == ["False", "True"]:
            predictions.replace_column(0, predictions.to_series() == "True")
        return predictions

    def _given(self, data: Any) -> Given | Rows:
        """Read dicts and lists here, and for speed a frame with one plain row."""
        if hasattr(data, "iloc") and data.ndim == 1:  # A row of a pandas frame.
            data = data.to_dict() if self._reader else [data.tolist()]
        if isinstance(data, Mapping | list):
            if not (rows := data if isinstance(data, list) else [data]):
                raise UsageError("the data has no rows.")
            shape = self.result["data"]["shape"] or []
            return self._reader.read(rows) if self._reader else array_rows_of(rows, shape)
        row = None
        if isinstance(data, pl.DataFrame) and len(data) == 1:
            row = data.row(0, named=True)
        elif is_pandas(data) and len(data) == 1 and data.columns.is_unique:
            row = dict(zip(data.columns.tolist(), data.iloc[0].tolist(), strict=True))
        return (row and self._reader and self._reader.read_if_plain(row)) or as_given(data)


def load(run: str | Path, *overrides: str | Mapping[str, Any], trust_code: bool = False) -> Model:
    """Open a run's folder, a sweep's for its best run, "latest", or a snapshot as "RUN@STEP".

    The overrides may set `task.threshold` and `task.costs`, with no retraining.
    """
    from mlpx.comparison.ranking import named_run

    changes = None
    if overrides:
        from mlpx.config.hydra.compose import parse_values
        from mlpx.config.hydra.from_python import as_arguments

        changes = parse_values(as_arguments(overrides), Stage.DECISION, "load")
    model = Model(named_run(run), trust_code, changes)
    if model.result["status"] != "finished":
        _warn(
            [ScoreWarning(f"{model.path} is not finished, so these are its best weights so far.")]
        )
    return model


def _as_pandas(frame: pl.DataFrame, index: Any) -> Any:
    import pandas as pd

    return pd.DataFrame({column.name: column.to_numpy() for column in frame}, index)


def _warn(found_warnings: Sequence[MlpxWarning]) -> None:
    for warning in found_warnings:
        warnings.warn(warning, stacklevel=3)
