"""The settings that a fine-tuned run inherits from the earlier run."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from mlpx.config.schema import Config
from mlpx.config.settings import SETTINGS, Flat, keys_of, merged, to_flat
from mlpx.config.stages import Stage

FindRun = Callable[[str, str], tuple[Path, Config]]  # Takes a key, and the run that it names.


def inherited_settings(
    earlier: Config, settings: Flat, chosen: Mapping[str, object], stated: Collection[str]
) -> Flat:
    """Inherit the model and, unless other data or a new target is named, the dataset and task.

    `chosen` has the option of each group that has one, and `stated` the keys that have a value.
    """
    flat, sections = to_flat(earlier), {"model"}
    left = {*stated, *(key for key in flat if not SETTINGS[key].marks.get("inherited", True))}
    target = settings.get("dataset.target")
    if "dataset" not in chosen:
        if any(settings.get(f"dataset.{key}") for key in ("path", "loader", "name")):
            left |= set(keys_of(Stage.ORIGIN | Stage.PATH | Stage.LAYOUT))
        if target in (None, flat["dataset.target"]):
            sections |= {"dataset", "task"}
        elif "dataset.path" not in left:
            sections.add("dataset")
    automatic = chosen.get("task") == settings.get("task.name", "auto") == "auto"
    sections -= chosen.keys() - ({"task"} if automatic else set())
    return {k: v for k, v in flat.items() if k.partition(".")[0] in sections and k not in left}


def with_variant_training(taken: Flat, files: Flat) -> Flat:
    """Give each inherited variant its optimizer and trainer settings from the YAML files.

    A rate that was typed for the earlier run replaced the variants' own rates for that run only.
    """
    variants, variant_trees = taken.get("model.kinds"), files.get("model.kinds")
    if not (variants and isinstance(variant_trees, dict)):
        return taken

    def recipe(name: str) -> Flat:
        return {
            section: tree
            for section, tree in variant_trees.get(name, {}).items()
            if section != "model"
        }

    return taken | {
        "model.kinds": {name: merged(recipe(name), variants[name]) for name in variants}
    }
