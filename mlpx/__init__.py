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
    "load",
    "resume",
    "sweep",
    "train",
]

if TYPE_CHECKING:
    from mlpx.api import SweepResult, resume, sweep, train
    from mlpx.inference.model import Model, load
else:

    def __getattr__(name: str) -> object:
        """Import JAX and the rest only when they are first needed."""
        if name == "sklearn":
            return import_module("mlpx.sklearn")
        if name not in __all__:
            raise AttributeError(f"module 'mlpx' has no attribute {name!r}")
        module = "mlpx.inference.model" if name in ("Model", "load") else "mlpx.api"
        return getattr(import_module(module), name)
