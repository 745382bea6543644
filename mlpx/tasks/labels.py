"""Puts classes in order, and finds the ones that settings name."""

import re
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from mlpx.config.schema import TaskConfig
from mlpx.data.rows import Coded
from mlpx.errors import UsageError, listed, nearest, quoted

if TYPE_CHECKING:
    import polars as pl

TRUE_WORDS = ("true", "yes", "y", "t", "on", "positive", "pos", "1")


def sorted_counts(labels: Coded) -> dict[str, int]:
    """Count each class's rows, sorted by value if all classes are numbers and otherwise by name."""
    numbered = all(re.fullmatch(r"-?\d+(\.\d+)?(e-?\d+)?", key) for key in labels.keys)
    found = zip(labels.keys, np.bincount(labels.codes).tolist(), strict=True)
    return dict(sorted(found, key=lambda pair: (float(pair[0]) if numbered else 0, pair[0])))


def typed_labels(name: str, labels: list[str], keep_text: bool) -> "pl.Series":
    """Convert the labels to numbers or booleans, if that keeps their spelling."""
    import polars as pl

    text = pl.Series(name, labels)
    if keep_text:
        return text
    if labels == ["false", "true"]:
        return text == "true"
    for dtype in (pl.Int64, pl.Float64):
        typed = text.cast(dtype, strict=False)
        if typed.cast(pl.String).equals(text):
            return typed
    return text


def positive_class(asked: str | None, classes: list[str], counts: list[int]) -> int:
    if asked is not None:
        return find_class(asked, classes, "task.positive")
    true = [i for i, name in enumerate(classes) if _simplified(name) in TRUE_WORDS]
    return true[0] if len(true) == 1 else int(counts[1] <= counts[0])


def class_weights(config: TaskConfig, classes: list[str], counts: list[int]) -> list[float] | None:
    given = config.class_weights
    if given is None:
        return None
    if isinstance(given, str):
        return [sum(counts) / (len(counts) * count) for count in counts]
    if isinstance(given, dict):
        weights = {find_class(k, classes, "task.class_weights"): w for k, w in given.items()}
        return [weights.get(i, 1.0) for i in range(len(classes))]
    if len(given) != len(classes):
        raise UsageError(
            f"task.class_weights needs {len(classes)} weights, not {len(given)}.",
            f"The classes, in order: {listed(classes)}",
        )
    return list(given)


def class_costs(given: dict[str, float] | None, classes: list[str]) -> list[float] | None:
    """Return the cost of missing each class. A class that is not named costs 1."""
    if given is None:
        return None
    named = {find_class(label, classes, "task.costs"): cost for label, cost in given.items()}
    if len(named) < len(given):
        raise UsageError(f"task.costs names one class twice: {listed(given)}.")
    costs = [named.get(position, 1.0) for position in range(len(classes))]
    if not any(costs):
        raise UsageError("task.costs needs a cost above 0, or every decision is as good.")
    return costs


def label_costs(given: dict[str, float] | None, names: list[str]) -> list[float] | None:
    """Return each label's cost of a false negative. A false positive costs 1."""
    if given is None:
        return None
    costs = {}
    for name, cost in given.items():
        alike = [name] if name in names else [n for n in names if n.casefold() == name.casefold()]
        if len(alike) != 1:
            raise UsageError(
                f"task.costs names {quoted(name)}, which is not a label.{nearest(name, names)}",
                f"The labels: {listed(names)}",
            )
        costs[alike[0]] = cost
    if len(costs) < len(given):
        raise UsageError(f"task.costs names one label twice: {listed(given)}.")
    return [costs.get(name, 1.0) for name in names]


def smoothing_shares(config: TaskConfig, sizes: ArrayLike) -> tuple[float, ...]:
    """Return each class's share of the label smoothing.

    Smoothing puts a floor under each class's probability. An equal floor would lie above most of a
    rare class's true probabilities, so `common` gives rare classes less. The shares are powers of
    two, so that the folds of a table share one compiled program.
    """
    sizes = np.asarray(sizes)
    parts = np.ones(len(sizes))
    if config.smooth_towards == "common":
        parts = 2 ** np.log2(sizes / sizes.mean()).round().clip(max=0)
    return tuple((parts / parts.sum()).tolist())


def _simplified(label: str) -> str:
    return re.sub(r"(?<=\d)\.0+$", "", label.lower())


def find_class(label: str, classes: list[str], key: str) -> int:
    if label in classes:
        return classes.index(label)
    # YAML turns yes and no into true and false before mlpx sees them.
    alike = {"true": TRUE_WORDS, "false": ("false", "no", "off")}.get(label, (_simplified(label),))
    matches = [i for i, name in enumerate(classes) if _simplified(name) in alike]
    if len(matches) != 1:
        raise UsageError(
            f"{key} names {quoted(label)}, which is not a class.{nearest(label, classes)}",
            f"The classes: {listed(classes)}",
        )
    return matches[0]
