"""Reads the files of earlier formats as today's. The files themselves stay as they are."""

import re
from typing import TYPE_CHECKING, Any

from mlpx.config.schema import Config
from mlpx.config.settings import Flat, Tree, flatten, nest, to_flat
from mlpx.errors import quoted

if TYPE_CHECKING:
    import numpy as np

FORMAT = 2

# What format 1 did where there is now a setting.
DEFAULTS = to_flat(Config()) | {
    "dataset.find_markers": False,
    "dataset.find_slips": False,
    "dataset.totals": "last",
}
# From the names of format 1's arrays.
RENAMED = {
    r"/learnt/": "/params/",
    r"/fixed/": "/batch_stats/",
    r"\.norm\.shift$": ".norm.bias",
    r"\.norm\.variance$": ".norm.var",
    r"(hidden\.\d+)\.slope$": r"\1.activation.slope",
    r"inputs\.table$": "inputs.table.embedding",
    r"/optimizer(/\d+)+/": "/optimizer/",
}


def record(stored: dict[str, Any]) -> dict[str, Any]:
    """result.json or sweep.json."""
    if stored["format"] == FORMAT:
        return stored
    for trial in stored.get("trials", ()):
        trial["changes"] = _settings(trial["changes"])
    for axis in stored.get("search", {}).get("space", ()):
        if axis["interval"]:
            axis["interval"]["integer"] = axis["interval"].pop("whole")
    if "model" in stored:
        _as_one_kind(stored)
    return stored | {"format": FORMAT, "config": config(stored["config"])}


def _as_one_kind(run: dict[str, Any]) -> None:
    kind = {"name": "", "widths": run["model"]["widths"], "best_epoch": run["best_epoch"]}
    kinds = [kind | {"share": 1.0, "without": []}]
    run["model"] |= {"kinds": kinds, "folds": 1, "delivered_folds": [0]}
    run["plan"]["kind_epochs"] = [run["plan"]["epochs"]]
    run |= {"learnt_rows": run["rows"]["train"], "interval": {}, "test_without": {}}
    dataset = run["config"]["dataset"]
    order = quoted(dataset["order_by"]) if dataset["order_by"] else "the file"
    split = {
        "ordered": f"in order of {order}",
        "group": f"by {quoted(dataset['group'])}",
    }
    run["data"] |= {"rows": sum(run["rows"].values()), "split": split.get(dataset["split"], "")}
    run["data"] |= {"cross_fitted": [], "giveaways": []}


def config(tree: Tree) -> Tree:
    """A config of format 1, with the settings that it lacks."""
    return tree | nest(DEFAULTS | _settings(flatten(tree)))


def _settings(flat: Flat) -> Flat:
    # Format 1 has "mse" for every task's own loss.
    return flat | ({"task.loss": None} if flat.get("task.loss") == "mse" else {})


def encoder(stored: dict[str, Any], settings: Tree) -> dict[str, Any]:
    if isinstance(threshold := settings["task"]["threshold"], float):
        stored["targets"].setdefault("threshold", threshold)
    return stored


def checkpoint(arrays: dict[str, "np.ndarray"]) -> dict[str, "np.ndarray"]:
    """It goes by the names, since a resume that was killed may leave files of both formats."""
    if not any("/learnt/" in name for name in arrays):
        return arrays
    renamed = {}
    for name, array in arrays.items():
        # RMSprop's momentum is now of steps down the slope, and was of steps up it.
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
