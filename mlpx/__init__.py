"""Train multilayer perceptrons from the command line, on JAX; or from Python, with `train`."""

from importlib import import_module
from typing import TYPE_CHECKING

from mlpx.errors import MlpxError, RunError, UsageError
from mlpx.version import __version__

__all__ = [
    "MlpxError",
    "Model",
    "RunError",
    "SweepResult",
    "UsageError",
    "__version__",
    "compare",
    "diff",
    "list_runs",
    "load",
    "report",
    "resume",
    "schema",
    "setting",
    "sweep",
    "tag",
    "train",
    "tune",
]
_MODULES = {
    "api": ("SweepResult", "resume", "sweep", "train", "tune"),
    "inference.model": ("Model", "load"),
    "reference": ("schema", "setting"),
    "studies": ("compare", "diff", "list_runs", "report", "tag"),
}

if TYPE_CHECKING:
    from mlpx.api import SweepResult, resume, sweep, train, tune
    from mlpx.inference.model import Model, load
    from mlpx.reference import schema, setting
    from mlpx.studies import compare, diff, list_runs, report, tag
else:

    def __getattr__(name: str) -> object:
        """Import JAX and the rest only when they are first needed."""
        if name == "sklearn":
            return import_module("mlpx.sklearn")
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"mlpx.{module}"), name)
        raise AttributeError(f"module 'mlpx' has no attribute {name!r}")
