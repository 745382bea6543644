"""Points out a best value at the edge of the grid, beyond which a better one may lie."""

from collections.abc import Sequence

from mlpx.comparison.candidates import Candidate
from mlpx.comparison.ranking import Ranking
from mlpx.config.settings import SETTINGS
from mlpx.console import assignments, value_text

FEWEST_VALUES = 3  # Of two values, either is at an edge.


def is_tunable(key: str) -> bool:
    """Return whether a setting has a best value. More rows or less noise are simply easier."""
    return not key.startswith("dataset.") or key.startswith("dataset.augment")


def edge(best: Candidate, rivals: Sequence[Candidate], key: str) -> str | None:
    """Return "lowest" or "highest" if the best one's value is, and the setting can go further."""
    value, tried = best.value(key), [each.value(key) for each in rivals]
    numeric = all(type(each) in (int, float) for each in (value, *tried))
    if not (numeric and best.scored and is_tunable(key)) or len(set(tried)) < FEWEST_VALUES:
        return None
    if best.runs[0].searched:  # What a search has drawn is not its range.
        return None
    marks = SETTINGS[key].marks if key in SETTINGS else {}
    if value in (0, marks.get("least"), marks.get("most")):
        return None
    return {min(tried): "lowest", max(tried): "highest"}.get(value)


def edge_notes(ranking: Ranking) -> list[str]:
    """Return a sentence for each edge at which the best setting lies, or each of the best."""
    whole, notes = ranking.among or ranking, []
    differences = whole.differences
    for best, *others in whole.groups(ranking.per) if ranking.validates else ():
        # Each option of a group, such as each optimizer, may have had a grid of its own.
        alike = best.values(differences.groups)
        rivals = [best, *(each for each in others if each.values(differences.groups) == alike)]
        whose = f" for {assignments(best.values(ranking.per))}" * bool(ranking.per)
        notes += [
            f"The best {key}{whose}, {value_text(best.value(key))}, is the {end} that was tried, "
            "so a better one may lie beyond the edge of the grid."
            for key in dict.fromkeys([*best.runs[0].varied, *differences.leading])
            if key in (*best.runs[0].varied, *best.runs[0].typed) and key != "seed"
            if (end := edge(best, rivals, key))
        ]
    return notes
