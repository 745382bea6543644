"""Warnings about tables that read well but would give a model that misleads."""

from collections.abc import Iterator

import numpy as np

from mlpx.config.schema import DatasetConfig
from mlpx.data.encoder import Encoded, Encoder
from mlpx.data.features import TableInputs
from mlpx.data.rows import Coded, Source, Values, is_blank, number_key
from mlpx.errors import listed, quoted
from mlpx.warnings import MlpxWarning, ReadingWarning, ScoreWarning

SAMPLE_ROWS = 20_000
LEAK = 0.995  # The share of the target that one feature must explain to be suspect.
BLANK_LOOKING = ("?", "na", "n/a", "nan", "null", "#n/a", "-")


def suspicions(
    source: Source, encoder: Encoder, train: Encoded, classes: list[str], dataset: DatasetConfig
) -> Iterator[MlpxWarning]:
    layout, features = encoder.layout, source.rows.features
    if layout is None or not isinstance(features, dict):
        return
    step = 1 + len(train.places) // SAMPLE_ROWS
    sample, truth = train.places[::step], train.truth[::step]
    used = [column for column in layout.features if column.kind != "ignored"]
    targets = [column[sample] for column in source.rows.targets]

    numeric = {} if classes else dict(zip(source.target_names, targets, strict=True))
    numeric |= {c.name: features[c.name][sample] for c in used if c.kind == "numeric"}
    markers: dict[str, list[str]] = {}
    for name, values in numeric.items():
        for marker in _markers(np.asarray(values)):
            markers.setdefault(number_key(marker), []).append(quoted(name))
    for key, names in markers.items():
        yield ReadingWarning(
            f"{key} recurs far from the other values in {listed(names, 5)}. "
            f"If it stands for missing, add: dataset.missing=[{key}]"
        )

    for column in used:
        if _gives_away(features[column.name][sample], truth):
            yield ScoreWarning(
                f"{quoted(column.name)} all but equals the target. If it will not be known when "
                "you predict, leave it out with dataset.ignore."
            )
        if column.kind == "date" and dataset.split in ("auto", "random") and not source.test:
            dates = np.asarray(features[column.name][sample])
            steps = np.diff(dates[~np.isnan(dates)])
            if len(steps) > 9 and max((steps >= 0).mean(), (steps <= 0).mean()) > 0.99:
                yield ScoreWarning(
                    f"the rows are in order of {quoted(column.name)}, and a random split flatters "
                    "a model of the future. To test on the latest rows, name the column in "
                    "dataset.order_by."
                )

    for label in classes:
        if label.lower() in BLANK_LOOKING:
            yield ReadingWarning(
                f"{quoted(label)} is taken for a class. If not, add: dataset.missing=[{label}]"
            )
    assert isinstance(encoder.inputs, TableInputs)
    for name, keys in [
        (source.target_names[0], classes),
        *((c.column, c.keys) for c in encoder.inputs.categories),
    ]:
        firsts = {key.casefold(): key for key in keys}
        if twins := [key for key in keys if firsts[key.casefold()] != key]:
            pair = f"{quoted(twins[0])} and {quoted(firsts[twins[0].casefold()])}"
            yield ReadingWarning(
                f"{pair} in {quoted(name)} differ only in letter case, and stay apart."
            )


def _markers(values: np.ndarray) -> Iterator[float]:
    """An extreme whole number that recurs, well apart from all the other values."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 3:
        return
    for end, inner, rest in ((0, 1, distinct[1:]), (-1, -2, distinct[:-1])):
        value, gap = distinct[end], abs(distinct[end] - distinct[inner])
        lone_negative = value <= -9 and rest[0] >= 0
        apart = lone_negative or gap > (rest[-1] - rest[0]) * (1 if len(rest) >= 10 else 10)
        if apart and value and value % 1 == 0 and counts[end] >= 3:
            yield value


def _gives_away(values: Values, truth: np.ndarray) -> bool:
    present = ~is_blank(values)
    values, truth = values[present], truth[present]
    if len(truth) < 20:
        return False
    if truth.ndim == 2:
        if isinstance(values, Coded):
            return False
        with np.errstate(all="ignore"):
            return bool((np.corrcoef(values, truth, rowvar=False)[0, 1:] ** 2 > LEAK).any())
    # Rows that share a value, or lie next in its order, nearly always share a class.
    numbers = values.codes if isinstance(values, Coded) else values
    order = np.lexsort((np.random.default_rng(0).random(len(truth)), numbers))
    changes = np.count_nonzero(np.diff(truth[order])) - (len(np.unique(truth)) - 1)
    by_chance = len(truth) * (1 - ((np.bincount(truth) / len(truth)) ** 2).sum())
    return changes < 0.04 * by_chance and by_chance > 5
