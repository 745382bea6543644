"""mlpx as scikit-learn estimators. Fitting leaves no files behind."""

import math
import tempfile
import threading
from collections import deque
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import issparse

from mlpx.config.hydra.compose import Composer
from mlpx.config.hydra.groups import hydra_restored
from mlpx.config.hydra.overrides import is_for_hydra
from mlpx.console import warn
from mlpx.data.columns.category_text import category_keys, folded
from mlpx.data.columns.registry import COLUMN_TYPES
from mlpx.data.in_memory import free_name
from mlpx.data.rows import number_key
from mlpx.errors import RunError, UsageError, install_hint
from mlpx.inference.model import Model
from mlpx.machine import memory_bytes
from mlpx.runs.folder import RunFolder
from mlpx.tables.frames import as_given, frame_of_array, is_frame, write_frame
from mlpx.tables.sheet import MISSING_WORDS

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state
    from sklearn.utils.multiclass import check_classification_targets, type_of_target
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError(f"mlpx.sklearn needs scikit-learn. {install_hint('sklearn')}") from error

__all__ = ["Classifier", "Regressor"]

# The setting that each parameter stands for.
SETTINGS = {
    "model": "model",
    "hidden": "model.hidden",
    "activation": "model.activation",
    "dropout": "model.dropout",
    "optimizer": "optimizer",
    "learning_rate": "optimizer.learning_rate",
    "weight_decay": "optimizer.weight_decay",
    "epochs": "trainer.epochs",
    "batch_size": "trainer.batch_size",
}
SET_BY_FIT = {"dataset", "task", "task.name"} | {
    f"dataset.{key}" for key in ("path", "loader", "target", "weight")
}
COLUMN_TYPE_SETTINGS = [f"dataset.{key}=" for key in (*COLUMN_TYPES, "ignore", "group", "order_by")]
# It covers the array, the frame, the parsed columns and the network's inputs.
BYTES_PER_DENSE_CELL = 32

_composing = threading.Lock()  # Hydra has global state, and a search may fit in several threads.


class ParameterError(UsageError, ValueError):
    """scikit-learn's tools expect a ValueError for a bad parameter, or for bad data."""


class _Estimator(BaseEstimator):
    """The base of the classifier and the regressor. A parameter of None keeps the default."""

    def __init__(
        self,
        model: str | None = None,
        *,
        hidden: Sequence[int] | None = None,
        activation: str | None = None,
        dropout: float | None = None,
        optimizer: str | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        epochs: int | None = None,
        batch_size: int | str | None = None,
        overrides: Sequence[str] = (),
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.hidden = hidden
        self.activation = activation
        self.dropout = dropout
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.epochs = epochs
        self.batch_size = batch_size
        self.overrides = overrides
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _table(self, X: Any, *, fitting: bool) -> pl.DataFrame:
        """Convert X to a frame with the names seen in `fit`, or column_1 and so on."""
        if is_frame(X):
            table = as_given(X)
            assert isinstance(table, pl.DataFrame)
        else:
            X = check_array(_dense(X), dtype=None, ensure_all_finite=False, estimator=self)
            table = frame_of_array(X)
        validate_data(self, X, reset=fitting, skip_check_array=True)
        by_position = [f"column_{n}" for n in range(1, table.width + 1)]
        names = list(getattr(self, "feature_names_in_", by_position))
        return table.rename(dict(zip(table.columns, names, strict=True)))

    def _checked_targets(self, y: Any, dtype: Any) -> np.ndarray:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if hasattr(y, "iloc") and not y.isna().any(axis=None):
            y = y.astype(object).infer_objects()  # Otherwise pandas' Int64 would become floats.
        return check_array(y, ensure_2d=False, dtype=dtype, input_name="y", estimator=self)

    def _train(self, X: Any, targets: list[pl.Series], task: str, sample_weight: Any) -> None:
        table = self._table(X, fitting=True)
        check_consistent_length(table, targets[0])
        if len(table) == 1:
            raise ValueError("X has 1 sample, which is too few to train on.")
        # Hold out no test rows: scikit-learn's own tools do the testing.
        defaults: dict[str, Any] = {"dataset.test_fraction": 0.0}
        if not is_frame(X) and not any(key in str(self.overrides) for key in COLUMN_TYPE_SETTINGS):
            # An array has no dates: even a column of numbers such as 20240131 is a number.
            defaults["dataset.numeric"] = [c.name for c in table if c.dtype.is_numeric()]
        names = [free_name(column.name, table.columns) for column in targets]
        table = table.hstack([column.alias(n) for column, n in zip(targets, names, strict=True)])
        fixed: dict[str, Any] = {"task.name": task}
        fixed["dataset.target"] = names if len(names) > 1 else names[0]
        if sample_weight is not None:
            fixed["dataset.weight"] = free_name("sample_weight", table.columns)
            table = table.hstack(
                [pl.Series(fixed["dataset.weight"], _weights(sample_weight, table))]
            )
        with tempfile.TemporaryDirectory(prefix="mlpx-") as scratch:
            write_frame(table, path := Path(scratch, "X.parquet"))
            try:
                folder = RunFolder(Path(scratch, "run"), temporary=True)
                self.model_ = self._run(fixed | {"dataset.path": str(path)}, defaults, folder)
            except UsageError as error:
                raise ParameterError(str(error).replace(str(path), "X")) from None

    def _run(self, fixed: dict[str, Any], defaults: dict[str, Any], folder: RunFolder) -> Model:
        # These modules import JAX, which an unpickled estimator does not need in order to predict.
        from mlpx.comparison.gate import enforce
        from mlpx.comparison.run_finder import run_finder
        from mlpx.engine.state import forget_user_code
        from mlpx.tracking.follower import tracked_training
        from mlpx.training.cache import DataCache
        from mlpx.training.watch import watch_run

        forget_user_code()
        with _composing, hydra_restored():
            composer = Composer(self._overrides(), find_run=run_finder())
            composer.defaults = defaults
            for key, value in (self._settings() | fixed).items():
                composer.fix(key, value)
            config = composer.config(composer.first)
        events = tracked_training(config, folder, DataCache())
        record = watch_run(events) if self.verbose else deque(events, maxlen=1)[0].record
        if record["status"] != "finished":
            raise RunError(record["error"])
        enforce(record["gate"])
        return Model(folder, trust_code=True)

    def _overrides(self) -> list[str]:
        overrides = [self.overrides] if isinstance(self.overrides, str) else list(self.overrides)
        if not all(isinstance(each, str) for each in overrides):
            raise UsageError('overrides must be strings, as in ["model.norm=batch"].')
        given = self._settings()
        for each in overrides:
            key = each.partition("=")[0].lstrip("+~")
            if key in SET_BY_FIT or is_for_hydra(each):
                raise UsageError(f"overrides cannot set {key}, because fit does that.")
            if key in given:
                name = {value: name for name, value in SETTINGS.items()}.get(key, "random_state")
                raise UsageError(f"give {key} either in overrides or as {name}, not both.")
        return overrides

    def _settings(self) -> dict[str, Any]:
        """Return the parameters as settings, with a search's NumPy values converted."""
        values = {key: getattr(self, name) for name, key in SETTINGS.items()}
        values["seed"] = self.random_state
        if self.random_state is not None and not isinstance(self.random_state, Integral):
            values["seed"] = check_random_state(self.random_state).randint(2**31 - 1)
        return {key: np.asarray(v).tolist() for key, v in values.items() if v is not None}

    def _predictions(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self)
        try:
            predictions, warnings = self.model_.answers(self._table(X, fitting=False))
        except UsageError as error:
            raise ParameterError(str(error)) from None
        if self.verbose:
            warn(warnings)
        return predictions


class Classifier(ClassifierMixin, _Estimator):
    """Predicts a class, or with a 2-D y of zeros and ones, several labels.

    `model`, `optimizer` and `overrides` are as on the command line. After `fit`, `model_` is the
    `mlpx.Model`, and `classes_` has y's labels in the order of `predict_proba`'s columns. With
    several labels, it has a 0 and a 1 for each.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.__dict__.pop("model_", None)  # If this fit fails, the old model must not predict.
        names = _column_names(y)
        y = self._checked_targets(y, None)
        check_classification_targets(y)
        self._several = type_of_target(y) == "multilabel-indicator"
        if self._several:
            if not np.isin(y, (0, 1)).all():
                raise ValueError("a y with several columns must hold only 0 and 1.")
            # With numbered labels, scikit-learn's scorers would mistake two labels for two classes.
            self.classes_, self._dtype = np.tile([0, 1], (y.shape[1], 1)), y.dtype
            self._train(X, _columns(y.astype(np.int8), names), "multilabel", sample_weight)
            return self
        self.classes_, codes = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, so there is nothing to learn.")
        labels = _spelt(self.classes_)
        task = "binary" if len(labels) == 2 else "multiclass"
        self._train(X, [pl.Series("y", labels).gather(codes)], task, sample_weight)
        self._labels = labels
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict by the model's decision rule, with any threshold or costs in `overrides`."""
        predictions = self._predictions(X)
        if self._several:
            return predictions[:, : len(self.classes_)].to_numpy().astype(self._dtype)
        chosen = predictions["prediction"].cast(pl.String).cast(pl.Enum(self._labels))
        return self.classes_[chosen.to_physical().to_numpy()]

    def predict_proba(self, X: Any) -> np.ndarray:
        predictions = self._predictions(X)
        if self._several:
            return predictions[:, len(self.classes_) :].to_numpy(writable=True)
        # A class may be missing from the training rows, if the split is by group or by time.
        none = np.zeros(len(predictions))
        names = (f"probability_{label}" for label in self._labels)
        return np.stack(
            [predictions[n].to_numpy() if n in predictions else none for n in names], axis=1
        )


class Regressor(RegressorMixin, _Estimator):
    """Predicts a number, or with a 2-D y, several.

    `model`, `optimizer` and `overrides` are as on the command line. After `fit`, `model_` is the
    `mlpx.Model`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.__dict__.pop("model_", None)  # If this fit fails, the old model must not predict.
        names = _column_names(y)
        y = self._checked_targets(y, np.float64)
        self._flat = y.ndim == 1
        self._train(X, _columns(y.reshape(len(y), -1), names), "regression", sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        values = self._predictions(X).to_numpy(writable=True)
        return values[:, 0] if self._flat else values


def _dense(X: Any) -> Any:
    if not issparse(X):
        return X
    if (needed := math.prod(X.shape) * BYTES_PER_DENSE_CELL) > memory_bytes():
        raise ParameterError(
            f"X is sparse with shape {X.shape}, and takes {needed / 2**30:,.1f} GiB as a table.",
            "Make it narrower first, for example with TruncatedSVD.",
        )
    return X.toarray()


def _spelt(classes: np.ndarray) -> list[str]:
    """Name the classes for settings such as task.costs, or number them if names could be merged."""
    names = [number_key(c) if isinstance(c, float) else str(c) for c in classes.tolist()]
    names = ["false", "true"] if names == ["False", "True"] else names
    text = pl.Series(names, dtype=pl.String)
    keys = folded(category_keys(text), cased=False)
    tidy = text.str.strip_chars().equals(text) and not keys.is_in(["", *MISSING_WORDS]).any()
    return names if tidy and keys.is_unique().all() else [str(n) for n in range(len(names))]


def _column_names(y: Any) -> list[str]:
    named = is_frame(y) and all(isinstance(name, str) for name in y.columns)
    return list(y.columns) if named else []


def _columns(y: np.ndarray, names: list[str]) -> list[pl.Series]:
    names = names or (["y"] if y.shape[1] == 1 else [f"y{n}" for n in range(y.shape[1])])
    return [pl.Series(name, column) for name, column in zip(names, y.T, strict=True)]


def _weights(sample_weight: Any, table: pl.DataFrame) -> np.ndarray:
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (len(table),):
        raise ValueError(f"sample_weight must have shape {(len(table),)}, not {weights.shape}.")
    if not weights.any():
        raise ValueError("sample_weight must have at least one weight that is not zero.")
    return weights
