"""Quotes the words of a command that users may copy into their shell."""

import re
import shlex
import sys
from pathlib import Path


def for_shell(word: str) -> str:
    """As it must be typed. Of Windows's two shells, only PowerShell knows single quotes."""
    if sys.platform == "win32" and not re.search(r"""["$%!`]|\\$""", word):
        return word if re.fullmatch(r"[\w.:/\\=-]+", word) else f'"{word}"'
    return shlex.quote(word)


def typed(path: Path | str) -> str:
    """A path as it must be typed, so that it is taken neither for a flag nor for `latest`."""
    return for_shell(
        f"./{path}" if str(path).startswith("-") or str(path) == "latest" else str(path)
    )
