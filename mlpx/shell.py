"""Quotes the words of a command that users may copy into their shell."""

import re
import shlex
import sys


def for_shell(word: str) -> str:
    """As it must be typed. Of Windows's two shells, only PowerShell knows single quotes."""
    if sys.platform == "win32" and not re.search(r"""["$%!`]|\\$""", word):
        return word if re.fullmatch(r"[\w.:/\\=-]+", word) else f'"{word}"'
    return shlex.quote(word)
