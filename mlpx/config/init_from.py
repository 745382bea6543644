"""What a run that starts from another's weights takes from that run's settings."""

from collections.abc import Callable, Collection
from pathlib import Path

from mlpx.config.schema import Config
from mlpx.config.settings import SETTINGS, Flat, keys_of, merged, to_flat
from mlpx.config.stages import Stage

FindRun = Callable[[str], tuple[Path, Config]]  # From what `model.init_from` says.


def inherited_settings(
    earlier: Config, settings: Flat, chosen: Collection[str], stated: Collection[str]
) -> Flat:
    """Its network and, unless other data or another target is named, its dataset and its task.

    `chosen` are the groups that have an option, and `stated` the keys that have a value.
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
    sections -= {
        group for group in chosen if (group, settings.get("task.name", "auto")) != ("task", "auto")
    }
    return {k: v for k, v in flat.items() if k.partition(".")[0] in sections and k not in left}


def with_recipes(taken: Flat, files: Flat) -> Flat:
    """Give each inherited kind the optimizer and the length that the files have for it.

    Typing a rate, say, had taken the kinds' own rates away, and that held for one training only.
    """
    kinds, own = taken.get("model.kinds"), files.get("model.kinds")
    if not (kinds and isinstance(own, dict)):
        return taken

    def recipe(name: str) -> Flat:
        return {section: tree for section, tree in own.get(name, {}).items() if section != "model"}

    return taken | {"model.kinds": {name: merged(recipe(name), kinds[name]) for name in kinds}}
