"""Guards the files that a command writes for the user: it replaces only what mlpx wrote."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlpx.errors import UsageError
from mlpx.machine import cache_folder
from mlpx.runs.files import digest, reading, replacing
from mlpx.runs.folder import RunFolder, SweepFolder

HEAD_BYTES = 4096
# Pages and models have a signature near their start. Tables have no room for one, and people edit
# them, so the digest of each table that mlpx writes is kept in the cache folder.
MARKS: dict[str, Callable[[bytes], bool]] = {
    ".html": lambda head: (
        head.startswith(b"<!doctype html>") and " · mlpx</title>".encode() in head
    ),
    ".onnx": lambda head: head[2:8] == b"\x12\x04mlpx",  # The producer's name.
}
MARKS[".htm"] = MARKS[".html"]


def check_output(path: Path, folder: RunFolder | SweepFolder, *inputs: Path) -> None:
    """Refuse an output that would replace what the command reads."""
    if not path.parent.is_dir() or path.is_dir():
        raise UsageError(f"the output must be a file in a folder that exists, unlike {path}.")
    for each in (*inputs, *folder.data_paths(), *folder.stored_files()):
        if path.exists() and each.exists() and path.samefile(each):
            raise UsageError(f"the output would overwrite {each}.", "Choose another name.")


def is_replaceable(path: Path) -> bool:
    """Return whether nothing would be lost by replacing this file."""
    if not path.exists():
        return True
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    has_mark = MARKS.get(path.suffix.lower())
    return not head or (has_mark(head) if has_mark else _receipt(path).exists())


@contextmanager
def output(path: Path, *, force: bool = False) -> Iterator[Path]:
    """Yield a draft to write. It replaces a user's file only with `force`, or if it is equal."""
    if path.suffix.lower() in MARKS and not (force or is_replaceable(path)):
        raise _not_ours(path)
    with replacing(path) as draft:
        yield draft
        receipt = _receipt(draft)
        if not (force or is_replaceable(path) or (path.is_file() and receipt == _receipt(path))):
            raise _not_ours(path)
        if path.suffix.lower() not in MARKS:
            with suppress(OSError):  # Without a cache, the next replacement just needs --force.
                receipt.parent.mkdir(parents=True, exist_ok=True)
                receipt.touch()


def _receipt(path: Path) -> Path:
    return cache_folder("outputs") / digest(path)


def _not_ours(path: Path) -> UsageError:
    return UsageError(
        f"{path} exists, and is not as mlpx wrote it.",
        "Choose another name, or add --force to replace it.",
    )
