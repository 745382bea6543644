"""95% confidence intervals for scores, by a block jackknife."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from mlpx.tasks.metrics import Predictions, find_metric, is_mean_loss

BLOCKS = 20
TIME_BLOCKS = 8  # Fewer and longer blocks, since errors that are near in time are correlated.
MAX_ROWS = 50_000  # Beyond this, the variance is measured on a sample of the rows, and scaled.
# A binary task's other metrics are about the positive class.
BOTH_CLASSES = ("balanced_accuracy", "roc_auc")
# The 97.5% points of Student's t, by degrees of freedom.
STUDENT = {1: 12.71, 2: 4.3, 3: 3.18, 4: 2.78, 5: 2.57, 7: 2.36, 10: 2.23, 19: 2.09}


def intervals(
    predictions: Predictions,
    by_row: Mapping[str, Float[np.ndarray, " rows"]],
    names: Iterable[str],
    groups: Int[np.ndarray, " rows"] | None,
    times: Float[np.ndarray, " rows"] | None,
    variance_factor: float = 1.0,
) -> dict[str, list[float]]:
    """Return each metric's interval. A group, or a span of time, is left out as a whole.

    `by_row` has the scores that are means over the rows, such as the loss.
    """
    blocks = jackknife_blocks(len(predictions.truth), groups, times)
    # Kish's effective sample size.
    rows = predictions.draws.sum() ** 2 / (predictions.draws**2).sum()
    rows = rows if groups is None else min(rows, len(np.unique(groups)))
    found = {}
    with np.errstate(all="ignore"):
        for name, others in jackknife(predictions, by_row, names, blocks).items():
            if name in by_row:
                value, bounds = predictions.mean(by_row[name])[0], _loss_bounds(by_row[name].min())
            else:
                value, bounds = predictions.measure(name)[0], find_metric(name).bounds
            others = others[np.isfinite(others)]
            if np.isfinite(value) and len(others) > 1:
                margin = student(blocks.max()) * float(others.var() * variance_factor) ** 0.5
                support = min(rows, _support(predictions, name)) if bounds == (0, 1) else rows
                found[name] = _around(float(value), margin, *bounds, support)
    return found


def jackknife(
    predictions: Predictions,
    by_row: Mapping[str, Float[np.ndarray, " rows"]],
    names: Iterable[str],
    blocks: Int[np.ndarray, " rows"],
) -> dict[str, Float[np.ndarray, " blocks"]]:
    """Score the rows without each block, scaled so that their spread is the standard error."""
    if (count := int(blocks.max()) + 1) < 2:
        return {}
    used = np.flatnonzero(blocks >= 0)
    resamples = (blocks[used][None] != np.arange(count)[:, None]).astype(float)
    part = replace(predictions.take(used), resamples=resamples)
    scale = np.sqrt((count - 1) * len(used) / len(blocks))
    with np.errstate(all="ignore"):
        means = {name: part.mean(each[used]) for name, each in by_row.items()}
        scores = means | {name: part.measure(name) for name in names}
    return {name: values * scale for name, values in scores.items()}


def jackknife_blocks(
    rows: int, groups: np.ndarray | None, times: np.ndarray | None
) -> Int[np.ndarray, " rows"]:
    """Number each row's block from 0, or with -1 if the row is not in the sample."""
    # Too few times would not show how the errors vary with time.
    if times is not None and len(np.unique(times)) >= TIME_BLOCKS / 2:
        _, rank = np.unique(times, return_inverse=True)
        block = rank * TIME_BLOCKS // (rank.max() + 1)
        return np.unique(block, return_inverse=True)[1]
    unit = np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    count = BLOCKS * (1 + rows // MAX_ROWS if unit.max() > 50 * BLOCKS else 1)
    block = np.random.default_rng(0).permutation(unit.max() + 1)[unit] % count
    return np.where(block < BLOCKS, block, -1)


def student(freedom: float) -> float:
    return float(np.interp(freedom, list(STUDENT), list(STUDENT.values())))


def widened(found: dict[str, list[float]], shifts: dict[str, float]) -> dict[str, list[float]]:
    """Widen each interval to include itself moved by its metric's shift."""
    wider = {}
    for name, (low, high) in found.items():
        least, most = _loss_bounds(low) if is_mean_loss(name) else find_metric(name).bounds
        shift = shifts[name]
        wider[name] = [
            float(max(low + min(shift, 0), least)),
            float(min(high + max(shift, 0), most)),
        ]
    return wider


def _loss_bounds(lowest: float) -> tuple[float, float]:
    return 0 if lowest >= 0 else -np.inf, np.inf  # A user's loss may be negative.


def _support(predictions: Predictions, metric: str) -> float:
    """Count the rows that a proportion rests on. For precision, those are predicted positive."""
    if predictions.probabilities is None:
        return np.inf
    classes = predictions.predicted if metric == "precision" else predictions.truth
    counts = (classes == 1).sum(0) if classes.ndim > 1 else np.bincount(classes[classes >= 0])
    if predictions.positive is not None and classes.ndim == 1 and metric not in BOTH_CLASSES:
        counts = counts[predictions.positive :][:1]
    if metric in ("accuracy", "exact_match") or not len(counts := counts[counts > 0]):
        return np.inf
    if metric == "micro_f1":
        return float(counts.sum())
    is_pair = metric == "roc_auc" and len(counts) == 2
    return float(counts.min() if is_pair else len(counts) ** 2 / (1 / counts).sum())


def _around(value: float, margin: float, least: float, most: float, rows: float) -> list[float]:
    """Return about value ± margin, skewed so that it stays within the metric's bounds."""
    if (least, most) == (0, 1):
        # Wilson's interval, for the number of independent rows that the margin implies.
        spread = margin**2 / (value * (1 - value)) if margin and 0 < value < 1 else 1.96**2 / rows
        middle, half = value + spread / 2, np.sqrt(spread * value * (1 - value) + spread**2 / 4)
        low, high = (float((middle + sign * half) / (1 + spread)) for sign in (-1, 1))
        return [min(max(low, 0.0), value), max(min(high, 1.0), value)]
    bound = least if np.isfinite(least) else most
    if not np.isfinite(bound) or value == bound:
        return [max(value - margin, least), min(value + margin, most)]
    factor = float(np.exp(min(margin / abs(value - bound), 20)))
    return sorted(bound + (value - bound) * each for each in (1 / factor, factor))
