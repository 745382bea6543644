"""Checks on settings that are each valid but may not go together."""

import re

from mlpx.config.paths import holds_arrays, user_path
from mlpx.config.schema import Config, DatasetConfig, ModelConfig
from mlpx.errors import UsageError, listed, nearest, quoted

MAX_ITEMS = {"hidden": 1000, "kinds": 100}
# Each built-in augmentation but `flip`, with the bound that it must stay below.
AUGMENTATIONS = {
    "shift": 1e4,
    "rotate": 361,
    "scale": 1,
    "shear": 10,
    "elastic": 1e4,
    "noise": 1e4,
    "mixup": 1e4,
}
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def check_rules(config: Config) -> None:
    _check_reading(config.dataset)
    _check_split(config.dataset, config.fractions)
    _check_model(config.model)
    _check_augment(config.dataset.augment or {})
    if config.model.norm == "batch" and config.trainer.batch_size == 1:
        raise UsageError("model.norm=batch needs trainer.batch_size of 2 or more, not 1.")


def _check_reading(dataset: DatasetConfig) -> None:
    if dataset.path and dataset.loader:
        raise UsageError("give either dataset.path or dataset.loader, not both.")
    if dataset.name == "file" and not (dataset.path or dataset.loader):
        raise UsageError("dataset=file needs a file.", "Add dataset.path=FILE")
    if dataset.name == "random" and dataset.classes == 1:
        raise UsageError("dataset.classes must be 2 or more, or 0 for regression, not 1.")
    if (given := dataset.separator) is not None:
        separator = SEPARATOR_NAMES.get(given, given)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise UsageError(
                f"dataset.separator must be one ASCII character, tab or space, not {quoted(given)}."
            )
    try:
        "x".encode(dataset.encoding)
    except LookupError:
        raise UsageError(
            f"dataset.encoding must name a text encoding, not {quoted(dataset.encoding)}.",
            "Common ones: utf-8, cp1252, latin-1, utf-16",
        ) from None


def _check_split(dataset: DatasetConfig, fractions: tuple[float, float]) -> None:
    # Arrays may bring their own test rows, which is only known once they are loaded.
    path = dataset.path
    table = not holds_arrays(user_path(path)) if path else bool(dataset.target)
    both_drawn = table and not (dataset.validation_path or dataset.test_path or dataset.folds)
    if both_drawn and sum(fractions) >= 1:
        raise UsageError(
            "dataset.validation_fraction and dataset.test_fraction must add up to less than 1, "
            f"not {fractions[0]} and {fractions[1]}."
        )
    if dataset.split == "group" and not dataset.group:
        raise UsageError("dataset.split=group needs a column.", "Add dataset.group=COLUMN")
    if dataset.group and dataset.split != "group" and not dataset.order_by:
        raise UsageError(f"dataset.group needs dataset.split=group, not {dataset.split}.")
    if dataset.order_by and dataset.split not in ("ordered", "group" if dataset.group else ""):
        raise UsageError(f"dataset.order_by needs dataset.split=ordered, not {dataset.split}.")
    if dataset.folds and dataset.validation_path:
        raise UsageError("dataset.folds makes its own validation rows: drop validation_path.")
    if dataset.fold is not None and dataset.fold >= (dataset.folds or 0):
        raise UsageError(f"dataset.fold={dataset.fold} needs dataset.folds above {dataset.fold}.")


def _check_model(model: ModelConfig) -> None:
    for key, most in MAX_ITEMS.items():
        if (count := len(getattr(model, key) or ())) > most:
            raise UsageError(f"model.{key} can have {most:,} items, not {count:,}.")
    for name, value in (("activation", model.activation), ("dropout", model.dropout)):
        if len(model.per_layer(value)) != len(model.hidden):
            raise UsageError(
                f"model.{name} must be one value, or one for each of the {len(model.hidden)} "
                f"hidden layers, not {len(model.per_layer(value))} values."
            )


def _check_augment(augment: dict[str, object]) -> None:
    for name, value in augment.items():
        if name not in (known := (*AUGMENTATIONS, "flip")):
            raise UsageError(
                f"dataset.augment has no {quoted(name)}.{nearest(name, known)}",
                f"It has: {listed(known)}. For your own, use dataset.transform.",
            )
        if name == "flip":
            valid, expected = isinstance(value, bool), "true or false"
        else:
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            valid = is_number and 0 <= value < AUGMENTATIONS[name]  # type: ignore[operator]
            expected = f"a number, at least 0 and below {AUGMENTATIONS[name]:,.0f}"
        if not valid:
            raise UsageError(f"dataset.augment.{name} must be {expected}, not {quoted(value)}.")


def check_hosts(hosts: int | str, host: int | None, coordinator: str | None) -> None:
    if hosts == 1 and (host or coordinator):
        raise UsageError("trainer.host and trainer.coordinator need trainer.hosts above 1.")
    if isinstance(hosts, int) and hosts > 1 and (host is None or host >= hosts or not coordinator):
        raise UsageError(
            f"trainer.hosts={hosts} needs trainer.host, from 0 to {hosts - 1}, and "
            "trainer.coordinator=HOST:PORT.",
            "Under Slurm or MPI, or on a TPU pod, trainer.hosts=auto finds them.",
        )
    if coordinator and not re.fullmatch(r"[^/\s]+:\d{1,5}", coordinator):
        raise UsageError(f"trainer.coordinator must be HOST:PORT, not {coordinator}.")
