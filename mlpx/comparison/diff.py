"""What differs between two runs: settings, data, code, versions and scores."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mlpx.comparison.candidates import HASH_CHARACTERS
from mlpx.comparison.differences import with_variants_flattened
from mlpx.comparison.paired import (
    Sample,
    difference,
    paired_with,
    repeats_in,
    shared_metrics,
    stored_sample,
)
from mlpx.comparison.ranking import rank_sweep
from mlpx.config.settings import DEFAULTS, Flat, flatten, keys_of
from mlpx.config.stages import Stage
from mlpx.console import aligned, figure, value_text
from mlpx.errors import UsageError, counted, listed
from mlpx.records import RunRecord
from mlpx.runs.folder import RunFolder, SweepFolder

Diff = dict[str, Any]


def _data(record: RunRecord) -> Flat:
    data, target = record["data"], record["target"]
    return {
        "name": data["name"],
        "fingerprint": data["fingerprint"],
        "target": target["names"],
        "classes": target["classes"],
        "split": data["split"] or "at random",
        **{f"{part}_rows": count for part, count in record["rows"].items()},
        "split_fingerprint": data.get("split_fingerprint"),
        "starting_weights": record.get("starting_weights"),
    }


# Each topic's facts about a run.
TOPICS: dict[str, Callable[[RunRecord], Flat]] = {
    "settings": lambda record: with_variants_flattened(DEFAULTS | flatten(record["config"])),
    "data": _data,
    "code": lambda record: record.get("code", {}),
    "versions": lambda record: record["versions"] | {"device": record["device"]},
}


def record_differences(a: RunRecord, b: RunRecord) -> Diff:
    """Return, for each topic, the facts that differ, each with its two values."""
    found = {}
    for topic, facts_of in TOPICS.items():
        first, second = facts_of(a), facts_of(b)
        pairs = {key: [first.get(key), second.get(key)] for key in first | second}
        found[topic] = {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}
    if None in found["data"].get("split_fingerprint", ()):  # Earlier formats did not record it.
        del found["data"]["split_fingerprint"]
    return found


def diff(a: RunFolder | SweepFolder, b: RunFolder | SweepFolder, seeds: bool = False) -> Diff:
    """Compare two runs. A sweep stands for its best setting, with all of that setting's seeds.

    With `seeds`, so does a trial for its own setting.
    """
    runs = [_with_seeds(each) if seeds else repeats_in(each) for each in (a, b)]
    first, second = ([stored_sample(run) for run in side] for side in runs)
    for folder, side in ((a, first), (b, second)):
        if len({(s.record["data"]["name"], *s.record["target"]["names"]) for s in side}) > 1:
            raise UsageError(f"{folder.path} spans several data sets. Name one of its trials.")
    names = dict(zip([*first, *second], (run.name for side in runs for run in side), strict=True))
    if paired := paired_with(second, first):
        first, second = paired, paired_with(first, second)
    found = record_differences(first[0].record, second[0].record)
    for key in keys_of(Stage.REPEAT) if len(first) + len(second) > 2 else ():
        found["settings"].pop(key, None)
        if (values := _values(first, key)) != (others := _values(second, key)):
            found["settings"][key] = [values, others]
    scores = {
        metric: difference(metric, first, second)._asdict()
        for metric in shared_metrics(first[0], second[0])
    }
    return {
        "runs": [[names[each] for each in side] for side in (first, second)],
        "left_out": [name for each, name in names.items() if each not in (*first, *second)],
        "status": [side[0].record["status"] for side in (first, second)],
        **found,
        "scores": scores,
    }


def _with_seeds(folder: RunFolder | SweepFolder) -> list[RunFolder]:
    if isinstance(folder, SweepFolder):
        return repeats_in(folder)
    path = Path(folder.name).resolve()
    for sweep in filter(SweepFolder.exists, map(SweepFolder, path.parents)):
        for candidate in (each for ranking in rank_sweep(sweep) for each in ranking.candidates):
            if path in (paths := [run.path for run in candidate.runs if run.is_scored]):
                return [folder, *(RunFolder(each) for each in paths if each != path)]
    raise UsageError(f"--seeds takes finished trials of a sweep, and {folder.name} is not one.")


def _values(samples: Sequence[Sample], key: str) -> list[Any]:
    return sorted({flatten(each.record["config"])[key] for each in samples}, key=lambda v: v or 0)


def as_lines(found: Diff) -> list[str]:
    lines = []
    for letter, (first, *rest), status in zip("AB", found["runs"], found["status"], strict=True):
        repeats = f", and {counted(len(rest), 'repeat')} of it" * bool(rest)
        lines.append(f"{letter:<9}{first}{repeats}" + f" ({status})" * (status != "finished"))
    if found["left_out"]:
        lines.append(f"left out {listed(found['left_out'], 5)}: only one side has those test rows")
    rows = [
        [topic * (number == 0), key, *(_shown(topic, key, value) for value in pair)]
        for topic in TOPICS
        for number, (key, pair) in enumerate(found[topic].items())
    ]
    if same := [topic for topic in TOPICS if not found[topic]]:
        lines.append(f"{'same':<9}{', '.join(same)}")
    lines += ["", *aligned([["", "", "A", "B"], *rows], 4)] * bool(rows)
    scores = [
        [
            metric,
            *(figure(each[key]) for key in ("a", "b", "difference")),
            " to ".join(map(figure, each["interval"] or ())) or "-",
            each["verdict"] or "-",
        ]
        for metric, each in found["scores"].items()
    ]
    if not scores:
        return [*lines, "", "The runs have no test score in common."]
    lines += ["", *aligned([["test", "A", "B", "B - A", "95% interval", "B is"], *scores])]
    if not any(each["interval"] for each in found["scores"].values()):
        return [*lines, "An interval needs both runs' predictions for the same test rows."]
    repeated = any(len(side) > 1 for side in found["runs"])
    noise = (
        "and of seeds." if repeated else "but not of seeds. For that, give sweeps, or add --seeds."
    )
    return [*lines, f"The intervals allow for the choice of test rows, {noise}"]


def _shown(topic: str, key: str, value: Any) -> str:
    is_hash = topic == "code" or key.endswith(("fingerprint", "starting_weights"))
    return value[:HASH_CHARACTERS] if is_hash and value else value_text(value)
