"""The settings in which candidates differ, and which of them came with a group's option."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlpx.comparison.candidates import Candidate
from mlpx.config.settings import BY_ENTRY, DEFAULTS, Flat, flatten, holder_of, keys_of
from mlpx.config.stages import Stage
from mlpx.plugins import FORMS

MODEL_GROUPS = ("experiment", "model", "optimizer")
VARIANTS_KEY = "model.kinds"


@dataclass(frozen=True)
class Differences:
    """`values` has a row for each candidate, with every setting that differs in effect."""

    values: list[Flat]
    groups: list[str]  # The config groups whose options differ.
    followers: dict[str, tuple[str, ...]]  # The keys that an option determines, with its groups.

    @property
    def leading(self) -> list[str]:
        """The keys that are enough to tell the candidates apart."""
        return [key for key in self.values[0] if key not in self.followers]


def find_differences(candidates: Sequence[Candidate], *, same_data: bool = True) -> Differences:
    """Find the settings that differ. With the `same_data`, file paths are ignored."""
    firsts = [candidate.runs[0] for candidate in candidates]
    groups = [group for group in MODEL_GROUPS if _vary([run.choices.get(group) for run in firsts])]
    hidden = {
        *keys_of(Stage.INCIDENTAL),
        "seed",
        "dataset.fold",
        *(keys_of(Stage.PATH) if same_data else ()),
    }
    given = [with_variants_flattened(c.runs[0].settings) | c.provenance for c in candidates]
    automatic = {key for candidate in candidates for key in candidate.automatic}

    def differs(key: str) -> bool:
        known = [each.automatic[key] for each in candidates if key in each.automatic]
        if key in automatic and (_vary(known) or len(known) == len(candidates)):
            return _vary(known)
        if key not in DEFAULTS and any(key in each.provenance for each in candidates):
            return _hashes_differ(key, candidates)
        # Compare only the candidates that have this variant.
        if key.startswith(f"{VARIANTS_KEY}."):
            variant = key.removeprefix(f"{VARIANTS_KEY}.").rsplit(".", 2)[0]
            return _vary([each.get(key) for each in given if variant in (each[VARIANTS_KEY] or ())])
        return _vary([each.get(key) for each in given])

    keys = dict.fromkeys(key for each in given for key in each if key not in hidden)
    keys = dict.fromkeys(filter(differs, keys))
    values = [
        {group: candidate.runs[0].choices.get(group) for group in groups}
        | {key: candidate.automatic.get(key, settings.get(key)) for key in keys}
        for candidate, settings in zip(candidates, given, strict=True)
    ]
    typed = {key for run in firsts for key in run.typed}

    def is_typed(key: str) -> bool:
        return key in typed or holder_of(key) in typed.intersection(BY_ENTRY)

    typed |= {key for candidate in candidates for key in candidate.provenance}
    followers = {key: _leaders(key, groups, values) for key in keys if not is_typed(key)}
    return Differences(values, groups, {key: found for key, found in followers.items() if found})


def _hashes_differ(key: str, candidates: Sequence[Candidate]) -> bool:
    """Return whether a hash tells candidates apart that name the same code or earlier run."""
    found: dict[str, set[Any]] = {}
    for each in candidates:
        names = [each.runs[0].settings[setting] for setting in (*FORMS, "model.init_from")]
        if each.scored or key in each.provenance:
            found.setdefault(repr(names), set()).add(each.provenance.get(key))
    if key.startswith("code."):  # One module may hold several parts.
        found[""] = {each.provenance[key] for each in candidates if key in each.provenance}
    return any(len(hashes) > 1 for hashes in found.values())


def _vary(values: Sequence[Any]) -> bool:
    return any(value != values[0] for value in values)


def with_variants_flattened(settings: Flat) -> Flat:
    """Name the variants, and add a key for each of their settings and each mapping entry."""
    variants = settings[VARIANTS_KEY] or {}
    changed = {
        f"{VARIANTS_KEY}.{n}.{key}": v
        for n, tree in variants.items()
        for key, v in flatten(tree).items()
    }
    entries = {f"{key}.{n}": v for key in BY_ENTRY for n, v in (settings[key] or {}).items()}
    return (
        settings
        | {VARIANTS_KEY: list(variants) or None}
        | dict.fromkeys(BY_ENTRY)
        | changed
        | entries
    )


def _leaders(key: str, groups: list[str], values: list[Flat]) -> tuple[str, ...]:
    """Return the group whose option determines a key's value, or all groups together, or none."""
    matching_first = sorted(groups, key=lambda group: not key.startswith(f"{group}."))
    for some in (*((group,) for group in matching_first), tuple(groups)):
        decided: dict[tuple[Any, ...], Any] = {}
        if all(
            decided.setdefault(tuple(map(row.get, some)), row[key]) == row[key] for row in values
        ):
            return some
    return ()
