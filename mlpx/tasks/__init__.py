"""One class for each task. There is no JAX here: losses take JAX's arrays, and NumPy's too."""

from mlpx.tasks import autoencoder, binary, custom, multiclass, multilabel, quantile, regression
from mlpx.tasks.base import Task

__all__ = ["TASKS", "Task"]

# `task=auto` takes the first that suits the targets.
TASKS: dict[str, type[Task]] = {
    "binary": binary.Binary,
    "multiclass": multiclass.Multiclass,
    "multilabel": multilabel.Multilabel,
    "regression": regression.Regression,
    "quantile": quantile.Quantile,
    "autoencoder": autoencoder.Autoencoder,
    "custom": custom.CustomHead,
}
