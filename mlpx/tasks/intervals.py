"""95% intervals for scores, by a jackknife that leaves out one block of rows at a time."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from mlpx.tasks.metrics import Answers, find_metric

BLOCKS = 20
TIME_BLOCKS = 8  # Fewer and longer, since errors that are near in time are alike.
MOST_ROWS = 50_000  # Beyond this, the spread is measured on a part of the rows, and scaled.
BOTH_CLASSES = ("balanced_accuracy", "roc_auc")  # A binary task's others are of the positive one.
# The 97.5% points of Student's t, by degrees of freedom.
STUDENT = {1: 12.71, 2: 4.3, 3: 3.18, 4: 2.78, 5: 2.57, 7: 2.36, 10: 2.23, 19: 2.09}


def intervals(
    answers: Answers,
    losses: Float[np.ndarray, " rows"],
    names: Iterable[str],
    groups: Int[np.ndarray, " rows"] | None,
    times: Float[np.ndarray, " rows"] | None,
) -> dict[str, list[float]]:
    """Rows of one group, or of one span of time, are left out together."""
    if times is not None and len(np.unique(times)) < TIME_BLOCKS / 2:
        times = None  # Too few to show how the errors vary with time.
    block = _blocks(len(losses), groups, times)
    count = min(block.max() + 1, BLOCKS if times is None else TIME_BLOCKS)
    used = np.flatnonzero(block < count)
    if count < 2:
        return {}
    resamples = (block[used][None] != np.arange(count)[:, None]).astype(float)
    part = replace(answers.take(used), resamples=resamples)
    # So many rows of equal weight would tell as much as these do.
    rows = answers.draws.sum() ** 2 / (answers.draws**2).sum()
    rows = rows if groups is None else min(rows, len(np.unique(groups)))
    quantile = np.interp(count - 1, list(STUDENT), list(STUDENT.values()))
    found = {}
    with np.errstate(all="ignore"):
        of_loss = 0 if losses.min() >= 0 else -np.inf, np.inf  # The user's own may be negative.
        draws = {"loss": (answers.mean(losses)[0], part.mean(losses[used]), of_loss)}
        for name in names:
            draws[name] = answers.measure(name)[0], part.measure(name), find_metric(name).bounds
        for name, (value, others, bounds) in draws.items():
            others = others[np.isfinite(others)]
            if np.isfinite(value) and len(others) > 1:
                error = np.sqrt((count - 1) * others.var() * len(used) / len(losses))
                support = min(rows, _support(answers, name)) if bounds == (0, 1) else rows
                found[name] = _around(float(value), float(quantile * error), *bounds, support)
    return found


def widened(found: dict[str, list[float]], shifts: dict[str, float]) -> dict[str, list[float]]:
    """Intervals that also reach as far as they would if each score moved by its shift."""
    wider = {}
    for name, (low, high) in found.items():
        least, most = (
            find_metric(name).bounds if name != "loss" else (-np.inf if low < 0 else 0, np.inf)
        )
        shift = shifts[name]
        wider[name] = [
            float(max(low + min(shift, 0), least)),
            float(min(high + max(shift, 0), most)),
        ]
    return wider


def _support(answers: Answers, metric: str) -> float:
    """How many rows a share rests on. Precision's, for one, are those predicted to be positive."""
    if answers.probabilities is None:
        return np.inf
    classes = answers.predicted if metric == "precision" else answers.truth
    counts = (classes == 1).sum(0) if classes.ndim > 1 else np.bincount(classes[classes >= 0])
    if answers.positive is not None and classes.ndim == 1 and metric not in BOTH_CLASSES:
        counts = counts[answers.positive :][:1]
    if metric in ("accuracy", "exact_match") or not len(counts := counts[counts > 0]):
        return np.inf
    if metric == "micro_f1":
        return float(counts.sum())
    is_pair = metric == "roc_auc" and len(counts) == 2
    return float(counts.min() if is_pair else len(counts) ** 2 / (1 / counts).sum())


def _blocks(rows: int, groups: np.ndarray | None, times: np.ndarray | None) -> np.ndarray:
    if times is not None:
        _, rank = np.unique(times, return_inverse=True)
        block = rank * TIME_BLOCKS // (rank.max() + 1)
        return np.unique(block, return_inverse=True)[1]
    unit = np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    count = BLOCKS * (1 + rows // MOST_ROWS if unit.max() > 50 * BLOCKS else 1)
    return np.random.default_rng(0).permutation(unit.max() + 1)[unit] % count


def _around(value: float, margin: float, least: float, most: float, rows: float) -> list[float]:
    """About value ± margin, but skewed away from the bounds that the metric cannot pass."""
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
