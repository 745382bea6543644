"""A guess: the value that mlpx gave a setting after looking at the data."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypedDict

MOST_REASONS = 5


class GuessRecord(TypedDict):
    """A guess as result.json and `inspect --json` give it."""

    setting: str
    value: Any
    reason: str


class Guess(NamedTuple):
    """It is made once, when a run starts, and is then stored with the run."""

    setting: str
    value: Any
    reason: str
    overrule: str  # What to type for the other reading.

    def __str__(self) -> str:
        return f"{self.reason} ({self.overrule} overrules)"


def guess_records(guesses: Iterable[Guess]) -> list[GuessRecord]:
    """One record for each setting. Guesses about several columns or files are joined."""
    by_setting: dict[str, list[Guess]] = {}
    for guess in guesses:
        by_setting.setdefault(guess.setting, []).append(guess)
    records = []
    for setting, alike in by_setting.items():
        value, reasons = alike[0].value, [guess.reason for guess in alike]
        if isinstance(value, list):
            value = [item for guess in alike for item in guess.value]
        if len(reasons) > MOST_REASONS:
            reasons[MOST_REASONS:] = [f"and {len(reasons) - MOST_REASONS:,} more"]
        overrule = " or ".join(dict.fromkeys(guess.overrule for guess in alike))
        joined = Guess(setting, value, "; ".join(reasons), overrule)
        records.append(GuessRecord(setting=setting, value=value, reason=str(joined)))
    return records
