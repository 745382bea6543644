"""Reads the files of earlier formats as the current one. The files themselves are not changed.

Formats 1 and 2 recorded their guesses only in sentences, which are parsed here and nowhere else.
They stored no split: migrate_rows.py rebuilds that, as it needs the data.
"""

import re
from collections.abc import Container, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlpx.config.guess import Guess, guess_records
from mlpx.config.settings import DEFAULTS, Flat, Tree, flatten, nest
from mlpx.errors import quoted
from mlpx.runs.files import DamagedError, read_json

if TYPE_CHECKING:
    import numpy as np

FORMAT = 3
# What format 1 did where there is now a setting.
FORMAT_1 = {"dataset.find_markers": False, "dataset.find_slips": False, "dataset.totals": "last"}
REMOVED = ("model.least_rows", "model.most_rows", "model.few_folds_above")
LEFT_OUT = re.compile(
    r"(?P<file>.*?)(?:, (?:line|row) (?P<line>\d+) looks|: [\d,]+ (?:line|row)s look) like "
    r"(?P<what>.*?), and (?:is|are) left out"
    r"(?:: (?P<lines>[\d, ]*\d)(?P<more> and [\d,]+ more)?)?\."
)
OUTLIERS = re.compile(r"the target .* is far from all its other values at (.*)\. That looks like a")
ONE_ANSWER = "the model only ever predicts"
NOT_OF_DATA = re.compile(
    rf"{ONE_ANSWER}|by \w+, the model|task\.threshold|with(out)? [\d, ]*validation|the run |nothing"
)
# Maps format 1's array names to the current ones.
RENAMED = {
    r"/learnt/": "/params/",
    r"/fixed/": "/batch_stats/",
    r"\.norm\.shift$": ".norm.bias",
    r"\.norm\.variance$": ".norm.var",
    r"(hidden\.\d+)\.slope$": r"\1.activation.slope",
    r"inputs\.table$": "inputs.table.embedding",
    r"/optimizer(/\d+)+/": "/optimizer/",
}


def record(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Migrate the content of the folder's result.json or sweep.json."""
    if stored["format"] == FORMAT:
        return stored
    written, run = stored["format"], stored
    if "trials" in stored:  # A sweep's variants follow the row count of its first trial.
        first = min(folder.glob("*/result.json"), default=None)
        with suppress(DamagedError):
            run = read_json(first) if first else run
    for trial in stored.get("trials", ()):
        trial["changes"] = _settings(trial["changes"], written, trial["overrides"], run)
    for axis in stored.get("search", {}).get("space", ()):
        if axis["interval"] and written == 1:
            axis["interval"]["integer"] = axis["interval"].pop("whole")
    if "model" in stored:
        if written == 1:
            _as_one_variant(stored)
        _with_decisions(stored)
    return stored | {"format": FORMAT, "config": config(stored["config"], written, run)}


def _as_one_variant(run: dict[str, Any]) -> None:
    variant = {"name": "", "widths": run["model"]["widths"], "best_epoch": run["best_epoch"]}
    kinds = [variant | {"share": 1.0, "without": []}]
    run["model"] |= {"kinds": kinds, "folds": 1, "delivered_folds": [0]}
    run["plan"]["kind_epochs"] = [run["plan"]["epochs"]]
    run |= {"learnt_rows": run["rows"]["train"], "interval": {}, "test_without": {}}
    run["data"] |= {"rows": sum(run["rows"].values()), "cross_fitted": [], "giveaways": []}
    settings = run["config"]["dataset"]
    order = quoted(settings["order_by"]) if settings["order_by"] else "the file"
    split = {"ordered": f"in order of {order}", "group": f"by {quoted(settings['group'])}"}
    run["data"]["split"] = split.get(settings["split"], "")


def _with_decisions(run: dict[str, Any]) -> None:
    """Turn a run's sentences into fields. `data.migrated` gets the lines that its warnings name."""
    data, settings, warnings = run["data"], run["config"]["dataset"], run["warnings"]
    lines: dict[str, list[int]] = {}
    incomplete, guesses = [], []
    for found in filter(None, map(LEFT_OUT.match, warnings)):
        part = _part(found["file"], settings)
        lines.setdefault(part, []).extend(map(int, (found["line"] or found["lines"]).split(",")))
        incomplete += [part] if found["more"] else []
        if "totals" in found["what"]:
            guesses.append(
                Guess("dataset.totals", "anywhere", found[0][:-1], "dataset.totals=keep")
            )
    far = " ".join(found[1] for found in map(OUTLIERS.match, warnings) if found)
    data["outlier_lines"] = sorted({int(n) for n in re.findall(r"\((?:line|row) (\d+)\)", far)})
    data["scheme"] = scheme = _scheme(data["split"], settings, list(run["columns"]))
    for setting, column in (
        ("group", scheme["group"]),
        ("order_by", next(iter(scheme["clock"]), "")),
    ):
        if column and not settings[setting]:
            reason = f"the rows were held out by {quoted(column)}"
            guesses.append(Guess(f"dataset.{setting}", column, reason, "dataset.split=random"))
    data["split"] = data["split"].replace("; dataset.split=random overrules", "")
    data["warnings"] = [text for text in warnings if not NOT_OF_DATA.match(text)]
    data |= {"weight": None, "frame": False, "guessed_by": run["versions"]["mlpx"]}
    literal = settings.get("totals", "last") == "last"
    data["migrated"] = {"lines": lines, "incomplete": incomplete, "literal": literal}
    run["guesses"] = guess_records(guesses)
    run["decision_warnings"] = [text for text in warnings if text.startswith(ONE_ANSWER)]


def _part(file: str, settings: Tree) -> str:
    """Find a file's part by its whole path or, as it may have been moved, by its name."""
    paths = {
        "train": settings["path"],
        **{p: settings[f"{p}_path"] for p in ("validation", "test")},
    }
    known = {part: Path(path) for part, path in paths.items() if path}
    alike = [part for part, path in known.items() if path.name == Path(file).name]
    return next((part for part in alike if known[part] == Path(file)), [*alike, "train"][0])


def _scheme(sentence: str, settings: Tree, columns: list[str]) -> dict[str, Any]:
    group, clock = settings["group"], [settings["order_by"]] if settings["order_by"] else []
    if settings["split"] == "auto":
        group = next((name for name in columns if f"by {quoted(name)}, as its" in sentence), None)
        clock = [name for name in columns if f"in order of {quoted(name)}, as the" in sentence]
        if not clock and (several := re.search(r'in order of "(.*)", as the rows', sentence)):
            clock = several[1].split(", ")
    return {
        "group": group,
        "clock": clock,
        "file_order": settings["split"] == "ordered" and not clock,
        "copies": sentence.startswith("with copies"),
        "new_rows_only": sentence.endswith("new to the earlier run"),
        "plain": settings["split"] in ("group", "ordered"),
    }


def config(tree: Tree, written: int, run: Mapping[str, Any]) -> Tree:
    """Migrate a config from the format that it was `written` in, and add the settings it lacks."""
    if written == FORMAT:
        return tree
    flat, typed = (FORMAT_1 if written == 1 else {}) | flatten(tree), tree.get("typed", ())
    settings = nest(DEFAULTS | _settings(flat, written, typed, run))
    return tree | settings | {"typed": [key for key in typed if key in DEFAULTS]}


def _settings(flat: Flat, written: int, typed: Container[str], run: Mapping[str, Any]) -> Flat:
    changes: Flat = {"dataset.totals": "anywhere"} if flat.get("dataset.totals") == "last" else {}
    if written == 1 and flat.get("task.loss") == "mse":  # That meant each task's default loss.
        changes["task.loss"] = None
    for key in ("dataset.find_markers", "dataset.find_slips"):
        if flat.get(key) and key not in typed:  # That was the default, not the user's choice.
            changes[key] = None
    if "model.few_folds_above" in flat:
        changes["model.held_rows"] = flat["model.few_folds_above"]
    if variants := flat.get("model.kinds"):
        changes["model.kinds"] = {
            name: nest(_current(flatten(tree)))
            for name, tree in variants.items()
            if _was_trained(name, flat | flatten(tree), run)
        }
    return _current(flat) | changes


def _current(flat: Flat) -> Flat:
    return {key: value for key, value in flat.items() if key not in REMOVED}


def _was_trained(name: str, settings: Flat, run: Mapping[str, Any]) -> bool:
    """In format 2, a variant could be kept for tables of some sizes."""
    rows, trained = run.get("rows", {}).get("train", 0), run.get("model", {}).get("kinds", ())
    least, most = settings.get("model.least_rows", 0), settings.get("model.most_rows") or rows
    return least <= rows <= most or any(variant["name"] == name for variant in trained)


def encoder(stored: dict[str, Any], run: Mapping[str, Any]) -> dict[str, Any]:
    """Migrate the content of encoder.json. `run` is the migrated record."""
    if isinstance(threshold := run["config"]["task"]["threshold"], float):
        stored["targets"].setdefault("threshold", threshold)
    if (schema := stored["layout"]) and "split_by" not in schema:
        scheme = run["data"]["scheme"]
        schema["split_by"] = [name for name in (scheme["group"], *scheme["clock"]) if name]
        schema["literal"] = run["data"]["migrated"]["literal"]
        for column in filter(None, [*schema["features"], *schema["targets"], schema["weight"]]):
            column.setdefault("literal", True)
    return stored


def checkpoint(arrays: dict[str, "np.ndarray"]) -> dict[str, "np.ndarray"]:
    """Migrate a checkpoint by its array names, as a killed resume may leave both formats."""
    arrays = _renamed(arrays) if any("/learnt/" in name for name in arrays) else arrays
    # Before format 3, the best epoch's loss was not kept. By default it is the monitored score.
    losses = {n.replace("/best_badness", "/best_loss"): array for n, array in arrays.items()}
    return losses | arrays


def _renamed(arrays: dict[str, "np.ndarray"]) -> dict[str, "np.ndarray"]:
    renamed = {}
    for name, array in arrays.items():
        # Format 1 stored RMSprop's momentum with the opposite sign.
        flipped = "/optimizer/1/1/trace/" in name
        for old, new in RENAMED.items():
            name = re.sub(old, new, name)
        renamed[name] = -array if flipped else array
    if "progress/epoch" in renamed:
        renamed["epoch"] = renamed.pop("progress/epoch")
        for name in ("best_epoch", "best_badness"):
            renamed[f"stopping/0/{name}"] = renamed.pop(f"progress/{name}")[None]
        renamed["stopping/0/delivered"] = renamed["stopping/0/best_epoch"][0, ...]
    return renamed
