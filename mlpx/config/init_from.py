"""What a run that starts from another's weights takes from that run's settings."""

from collections.abc import Callable, Collection
from pathlib import Path

from mlpx.config.schema import PATH_KEYS, Config
from mlpx.config.settings import Flat, merged, to_flat

FindRun = Callable[[str], tuple[Path, Config]]  # From what `model.init_from` says.

# These were choices for that one training.
NOT_INHERITED = (
    "model.init_from",
    "model.freeze",
    "model.rate_multiplier",
    "model.tested_folds",
    "dataset.train_rows",
    "dataset.label_noise",
    "dataset.folds",
    "dataset.fold",
)
# These describe where the earlier rows came from, or how that one file was saved.
OF_THE_SOURCE = (
    *PATH_KEYS,
    *(f"dataset.{key}" for key in ("name", "loader", "separator", "sheet")),
    *(f"dataset.{key}" for key in ("header", "skip_rows", "units_rows")),
)


def inherited_settings(
    earlier: Config, settings: Flat, chosen: Collection[str], stated: Collection[str]
) -> Flat:
    """Its network and, unless other data or another target is named, its dataset and its task.

    `chosen` are the groups that have an option, and `stated` the keys that have a value.
    """
    flat, sections, left = to_flat(earlier), {"model"}, {*NOT_INHERITED, *stated}
    target = settings.get("dataset.target")
    if "dataset" not in chosen:
        if any(settings.get(f"dataset.{key}") for key in ("path", "loader", "name")):
            left |= set(OF_THE_SOURCE)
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
