"""A guess: the value that mlpx gave a setting after looking at the data."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypedDict

from mlpx.errors import listed

MAX_NAMED = 5


class GuessRecord(TypedDict):
    """A guess as it appears in result.json and in `inspect --json`."""

    setting: str
    value: Any
    reason: str


class Guess(NamedTuple):
    """A guess is made once, when a run starts, and is then stored with the run."""

    setting: str
    value: Any
    reason: str
    overrule: str  # What to type to choose the other reading.
    about: str = ""  # The column or the lines that it concerns, unless the reason names them.


def guess_records(guesses: Iterable[Guess]) -> list[GuessRecord]:
    """Return one record for each setting, joining guesses about several columns or files."""
    by_setting: dict[str, list[Guess]] = {}
    for guess in guesses:
        by_setting.setdefault(guess.setting, []).append(guess)
    records = []
    for setting, alike in by_setting.items():
        value, reasons = alike[0].value, []
        if isinstance(value, list):
            value = [item for guess in alike for item in guess.value]
        for reason in dict.fromkeys(guess.reason for guess in alike):
            about = listed((g.about for g in alike if g.reason == reason and g.about), MAX_NAMED)
            reasons.append(f"{reason}: {about}" if about else reason)
        overrule = " or ".join(dict.fromkeys(guess.overrule for guess in alike))
        reason = f"{'; '.join(reasons)} ({overrule} overrules)"
        records.append(GuessRecord(setting=setting, value=value, reason=reason))
    return records
