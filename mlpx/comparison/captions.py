"""The sentence that says how a table's or a figure's scores were made."""

from collections.abc import Iterable, Sequence

from mlpx.comparison.ranking import Ranking
from mlpx.data.dataset import Scheme
from mlpx.errors import listed
from mlpx.records import HELD_OUT, RunRecord

REPEATS = {"seed": "seeds", "dataset.split_seed": "splits", "dataset.fold": "folds"}


def caption(rankings: Sequence[Ranking]) -> str:
    """Describe the rows, how settings were chosen, and what the means are over."""
    records = [run.record for ranking in rankings for run in ranking.runs if run.record]
    if not records:
        return "No trial has started."
    clauses = _rows(records), _choice(rankings), _repeats(rankings)
    return "; ".join(filter(None, clauses)) + "."


def span(counts: Iterable[int], between: str = " to ", style: str = ",") -> str:
    ordered = sorted(set(counts))
    return between.join(f"{count:{style}}" for count in dict.fromkeys([ordered[0], ordered[-1]]))


def _rows(records: Sequence[RunRecord]) -> str:
    data = records[0]["data"]
    rows = {part: [r["rows"][part] for r in records] for part in records[0]["rows"]}
    names = listed(dict.fromkeys(each["data"]["name"] for each in records), 5)
    text = f"Models were trained on {span(rows['train'])} rows of {names}"
    if targets := dict.fromkeys(n for r in records if r["columns"] for n in r["target"]["names"]):
        text += f" to predict {listed(targets, 3)}"
    held = [
        f"{span(rows[part])} {part} rows"
        + (" in cross-validation" if part in data["cross_fitted"] else "")
        for part in HELD_OUT
        if any(rows[part])
    ]
    if not held:
        return text
    text += f", and scored on {' and '.join(held)}"
    drawn = [p for p in HELD_OUT if any(rows[p]) and p not in data["own_parts"]]
    ways = {str(Scheme(**each["data"]["scheme"])) or "at random" for each in records}
    if drawn and len(ways) == 1:
        which = "" if len(drawn) == len(held) else f"the {drawn[0]} rows "
        text += f" ({which}held out {ways.pop()})"
    return text + f", weighted by {data['weight']}" * bool(data["weight"])


def _choice(rankings: Sequence[Ranking]) -> str:
    first = rankings[0]
    if not first.validates:
        return ""
    if not first.per:
        return f"settings are ranked by validation {first.metric}"
    tried = [len(group) for each in rankings for group in (each.among or each).groups(each.per)]
    if max(tried) == 1:
        return ""
    return (
        f"each {' and '.join(first.per)} is shown at the best of its {span(tried)} settings, "
        f"chosen by validation {first.metric}"
    )


def _repeats(rankings: Sequence[Ranking]) -> str:
    scored = [[r for r in c.runs if r.is_scored] for each in rankings for c in each.candidates]
    counts = {
        noun: [len({run.settings[key] for run in runs}) for runs in scored if runs] or [1]
        for key, noun in REPEATS.items()
    }
    if over := [f"{span(each)} {noun}" for noun, each in counts.items() if max(each) > 1]:
        return f"scores are the mean and standard deviation over {' and '.join(over)}"
    return "each score is from one run"
