"""Finds a part, such as a block or a loss, in a registry or by the user's dotted path."""

import functools
import importlib
import inspect
import re
import secrets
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
    "dataset.transform": "transform(batch, key)",
    "model.activation": "activation(x)",
    "model.block": "Block(inputs, width, *, rngs)",
    "model.network": "Net(inputs, outputs, *, rngs)",
    "optimizer.name": "optimizer(learning_rate, **options)",
    "optimizer.schedule": "schedule(step, steps)",
    "task.loss": "loss(outputs, targets)",
    "task.metrics": "metric(outputs, targets)",
    "task.objective": "objective(network, batch, key)",
}
GIVEN = "given_"  # This starts the name of a part that was given as an object, and has no path.
USED: set[str] = set()  # The user's parts that this process has looked up.
OBJECTS: dict[str, Callable[..., Any]] = {}  # The parts that were given as objects, by name.


class Dotted(str):
    """A dotted path with the run's `options`. Caches must tell other options apart by it."""

    options: Mapping[str, Any]

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return f"{super().__repr__()}{self.options}"

    __hash__ = str.__hash__


class WithOptions(functools.partial[Any]):
    """A part with its options. Equal ones share their compiled code."""

    def __eq__(self, other: object) -> bool:
        same_part = isinstance(other, WithOptions) and self.func == other.func
        return same_part and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self.func)


def is_dotted(name: str | None) -> bool:
    return "." in (name or "")


def metric_name(name: str) -> str:
    """Return a metric's name in the scores. For a dotted path, that is its last word."""
    return last if (last := name.rpartition(".")[2]).isidentifier() else name


def with_run_options(name: str, options: Mapping[str, Any] | None) -> str:
    if not (options and is_dotted(name)):
        return str(name)
    dotted = Dotted(name)
    dotted.options = options
    return dotted


def dotted_path(part: Callable[..., Any]) -> str:
    """Name a function or a class. One that no import can reach is known to this process only."""
    module, name = getattr(part, "__module__", ""), getattr(part, "__name__", "part").strip("<>")
    path = f"{module}.{name}"
    if getattr(sys.modules.get(module), name, None) is part and (
        module != "__main__"
        or OBJECTS.setdefault(path, part) is part  # A notebook may redefine it.
    ):
        return path
    known = (path for path, each in OBJECTS.items() if each is part)
    OBJECTS[path := next(known, f"{GIVEN}{secrets.token_hex(4)}.{name}")] = part
    return path


def given_part(path: str) -> Any:
    """Return a part that was given as an object, or that the main script defines, or else None."""
    module, _, name = path.rpartition(".")
    in_main = getattr(sys.modules[module], name, None) if module == "__main__" else None
    return OBJECTS.get(path, in_main)


def option_names(key: str, part: Any) -> list[str]:
    """Return the parameters of a user's part beyond those of its form."""
    form = FORMS[key].partition("(")[2].rstrip(")")
    filled = len(form.partition("*")[0].replace(",", " ").split())
    try:
        parameters = _signature(part).parameters
    except ValueError:
        return []
    return [
        each.name
        for position, each in enumerate(parameters.values())
        if each.kind is each.KEYWORD_ONLY
        or (each.kind is each.POSITIONAL_OR_KEYWORD and position >= filled)
    ]


def layer_argument(block: Any, number: int) -> dict[str, int]:
    """Return the keyword that tells a user's block its place, if it takes one."""
    return {"layer": number} if "layer" in option_names("model.block", block) else {}


def find_part(key: str, name: str, registry: Mapping[str, Any]) -> Any:
    """Return the part that the setting `key` names, with the options that it takes."""
    if name in registry:
        return registry[name]
    if is_dotted(name):
        USED.add(str(name))
        part = given_part(str(name)) or _imported(key, name)
        own = {"model.block": ("rngs", "layer"), "model.network": ("rngs",)}.get(key, ())
        options, takes = getattr(name, "options", {}), option_names(key, part)
        taken = {each: options[each] for each in takes if each in options and each not in own}
        return WithOptions(part, **taken) if taken else part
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
        _signature(part).bind(*given, **named)
    except TypeError as error:
        raise wrong_form(key, name, str(error)) from None
    except ValueError:
        pass  # Functions written in C have no signature to inspect.
    with running(key, name):
        return part(*given, **named)


def wrong_form(key: str, name: str, reason: str) -> UsageError:
    missing = re.fullmatch(r"missing .*argument: '(\w+)'", reason)
    return UsageError(
        f"{key}={name} does not have the form {FORMS[key]}: {reason}.",
        f"If that is an option, add: options.{missing[1]}=VALUE" if missing else "",
    )


@contextmanager
def working_folder_importable() -> Iterator[None]:
    sys.path.insert(0, folder := str(Path.cwd()))
    try:
        yield
    finally:
        sys.path.remove(folder)


@contextmanager
def running(key: str, name: str) -> Iterator[None]:
    """Run the user's code with the working folder importable, and report its traceback on error."""
    try:
        with working_folder_importable():
            yield
    except MlpxError:
        raise
    except Exception as error:
        trace = traceback.TracebackException.from_exception(error)
        ours = (str(Path(__file__).parent), str(Path(importlib.__file__).parent), "<frozen")
        trace.stack[:] = [frame for frame in trace.stack if not frame.filename.startswith(ours)]
        raise RunError(f"{key}={name} failed.", *"".join(trace.format()).splitlines()) from error


def _signature(part: Any) -> inspect.Signature:
    """Return a part's signature. Flax's metaclass hides that of a module's constructor."""
    if isinstance(part, WithOptions) and inspect.isclass(part.func):
        return inspect.signature(functools.partial(part.func.__init__, None, **part.keywords))
    return inspect.signature(
        functools.partial(part.__init__, None) if inspect.isclass(part) else part
    )


def _imported(key: str, path: str) -> Callable[..., Any]:
    module_name, _, attribute = path.rpartition(".")
    if not all(word.isidentifier() for word in path.split(".")):
        raise UsageError(f"{key} must be a dotted path such as my_module.name, not {quoted(path)}.")
    if path.startswith((GIVEN, "__main__.")) and not hasattr(
        sys.modules.get(module_name), attribute
    ):
        raise UsageError(
            f"{key}={path} was a Python object of another process, and cannot be imported here.",
            "Define such a part at the top level of a module, and import it from there.",
        )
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
