"""The settings in which candidates differ, and which of them came with a group's option."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlpx.compare.candidates import Candidate
from mlpx.config.settings import Flat, flatten, keys_of
from mlpx.config.stages import Stage

MODEL_GROUPS = ("experiment", "model", "optimizer")
KINDS = "model.kinds"


@dataclass(frozen=True)
class Differences:
    """`values` has a row for each candidate, with every setting that differs in effect."""

    values: list[Flat]
    groups: list[str]  # Those whose options differ.
    followers: dict[str, tuple[str, ...]]  # The keys that follow from options, and their groups.

    @property
    def leading(self) -> list[str]:
        """What is enough to tell the candidates apart."""
        return [key for key in self.values[0] if key not in self.followers]


def find_differences(candidates: Sequence[Candidate], *, same_data: bool = True) -> Differences:
    """With the `same_data`, it is no matter where its file lay."""
    firsts = [candidate.runs[0] for candidate in candidates]
    groups = [group for group in MODEL_GROUPS if _vary([run.choices.get(group) for run in firsts])]
    hidden = {
        *keys_of(Stage.INCIDENTAL),
        "seed",
        "dataset.fold",
        *(keys_of(Stage.PATH) if same_data else ()),
    }
    given = [_with_kinds_spelt_out(run.settings) for run in firsts]
    automatic = {key for candidate in candidates for key in candidate.automatic}

    def differs(key: str) -> bool:
        known = [each.automatic[key] for each in candidates if key in each.automatic]
        if key in automatic and (_vary(known) or len(known) == len(candidates)):
            return _vary(known)
        if key.startswith(f"{KINDS}."):  # Only among those that have this kind.
            kind = key.removeprefix(f"{KINDS}.").rsplit(".", 2)[0]
            return _vary([each.get(key) for each in given if kind in (each[KINDS] or ())])
        return _vary([each.get(key) for each in given])

    keys = dict.fromkeys(key for each in given for key in each if key not in hidden)
    keys = dict.fromkeys(filter(differs, keys))
    values = [
        {group: candidate.runs[0].choices.get(group) for group in groups}
        | {key: candidate.automatic.get(key, settings.get(key)) for key in keys}
        for candidate, settings in zip(candidates, given, strict=True)
    ]
    typed = {key for run in firsts for key in run.typed}
    followers = {key: _leaders(key, groups, values) for key in keys if key not in typed}
    return Differences(values, groups, {key: found for key, found in followers.items() if found})


def _vary(values: Sequence[Any]) -> bool:
    return any(value != values[0] for value in values)


def _with_kinds_spelt_out(settings: Flat) -> Flat:
    """The kinds' names in place of the kinds, and a key for each setting that a kind changes."""
    kinds = settings[KINDS] or {}
    own = {f"{KINDS}.{n}.{key}": v for n, tree in kinds.items() for key, v in flatten(tree).items()}
    return settings | {KINDS: list(kinds) or None} | own


def _leaders(key: str, groups: list[str], values: list[Flat]) -> tuple[str, ...]:
    """The group whose option decides a key's value, or all of them together, or none."""
    own_first = sorted(groups, key=lambda group: not key.startswith(f"{group}."))
    for some in (*((group,) for group in own_first), tuple(groups)):
        decided: dict[tuple[Any, ...], Any] = {}
        if all(
            decided.setdefault(tuple(map(row.get, some)), row[key]) == row[key] for row in values
        ):
            return some
    return ()
