"""Reads and writes whole files, so that a kill leaves the old one or the new one."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlpx.errors import RunError, UsageError

if TYPE_CHECKING:
    import numpy as np


class DamagedError(UsageError):
    """One of a folder's files is gone, or is not what was written."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}.") from None


@contextmanager
def replacing(path: Path, *, shared: bool = True) -> Iterator[Path]:
    """Give a draft to write, which then takes the file's place, or on failure is removed.

    Under a folder's lock a draft need not be `shared`, and one that a kill left is reused.
    """
    target = Path(os.path.realpath(path))  # A symbolic link stays, and its file is replaced.
    draft = target.with_name(f".{target.name}{f'.{os.getpid()}' if shared else ''}.part")
    try:
        with writing(path):
            if target.exists():  # Its permissions hold before the draft has any content.
                draft.touch()
                shutil.copymode(target, draft)
            yield draft
            draft.replace(target)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


def write_bytes(path: Path, content: bytes, *, durable: bool = False) -> None:
    with replacing(path, shared=False) as draft, draft.open("wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    write_bytes(path, (json.dumps(content, indent=indent, allow_nan=False) + "\n").encode())


def append_line(path: Path, line: str) -> None:
    with writing(path), path.open("a", encoding="utf-8", errors="backslashreplace") as file:
        file.write(line + "\n")


def write_arrays(path: Path, arrays: Mapping[str, "np.ndarray"], *, durable: bool = False) -> None:
    import numpy as np
    from safetensors.numpy import save

    # safetensors would save a transposed array's memory as it lies, and so scramble it.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_bytes(path, save(arrays, {"sha256": _checksum(arrays)}), durable=durable)


def _checksum(arrays: Mapping[str, "np.ndarray"]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view("u1").data)
    return digest.hexdigest()


@contextmanager
def reading(path: Path, *damage: type[Exception]) -> Iterator[None]:
    complaints: tuple[type[BaseException], ...] = (ValueError, *damage)
    try:
        yield
    except OSError as error:
        raise DamagedError(f"cannot read {path}: {error.strerror or 'no such file'}.") from None
    except complaints as error:
        raise DamagedError(f"{path} is damaged: {str(error).splitlines()[0]}") from None


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def read_arrays(path: Path) -> dict[str, "np.ndarray"]:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    with reading(path, SafetensorError, KeyError):
        arrays = load(content := path.read_bytes())
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        # Files of format 1 have no checksum.
        if "__metadata__" in header and header["__metadata__"]["sha256"] != _checksum(arrays):
            raise ValueError("its content does not match its checksum.")
        return arrays
