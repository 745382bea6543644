"""Stores compiled programs on disk, so that a later command neither traces nor compiles them.

JAX's own cache is keyed by the traced program, and tracing takes a quarter of a second for each.
An entry holds a pickle and native code, so the folder is private to its user.
"""

import functools
import hashlib
import os
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import jaxlib
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jaxlib.xla_client import get_topology_for_devices

from mlpx.machine import versions
from mlpx.runs import files
from mlpx.version import IMPORTED_AT

MAX_BYTES = 2**28
SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
LIBRARIES = "jax", "jaxlib", "flax", "optax"
VARIABLES = "XLA_FLAGS", "LIBTPU_INIT_ARGS", "FLAX_"


class CompileCache:
    """A folder of executables. It is off until `open` is called, as it is in a library."""

    folder: Path | None = None

    def open(self, folder: Path) -> None:
        with suppress(OSError):  # Without the cache, the only cost is the time to compile.
            folder.mkdir(parents=True, exist_ok=True)
            _own(folder).chmod(0o700)
            self.folder = folder

    @property
    def is_on(self) -> bool:
        """JAX's cache comes first, as an executable that was loaded from it cannot be stored."""
        settings = jax.config.values
        allowed = settings["jax_enable_compilation_cache"]
        return bool(self.folder) and allowed and not settings["jax_compilation_cache_dir"]

    def get(self, description: str, devices: list[Any], compile_now: Callable[[], Any]) -> Any:
        """Load the program so described, or else compile and store it."""
        assert self.folder
        if _code_has_changed():
            return compile_now()
        key = hashlib.sha256(f"{description} {_environment(devices)}".encode())
        entry = self.folder / key.hexdigest()
        with suppress(Exception):  # It is absent or damaged. zlib has a checksum.
            code, given, returned = pickle.loads(zlib.decompress(_own(entry).read_bytes()))
            executable = deserialize_and_load(code, given, returned, devices[0].client, devices)
            entry.touch()
            return executable
        executable = compile_now()
        with suppress(Exception):  # The disk is full, or the program calls back into Python.
            if not _code_has_changed():
                _store(entry, zlib.compress(pickle.dumps(serialize(executable)), 1))
        return executable


CACHE = CompileCache()


def _own(path: Path) -> Path:
    if hasattr(os, "geteuid") and path.stat().st_uid != os.geteuid():
        raise PermissionError(f"{path} is another user's.")
    return path


def _store(entry: Path, content: bytes) -> None:
    """Write an entry atomically, and delete the least recently used ones that do not fit."""
    with files.replacing(entry) as draft:
        draft.write_bytes(content)
    room, entries = MAX_BYTES, [(path, path.stat()) for path in entry.parent.iterdir()]
    for path, status in sorted(entries, key=lambda each: -each[1].st_mtime):
        if (room := room - status.st_size) < 0:
            path.unlink()


def _environment(devices: list[Any]) -> tuple[object, ...]:
    """Return all that shapes an executable, besides the program."""
    return (
        _source_digest(),
        versions(),
        jaxlib.__version__,
        devices[0].client.platform_version,
        get_topology_for_devices(devices).fingerprint(),  # It includes the processor's features.
        [device.id for device in devices],
        jax.config.values,
        sorted(each for each in os.environ.items() if each[0].startswith(VARIABLES)),
    )


@functools.cache
def _source_digest() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in SOURCES)).hexdigest()


def _code_has_changed() -> bool:
    """Return whether the files may differ from the code that this process has imported."""
    libraries = (Path(str(spec and spec.origin)) for spec in map(find_spec, LIBRARIES))
    try:
        return any(path.stat().st_ctime > IMPORTED_AT for path in (*SOURCES, *libraries))
    except OSError:
        return True
