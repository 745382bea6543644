"""Decides the task, and maps targets to what the network learns and back."""

import re
from dataclasses import dataclass, field

import numpy as np

from mlpx.config.schema import TaskConfig
from mlpx.data.limits import MAX_CLASSES
from mlpx.data.rows import Coded, Values, number_key
from mlpx.errors import UsageError, listed, nearest, quoted

MOST_NUMBERED_CLASSES = 20  # More whole numbers than this are a quantity, such as a price.
TRUE_WORDS = ("true", "yes", "y", "t", "on", "positive", "pos", "1")
OUTPUTS = {
    "regression": ("identity", "softplus"),
    "binary": ("sigmoid", "softmax"),
    "multiclass": ("softmax",),
}


def as_coded(values: Values) -> Coded:
    """Labels without blanks, coded by just the keys that they use."""
    if isinstance(values, Coded):
        used = np.bincount(values.codes, minlength=len(values.keys)) > 0
        keys = [key for key, occurs in zip(values.keys, used, strict=True) if occurs]
        return Coded((np.cumsum(used, dtype=np.int32) - 1)[values.codes], keys)
    distinct = np.unique(values)
    return Coded(distinct.searchsorted(values).astype(np.int32), [number_key(n) for n in distinct])


def choose_task(columns: list[Values], name: str, asked: str, arrays: bool) -> tuple[str, str]:
    """The task for these labelled rows, and the reason for it."""
    first = columns[0]
    text = any(isinstance(column, Coded) for column in columns)
    if text and (asked == "regression" or len(columns) > 1):
        raise UsageError(f"regression needs numbers, and the target {name} holds text.")
    if len(columns) > 1:
        if asked not in ("auto", "regression"):
            raise UsageError(f"task={asked} takes one target column, not {len(columns)}.")
        return "regression", f"{name} is one of {len(columns)} targets"
    distinct = np.unique(first.codes if isinstance(first, Coded) else first)
    count, whole = len(distinct), bool((distinct % 1 == 0).all())
    if count == 1:
        only = as_coded(first[:1]).keys[0]
        raise UsageError(f"the target {name} has one value only, {quoted(only)}: nothing to learn.")
    task, reason = asked, "as asked"
    if asked == "auto":
        # In arrays, labels that count from 0 or 1 are classes by convention, however many.
        numbered = arrays and distinct[0] in (0, 1) and np.ptp(distinct) < 1.2 * count
        # A handful may be any codes, but a longer list of large numbers is of prices.
        small = count <= (MOST_NUMBERED_CLASSES if np.ptp(distinct) < 100 else 5)
        few = (small or numbered) and len(first) >= 3 * count
        classes = text or count == 2 or (whole and few)
        task = "regression" if not classes else "binary" if count == 2 else "multiclass"
        kind = "labels" if text else "whole numbers" if whole else "numbers"
        reason = f"{name} holds {count:,} distinct {kind}"
        if whole and not text and 2 < count <= 10 * MOST_NUMBERED_CLASSES:
            reason += f"; task={'regression' if classes else 'multiclass'} overrides"
    if task != "regression":
        _check_classes(task, name, count, len(first), whole)
    return task, reason


def _check_classes(task: str, name: str, count: int, rows: int, whole: bool) -> None:
    found = f"the target {name} has {count:,} distinct values in {rows:,} rows"
    if task == "binary" and count != 2:
        raise UsageError(f"task=binary needs two classes, and {found}.", "Try: task=auto")
    if count > MAX_CLASSES:
        raise UsageError(f"a task can have {MAX_CLASSES:,} classes, and {found}.")
    if count > MOST_NUMBERED_CLASSES and (count > rows / 2 or not whole):
        raise UsageError(
            f"{found}, so they are not classes.",
            "Check dataset.target. If the values are amounts: task=regression",
        )


@dataclass(frozen=True)
class Targets:
    task: str
    output: str
    names: list[str]
    classes: list[str] = field(default_factory=list)  # As the user spells them, sorted.
    keys: list[str] = field(default_factory=list)  # What a label is matched by.
    counts: list[int] = field(default_factory=list)  # In the training rows.
    positive: int | None = None
    class_weights: list[float] | None = None
    centre: list[float] = field(default_factory=list)
    unit: list[float] = field(default_factory=list)

    text_labels: bool = False

    @property
    def width(self) -> int:
        return 1 if self.output == "sigmoid" else len(self.classes or self.names)

    def truth(self, columns: list[Values]) -> np.ndarray:
        """Classes by number, with -1 for an unseen label; or numbers in their own units."""
        if len(columns) != len(self.names):
            raise UsageError(f"the model has {len(self.names)} targets, not {len(columns)}.")
        if not self.classes:
            numbers = [column for column in columns if not isinstance(column, Coded)]
            if len(numbers) < len(columns):
                raise UsageError("regression needs numbers, and these targets are labels.")
            return np.stack(numbers, axis=1)
        labels, places = as_coded(columns[0]), {key: i for i, key in enumerate(self.keys)}
        return np.array([places.get(key, -1) for key in labels.keys], np.int32)[labels.codes]

    def encode(self, truth: np.ndarray) -> np.ndarray:
        return truth if self.classes else ((truth - self.centre) / self.unit).astype(np.float32)

    def decode(self, estimates: np.ndarray) -> np.ndarray:
        return estimates * self.unit + self.centre


def fit_targets(
    columns: list[Values],
    names: list[str],
    spellings: dict[str, str],
    task: str,
    config: TaskConfig,
) -> Targets:
    """`columns` holds the training rows only."""
    _check_settings(task, config)
    output = config.output or OUTPUTS[task][0]
    if task == "regression":
        values = Targets(task, output, names).truth(columns)
        if output == "identity":
            centre, unit = values.mean(0), values.std(0)
        elif values.min() < 0:
            raise UsageError(f"task.output=softplus cannot give a target of {values.min():g}.")
        else:
            centre, unit = np.zeros(len(names)), values.mean(0)
        unit = np.where(unit > 0, unit, 1.0)
        return Targets(task, output, names, centre=centre.tolist(), unit=unit.tolist())
    labels = as_coded(columns[0])
    if len(labels.keys) < 2:
        raise UsageError(
            f"the training rows have one class only, {quoted(labels.keys[0])}.",
            "If the file is sorted by class, use dataset.split=random",
        )
    numbered = all(re.fullmatch(r"-?\d+(\.\d+)?(e-?\d+)?", key) for key in labels.keys)
    found = zip(labels.keys, np.bincount(labels.codes).tolist(), strict=True)
    ordered = sorted(found, key=lambda pair: (float(pair[0]) if numbered else 0, pair[0]))
    keys, counts = [key for key, _ in ordered], [count for _, count in ordered]
    classes = [spellings.get(key, key) for key in keys]
    positive = _positive(config.positive, classes, counts) if task == "binary" else None
    weights = _class_weights(config, classes, counts)
    return Targets(task, output, names, classes, keys, counts, positive, weights)


def _check_settings(task: str, config: TaskConfig) -> None:
    if config.output and config.output not in OUTPUTS[task]:
        raise UsageError(
            f"task.output must be {' or '.join(OUTPUTS[task])} for {task}, not {config.output}."
        )
    foreign = {
        "regression": ("positive", "threshold", "class_weights"),
        "binary": ("loss",),
        "multiclass": ("loss", "positive", "threshold"),
    }
    for key in foreign[task]:
        if getattr(config, key) != getattr(TaskConfig(), key):
            raise UsageError(f"task.{key} has no meaning for this task, which is {task}.")


def _plain(label: str) -> str:
    return re.sub(r"(?<=\d)\.0+$", "", label.lower())


def _find_class(label: str, classes: list[str], key: str) -> int:
    if label in classes:
        return classes.index(label)
    # YAML turns yes and no into true and false before mlpx sees them.
    alike = {"true": TRUE_WORDS, "false": ("false", "no", "off")}.get(label, (_plain(label),))
    matches = [i for i, name in enumerate(classes) if _plain(name) in alike]
    if len(matches) != 1:
        raise UsageError(
            f"{key} names {quoted(label)}, which is not a class.{nearest(label, classes)}",
            f"The classes: {listed(classes)}",
        )
    return matches[0]


def _positive(asked: str | None, classes: list[str], counts: list[int]) -> int:
    if asked is not None:
        return _find_class(asked, classes, "task.positive")
    true = [i for i, name in enumerate(classes) if _plain(name) in TRUE_WORDS]
    return true[0] if len(true) == 1 else int(counts[1] <= counts[0])


def _class_weights(config: TaskConfig, classes: list[str], counts: list[int]) -> list[float] | None:
    given = config.class_weights
    if given is None:
        return None
    if isinstance(given, str):
        return [sum(counts) / (len(counts) * count) for count in counts]
    if isinstance(given, dict):
        weights = {_find_class(k, classes, "task.class_weights"): w for k, w in given.items()}
        return [weights.get(i, 1.0) for i in range(len(classes))]
    if len(given) != len(classes):
        raise UsageError(
            f"task.class_weights needs {len(classes)} weights, not {len(given)}.",
            f"The classes, in order: {listed(classes)}",
        )
    return list(given)
