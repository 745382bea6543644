"""Reads files, and writes them atomically, so that a kill leaves the old file or the new one."""

import hashlib
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mlpx.errors import RunError, UsageError

if TYPE_CHECKING:
    import numpy as np

Result = TypeVar("Result")
WRITER_SECONDS, READER_SECONDS, PAUSE_SECONDS = 10, 0.2, 0.02


class WriteError(RunError):
    """A file could not be written, as when the disk is full."""


class DamagedError(UsageError):
    """One of a folder's files is missing or damaged."""


def _retrying(action: Callable[[], Result], seconds: float) -> Result:
    """Retry an action. On Windows, an open file cannot be replaced, nor opened during that."""
    for _ in range(round(seconds / PAUSE_SECONDS)):
        with suppress(PermissionError):
            return action()
        time.sleep(PAUSE_SECONDS)
    return action()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        held = isinstance(error, PermissionError) and sys.platform == "win32"
        advice = "If another program has it open, close it there." if held else None
        raise WriteError(f"cannot write {path}: {error.strerror or error}.", advice) from None


@contextmanager
def replacing(path: Path, *, shared: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write, which then replaces the file, or on failure is removed.

    Under a folder's lock its name need not be unique, so a leftover from a kill is reused.
    """
    target = Path(os.path.realpath(path))  # A symbolic link stays, and its file is replaced.
    draft = target.with_name(f".{target.name}{f'.{os.getpid()}' if shared else ''}.part")
    try:
        with writing(path):
            if target.exists():  # Copy the permissions before the draft has any content.
                draft.touch()
                shutil.copymode(target, draft)
            yield draft
            _retrying(lambda: draft.replace(target), WRITER_SECONDS)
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
    with writing(path), path.open("ab") as file:
        file.write(f"{line}\n".encode(errors="backslashreplace"))


def write_arrays(path: Path, arrays: Mapping[str, "np.ndarray"], *, durable: bool = False) -> None:
    import numpy as np
    from safetensors.numpy import save

    # safetensors would save a transposed array's raw memory, and so scramble it.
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


def digest(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(_retrying(path.read_bytes, READER_SECONDS))


def read_lines(path: Path) -> list[dict[str, Any]]:
    with reading(path):
        return parsed_lines(path.read_bytes().split(b"\n")[:-1]) if path.exists() else []


def parsed_lines(texts: list[bytes]) -> list[dict[str, Any]]:
    """Parse a log of epochs or steps, and skip any damaged line."""
    lines = []
    for text in texts:
        with suppress(ValueError):
            lines.append(json.loads(text))
    return [line for line in lines if isinstance(line, dict) and type(line.get("epoch")) is int]


def keep_lines(path: Path, wanted: Callable[[dict[str, Any]], bool]) -> None:
    if path.exists():
        kept = (json.dumps(line) + "\n" for line in read_lines(path) if wanted(line))
        write_bytes(path, "".join(kept).encode())


def read_arrays(path: Path) -> dict[str, "np.ndarray"]:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    with reading(path, SafetensorError, KeyError):
        arrays = load(content := _retrying(path.read_bytes, READER_SECONDS))
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        # The checksum is optional.
        if "__metadata__" in header and header["__metadata__"]["sha256"] != _checksum(arrays):
            raise ValueError("its content does not match its checksum.")
        return arrays
