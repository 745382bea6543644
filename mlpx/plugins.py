"""Finds a part, such as a block or a loss, in a registry or by the user's dotted path."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlpx.errors import MlpxError, RunError, UsageError, listed, nearest, quoted

# The settings that accept a dotted path, and the signature that each expects.
FORMS = {
    "dataset.loader": "loader()",
    "model.activation": "activation(x)",
    "model.block": "Block(inputs, width, *, rngs)",
    "optimizer.name": "optimizer(learning_rate, **options)",
    "optimizer.schedule": "schedule(step, steps)",
    "task.loss": "loss(outputs, targets)",
}


def is_dotted(name: str | None) -> bool:
    return "." in (name or "")


def find_part(key: str, name: str, registry: Mapping[str, Any]) -> Any:
    """Return the part that the setting `key` names."""
    if name in registry:
        return registry[name]
    if is_dotted(name):
        return _imported(key, name)
    raise UsageError(
        f"there is no {key} {quoted(name)}.{nearest(name, registry)}",
        f"The built-in ones: {listed(registry, 60)}" if registry else "",
        f"For your own {FORMS[key]}, give its dotted path: {key}=my_module.{name}",
    )


def check_trust(folder: Path, code: Iterable[str], trusted: bool) -> None:
    """Refuse to import code that a run folder names, unless the user trusts it."""
    if not trusted and (names := list(dict.fromkeys(code))):
        raise UsageError(
            f"{folder} names code that is not part of mlpx: {listed(names)}.",
            "If you trust it to run, add --trust-code, or in Python trust_code=True.",
        )


def call_part(key: str, name: str, part: Callable[..., Any], /, *given: Any, **named: Any) -> Any:
    """Call the user's part, having checked that it takes these arguments."""
    try:
        inspect.signature(part).bind(*given, **named)
    except TypeError as error:
        raise wrong_form(key, name, str(error)) from None
    except ValueError:
        pass  # Functions written in C have no signature to inspect.
    with running(key, name):
        return part(*given, **named)


def wrong_form(key: str, name: str, reason: str) -> UsageError:
    return UsageError(f"{key}={name} does not have the form {FORMS[key]}: {reason}.")


@contextmanager
def running(key: str, name: str) -> Iterator[None]:
    """Run the user's code with the working folder importable, and report its traceback on error."""
    sys.path.insert(0, folder := str(Path.cwd()))
    try:
        yield
    except MlpxError:
        raise
    except Exception as error:
        trace = traceback.TracebackException.from_exception(error)
        ours = (str(Path(__file__).parent), str(Path(importlib.__file__).parent), "<frozen")
        trace.stack[:] = [frame for frame in trace.stack if not frame.filename.startswith(ours)]
        raise RunError(f"{key}={name} failed.", *"".join(trace.format()).splitlines()) from error
    finally:
        sys.path.remove(folder)


def _imported(key: str, path: str) -> Callable[..., Any]:
    module_name, _, attribute = path.rpartition(".")
    if not all(word.isidentifier() for word in path.split(".")):
        raise UsageError(f"{key} must be a dotted path such as my_module.name, not {quoted(path)}.")
    importlib.invalidate_caches()  # The file may be newer than this process.
    with running(key, path):
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if not f"{module_name}.".startswith(f"{error.name}."):
                raise  # The module exists, but one of its own imports is missing.
            raise UsageError(
                f"{key}={path}: there is no module {quoted(module_name)} in {Path.cwd()} or "
                "among the installed packages."
            ) from None
    if not hasattr(module, attribute):
        raise UsageError(
            f"{key}={path}: {getattr(module, '__file__', module_name)} has no "
            f"{quoted(attribute)}.{nearest(attribute, dir(module))}"
        )
    if not callable(part := getattr(module, attribute)):
        raise wrong_form(key, path, "it cannot be called")
    return part
