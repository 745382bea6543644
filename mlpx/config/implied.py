"""The defaults that follow from other settings."""

from collections.abc import Collection, Mapping

from mlpx.config.paths import holds_arrays, user_path
from mlpx.config.settings import Flat

ONE_RATE = dict.fromkeys(("model.embedding_rate", "model.category_rate", "model.scale_rate"), 1.0)
# These optimizers find their own step size, and take the learning rate as a factor on it. Weight
# decay scales with the rate too, and would wipe out the weights.
SELF_TUNING = ONE_RATE | {"model.rate_multiplier": 1.0, "optimizer.learning_rate": 1.0}
SELF_TUNING |= {"optimizer.weight_decay": 0.0, "optimizer.warmup": 0.0}
UNSCHEDULED = {"optimizer.schedule": "constant", "optimizer.warmup": 0.0}
# What each optimizer needs in place of the settings that a model chose for Adam.
FOR_OPTIMIZER: dict[str, Mapping[str, object]] = {
    **dict.fromkeys(("adadelta", "dadapt_adamw", "dog", "dowg", "lars", "prodigy"), SELF_TUNING),
    "acprop": ONE_RATE,
    "rprop": UNSCHEDULED,
    "schedule_free": {"optimizer.schedule": "constant", "optimizer.averaging": 0.0},
}
# A size that the user gives does not follow the row count.
EXACT: dict[str, Flat] = {
    "model.folds": {"model.folds_decay": 0.0, "model.held_rows": None},
    "model.hidden": {"model.width_growth": 0.0},
    "trainer.steps": {"trainer.steps_growth": 0.0},
}


def implied_options(settings: Flat, chosen: dict[str, str]) -> dict[str, str]:
    """Return the dataset and the model that the data implies, for groups not yet `chosen`."""
    path, implied = settings.get("dataset.path"), {}
    if "dataset" not in chosen:
        has_rows = path or settings.get("dataset.loader") or settings.get("dataset.name")
        implied["dataset"] = "file" if has_rows else "mnist"
    if "model" not in chosen:
        dataset = settings.get("dataset.name", implied.get("dataset"))
        implied["model"] = _default_model(dataset, path, settings.get("dataset.target"))
        if "autoencoder" in (settings.get("task.name"), chosen.get("task")):
            implied["model"] = "autoencoder"
        elif settings.get("task.outputs"):  # An ensemble cannot average a custom head's outputs.
            implied["model"] = "mlp"
    return implied


def _default_model(dataset: str | None, path: str | None, target: object) -> str:
    if dataset in ("mnist", "fashion_mnist"):
        return "mnist_mlp"
    if path:
        return "mlp" if holds_arrays(user_path(str(path))) else "tabular"
    return "tabular" if dataset == "penguins" or target else "mlp"


def implied_values(files: Flat, typed: Flat) -> Flat:
    """Return the values that typed settings imply, so that those have their full effect."""
    implied: Flat = {}
    if "optimizer.learning_rate" in typed:
        implied["model.rate_multiplier"] = 1.0
    if typed.get("trainer.max_steps"):
        implied |= {"trainer.epochs": None, "trainer.patience": None}
    elif files.get("trainer.max_steps"):
        implied |= {"trainer.max_steps": None} if typed.get("trainer.epochs") else {}
        implied |= {} if "trainer.patience" in files else {"trainer.patience": None}
    if typed.get("trainer.eval_every"):
        implied["trainer.patience"] = None
    if typed.get("model.network") or files.get("model.network"):
        implied |= {"model.hidden": [], "model.activation": "relu", "model.dropout": 0.0}
    for key, split in (("dataset.order_by", "ordered"), ("dataset.group", "group")):
        if (files | typed).get(key):
            implied["dataset.split"] = split
    return implied


def exact_sizes(given: Collection[str]) -> Flat:
    """Return the values that keep the `given` sizes as they are, unless those are given too."""
    implied = (each for key in given for each in EXACT.get(key, {}).items())
    return {key: value for key, value in implied if key not in given}


def suiting_optimizer(name: object) -> Flat:
    return dict(FOR_OPTIMIZER.get(str(name), {}))
