"""Reads a text file, which may be gzipped, in blocks of whole lines."""

import codecs
import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from mlpx.errors import UsageError
from mlpx.tables.limits import MAX_LINE_CHARACTERS, is_gzipped, reading

BLOCK_CHARACTERS = 2**23
CONTROL_CODES = frozenset([*range(9), *range(14, 26)])


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Open a text file, with every line ending translated to a line feed."""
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


def is_binary(path: Path, encoding: str) -> bool:
    """Return whether a file starts with several different control codes, as no text table does."""
    with reading(path), (gzip.open if is_gzipped(path) else open)(path, "rb") as file:
        start = file.read(4096)
    # UTF-16 and UTF-32 are text, though their bytes look like control codes.
    wide = "16" in encoding or "32" in encoding
    marked = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return not wide and not marked and len(CONTROL_CODES.intersection(start)) > 3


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
