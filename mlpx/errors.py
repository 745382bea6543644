"""The errors that users see without a traceback, and the phrases that they share."""

import difflib
import importlib
import re
import unicodedata
from collections.abc import Iterable
from types import ModuleType

INTERRUPTED = 130  # The exit code after Ctrl-C or SIGTERM.
CLOSE = 0.75  # The least likeness at which a name is suggested.
YAML_BOOLEANS = {"true": ("yes", "on"), "false": ("no", "off")}


class MlpxError(Exception):
    """An error for the user. Its first line says what is wrong, and the others what to do."""

    exit_code = 1

    def __init__(self, *lines: str | None) -> None:
        super().__init__("\n  ".join(line for line in lines if line))


class UsageError(MlpxError):
    """A mistake in the command, the config or the data."""

    exit_code = 2


class RunError(MlpxError):
    """A run failed, diverged or fell short of a requirement."""


def printable(text: str) -> str:
    """Escape control codes, so that a user's text cannot control the terminal."""
    if text.isprintable():
        return text
    steering = ("Cc", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in steering else c for c in text)


def quoted(text: object) -> str:
    """Quote a user's text for a message, shortened and with control codes escaped."""
    short = str(text) if len(str(text)) <= 80 else f"{str(text)[:77]}..."
    if short.isprintable():
        return f'"{short}"'
    return '"' + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in short) + '"'


def listed(names: Iterable[object], most: int = 20) -> str:
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nearest(word: str, options: Iterable[str]) -> str:
    """Return a sentence that suggests the closest option, or "" if none is close."""
    folded = {option.casefold(): option for option in options}
    for meant in (folded[w] for w in YAML_BOOLEANS.get(word, ()) if w in folded):
        return f' YAML reads {meant} as {word}, so put it in quotes: "{meant}".'
    word = word.casefold()
    likeness = {option: _likeness(word, option) for option in folded}
    best = max(likeness, key=likeness.__getitem__, default="")
    return f" Did you mean {quoted(folded[best])}?" if likeness.get(best, 0) >= CLOSE else ""


def _likeness(word: str, option: str) -> float:
    """Rate from 0 to 1 how likely it is that `word` is a slip for `option`."""
    # A section or a folder that both have says nothing, and another number is no slip.
    pairs = enumerate(zip(word, option, strict=False), 1)
    shared = max((n for n, (a, _) in pairs if a in "./" and word[:n] == option[:n]), default=0)
    word, option = word[shared:], option[shared:]
    numbers = re.findall(r"\d+", word), re.findall(r"\d+", option)
    if all(numbers) and numbers[0] != numbers[1]:
        return 0
    shortened = len(word) > 2 and option.startswith(word)
    least = CLOSE if shortened or sorted(word) == sorted(option) else 0
    return max(difflib.SequenceMatcher(None, word, option).ratio(), least)


def install_hint(extra: str) -> str:
    return f"Install the {extra} extra. In a clone of mlpx: pip install '.[{extra}]'"


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UsageError(f"{module} is not installed.", install_hint(extra)) from None
