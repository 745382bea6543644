"""Builds synthetic background rows for explanations, without copying any training row.

Each column's values are its evenly spaced quantiles, blurred so that none is a single row's. They
are ordered to keep the columns' correlations roughly: a synthetic row follows several similar real
rows, a different one for each column.
"""

from collections.abc import Mapping

import numpy as np

from mlpx.data.privacy import microaggregated

COUNT = 32
LEVELS = (np.arange(COUNT) + 0.5) / COUNT
SAMPLE_ROWS, SIMILAR_ROWS = 1000, 20
DAY, WEEK = 86_400, 7 * 86_400
STRIDE = 13  # Near COUNT over the golden ratio squared, so that it spreads COUNT values evenly.


def background_values(
    columns: dict[str, np.ndarray], types: Mapping[str, str], truth: np.ndarray
) -> dict[str, list[float | None]]:
    """Return each column's background values. Missing is NaN in `columns`, and None here."""
    generator, names = np.random.default_rng(0), sorted(columns)
    # Sort by the target, so that the background rows cover both low and high targets.
    rows = generator.permutation(len(truth))
    rows = rows[np.argsort(truth.reshape(len(truth), -1)[rows, 0], kind="stable")]
    rows = rows[:: 1 + (len(rows) - 1) // SAMPLE_ROWS]
    centres = (LEVELS * len(rows)).astype(int)
    distances, quantiles = np.zeros((COUNT, len(rows)), np.float32), {}
    for name in names:
        quantiles[name] = _quantiles(columns[name], types.get(name))
        ranks = quantiles[name].searchsorted(columns[name][rows]).astype(np.float32)
        apart = abs(ranks[centres, None] - ranks)
        distances += (
            (apart > 0) * np.float32(COUNT / 2) if types.get(name) == "categorical" else apart
        )
    similar = np.argsort(distances, axis=1, kind="stable")[:, :SIMILAR_ROWS]
    similar, typical = rows[generator.permuted(similar, axis=1)], {}
    for position, name in enumerate(names):
        followed = columns[name][similar[:, position % similar.shape[1]]]
        order = np.lexsort((generator.random(COUNT), followed)).argsort()
        typical[name] = [None if v != v else v for v in quantiles[name][order].tolist()]
    return typical


def cycle_of(dates: np.ndarray) -> int | None:
    """Return a week, or else a day, if these dates span many of them."""
    span = np.fmax.reduce(dates) - np.fmin.reduce(dates)
    return next((period for period in (WEEK, DAY) if span > 8 * period), None)


def in_phase(dates: np.ndarray, like: np.ndarray, period: int) -> np.ndarray:
    """Return the nearest times that have the same weekday, or time of day, as those in `like`."""
    return like + ((dates - like) / period).round() * period


def _quantiles(values: np.ndarray, type_name: str | None) -> np.ndarray:
    ascending = np.sort(values)
    filled = ascending[: np.count_nonzero(~np.isnan(ascending))]
    if type_name != "categorical":
        ascending = np.append(microaggregated(filled), ascending[len(filled) :])
    quantiles = ascending[(LEVELS * len(ascending)).astype(int)]
    dates = quantiles[: np.count_nonzero(~np.isnan(quantiles))]
    if type_name == "date" and len(dates) and (period := cycle_of(dates)):
        # Evenly spaced dates can all fall on one weekday, so give each weekday its share.
        phases = microaggregated(np.sort(filled % period))
        phases = phases[((np.arange(len(dates)) + 0.5) / len(dates) * len(phases)).astype(int)]
        dealt = phases[(np.arange(len(dates)) * STRIDE % COUNT).argsort().argsort()]
        dates[:] = np.sort(in_phase(dates, dealt, period))
    return quantiles
