"""Rankings as text, CSV and JSON."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

from mlpx.report.ranking import Candidate, Ranking
from mlpx.report.text import aligned, figure
from mlpx.storage.records import Part
from mlpx.tasks import TASKS


def value_text(value: Any) -> str:
    if isinstance(value, float) and float(f"{value:g}") == value:
        return f"{value:g}"
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def shown_scores(ranking: Ranking) -> list[tuple[Part, str]]:
    main = TASKS[ranking.record["task"]].main_metric if ranking.record else ranking.metric
    validation = dict.fromkeys([ranking.metric, main])
    return [*(("validation", metric) for metric in validation), ("test", main)]


def title(ranking: Ranking) -> str:
    record = ranking.record
    if record is None:
        return "trials that have not started"
    dataset = record["config"]["dataset"]
    sizes = "/".join(map(str, record["rows"].values()))
    how = record["data"]["split"].partition(",")[0].partition(";")[0] or "at random"
    split = f"split {dataset['split_seed']} {how} ({sizes})"
    if dataset["folds"]:
        split = f"{dataset['folds']} folds"
    basis = f"ranked by validation {ranking.metric}"
    if not record["rows"]["validation"]:
        basis = "not ranked, for want of validation rows"
    return f"{record['data']['name']}, {', '.join(record['target']['names'])}, {split}: {basis}"


def run_count(candidate: Candidate) -> str:
    done, planned = len(candidate.scored), candidate.planned
    count = str(done) if done == planned else f"{done} of {planned}"
    return count if candidate.status == "finished" else f"{count}, {candidate.status}"


def ranking_lines(ranking: Ranking, most: int | None = None) -> list[str]:
    def score(candidate: Candidate, part: Part, metric: str) -> str:
        mean, spread = candidate.score(part, metric)
        return figure(mean) + ("" if spread is None else f" ± {spread:.2g}")

    differences, scores = ranking.differences(), shown_scores(ranking)
    rows = [["", "run", *differences[0], *(" ".join(each) for each in scores), "runs"]]
    for place, candidate in enumerate(ranking.candidates[:most]):
        ranked = candidate.score("validation", ranking.metric)[0] is not None
        cells = [str(place + 1) if ranked else "-", str(candidate.runs[0].path)]
        cells += map(value_text, differences[place].values())
        rows.append([*cells, *(score(candidate, *each) for each in scores), run_count(candidate)])
    lines = [title(ranking), *aligned(rows, 2 + len(differences[0]))]
    more = len(ranking.candidates) - len(rows) + 1
    return [*lines, f"and {more} more"] if more else lines


def as_json(rankings: Sequence[Ranking]) -> list[dict[str, Any]]:
    """Settings with the same `group` share their data and split, and are in order within it."""
    return [
        {
            "path": str(candidate.runs[0].path),
            "runs": len(candidate.scored),
            "planned": candidate.planned,
            "status": candidate.status,
            "group": group,
            "settings": values,
            "validation": candidate.means("validation"),
            "test": candidate.means("test"),
            "spread": {
                name: candidate.score("validation", name)[1]
                for name in candidate.means("validation")
            },
        }
        for group, ranking in enumerate(rankings)
        for candidate, values in zip(ranking.candidates, ranking.differences(), strict=True)
    ]


def as_csv(rankings: Sequence[Ranking]) -> str:
    def cell(value: Any) -> Any:
        text = value_text(value) if isinstance(value, list | dict) else value
        formula = isinstance(text, str) and text.startswith(("=", "+", "-", "@"))
        return f"'{text}" if formula else text  # A spreadsheet would run it.

    rows = [
        {key: cell(entry[key]) for key in ("group", "path", "status", "runs", "planned")}
        | {key: cell(value) for key, value in entry["settings"].items()}
        | {
            f"{part}_{k}": v
            for part in ("validation", "spread", "test")
            for k, v in entry[part].items()
        }
        for entry in as_json(rankings)
    ]
    text, names = io.StringIO(), {key: None for row in rows for key in row}
    writer = csv.DictWriter(text, list(names), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
