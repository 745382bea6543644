"""Reads a text file, which may be gzipped, in blocks of whole lines."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from mlpx.data.limits import MAX_LINE_CHARACTERS, is_gzipped, reading
from mlpx.errors import UsageError

BLOCK_CHARACTERS = 2**23


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Every kind of line end arrives as a line feed."""
    opener = gzip.open if is_gzipped(path) else open
    try:
        with reading(path), opener(path, "rt", encoding=encoding) as file:
            yield file
    except UnicodeError:
        raise UsageError(
            f"{path} is not {encoding} text.",
            "Name its encoding. Excel on Windows often writes dataset.encoding=cp1252, "
            "or dataset.encoding=utf-16",
        ) from None


def read_line(path: Path, file: IO[str]) -> str:
    line = file.readline(MAX_LINE_CHARACTERS)
    if len(line) == MAX_LINE_CHARACTERS:
        raise UsageError(
            f"a line can have {MAX_LINE_CHARACTERS:,} characters; {path} has a longer one."
        )
    return line


def blocks(path: Path, file: IO[str]) -> Iterator[str]:
    while block := file.read(BLOCK_CHARACTERS):
        block += read_line(path, file)
        yield block if block.endswith("\n") else block + "\n"
