"""Hashes the user's modules that a config names, and those that they import. None is imported."""

import ast
import functools
import hashlib
import importlib.util
import inspect
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType

from mlpx.config.schema import Config
from mlpx.config.settings import user_code
from mlpx.console import typed
from mlpx.errors import UsageError, listed
from mlpx.plugins import FORMS, given_part, working_folder_importable

VERSIONED = ("mlpx", "jax", "flax", "optax", "numpy")  # A run records their versions instead.
# The source of each imported module, which stays in force until the module is reloaded.
_imported: dict[str, tuple[object, bytes]] = {}


def code_hashes(config: Config, keys: Iterable[str] = FORMS) -> dict[str, str]:
    """Return a SHA-256 for each module. Of an installed package, only a named module counts."""
    sources = _sources(config, keys)
    return {name: hashlib.sha256(sources[name]).hexdigest() for name in sorted(sources)}


def module_files(config: Config) -> dict[str, bytes]:
    """Return the source of the modules that are not installed, by their paths in a package."""
    found = {}
    for name, source in _sources(config, FORMS).items():
        if name != "__main__" and (file := _file(name)) and not _is_installed(file):
            path = Path(*name.split("."), *["__init__"] * (file.stem == "__init__"))
            found[f"{path.as_posix()}.py"] = source
    return found


def _is_installed(file: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(file.parts))


def _sources(config: Config, keys: Iterable[str]) -> dict[str, bytes]:
    sources, named = {}, set()
    for path in (each.partition("=")[2] for each in user_code(config, keys)):
        part = given_part(path)
        named.add(module := str(getattr(part, "__module__", path.rpartition(".")[0])))
        if part and not _file(module):  # It was defined in a notebook or a shell.
            sources[path] = _source_of_object(part)
    left, seen = list(named), set()
    while left:
        name = left.pop()
        if name in seen or name.partition(".")[0] in (*VERSIONED, *sys.stdlib_module_names, ""):
            continue
        seen.add(name)
        left.append(parent := name.rpartition(".")[0])
        if file := _file(name):
            installed = _is_installed(file)
            if name in named or not installed:
                sources[name] = _source(name, file)
            if not installed:
                left += _imports(sources[name], name if file.stem == "__init__" else parent)
    return sources


def changed_modules(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name in now if before.get(name, now[name]) != now[name]]


def check_same_code(path: Path, before: Mapping[str, str], config: Config, *, sweep: bool) -> None:
    """Refuse to go on with a run or a sweep under other code than it began with."""
    if names := changed_modules(before, code_hashes(config)):
        anew = f"train the run again: mlpx train --from {typed(path)} --trust-code"
        raise UsageError(
            f"the code in {listed(names)} has changed since {path} was started.",
            f"Put the old code back, or {'start the sweep in a new folder.' if sweep else anew}",
            "To edit a script freely, keep its parts in a module." * ("__main__" in names),
        )


def _file(name: str) -> Path | None:
    """Find a module's file. `find_spec` would import the packages that hold it."""
    if name in sys.modules:
        file = Path(getattr(sys.modules[name], "__file__", None) or "")
        return file if file.is_file() else None
    top, *inner = name.split(".")
    with working_folder_importable():
        spec = (
            importlib.util.find_spec(top) if getattr(sys.modules.get(top), "__spec__", 1) else None
        )
        folders = list((spec and spec.submodule_search_locations) or ())
    paths = [Path(folder, *inner) for folder in folders]
    files = [file for path in paths for file in (path / "__init__.py", path.with_suffix(".py"))]
    return next(
        filter(Path.is_file, files if inner else [Path((spec and spec.origin) or "")]), None
    )


def _source(name: str, file: Path) -> bytes:
    source = file.read_bytes().replace(b"\r\n", b"\n")  # Git may change the ends of lines.
    if module := sys.modules.get(name):
        loading = module.__spec__ or module  # A reload makes a new spec.
        if name not in _imported or _imported[name][0] is not loading:
            _imported[name] = loading, source + _edited_since_import(module, source)
        return _imported[name][1]
    return source


def _edited_since_import(module: ModuleType, source: bytes) -> bytes:
    """Return a comment that names the module's functions which are not those of its source."""

    def within(code: CodeType) -> set[CodeType]:
        return {code}.union(*(within(c) for c in code.co_consts if isinstance(c, CodeType)))

    written: set[CodeType] = set()
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        written = within(compile(source, "", "exec", dont_inherit=True))
    classes = filter(inspect.isclass, vars(module).values())
    members = (each for owner in (module, *classes) for each in vars(owner).values())
    loaded = (each.__code__ for each in members if inspect.isfunction(each))
    stale = [c.co_name for c in loaded if c.co_filename == module.__file__ and c not in written]
    return f"\n# {stale}".encode() if stale else b""


def _source_of_object(part: object) -> bytes:
    with suppress(OSError, TypeError):
        return inspect.getsource(part).encode()  # type: ignore[arg-type]
    return f"{os.getpid()} {id(part)}".encode()  # Unknown code equals no other.


@functools.cache
def _imports(source: bytes, package: str) -> list[str]:
    """Return every name that may be a module which the source imports, also inside functions."""

    def names(node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{each.name}" for each in node.names)

    with suppress(SyntaxError, ValueError):  # It is compiled, or importing it will fail.
        return [name for node in ast.walk(ast.parse(source)) for name in names(node)]
    return []
