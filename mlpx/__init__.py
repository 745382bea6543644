"""Train multilayer perceptrons from the command line, on JAX; or from Python, with `train`."""

from importlib import import_module
from typing import TYPE_CHECKING

from mlpx.errors import MlpxError, RunError, UsageError

__version__ = "0.1.0"
__all__ = [
    "MlpxError",
    "Model",
    "RunError",
    "SweepResult",
    "UsageError",
    "load",
    "resume",
    "sweep",
    "train",
]

if TYPE_CHECKING:
    from mlpx.api import Model, SweepResult, load, resume, sweep, train
else:

    def __getattr__(name: str) -> object:
        """Import JAX and the rest only when they are first needed."""
        if name not in __all__:
            raise AttributeError(f"module 'mlpx' has no attribute {name!r}")
        return getattr(import_module("mlpx.api"), name)
