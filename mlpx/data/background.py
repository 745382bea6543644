"""Makes up a few rows that are like the training rows, without copying any.

A column's values in them are its evenly spaced quantiles, blurred so that none is one row's. They
are dealt so that columns go together much as they do in the data: a made-up row follows some
similar real rows, a different one for each column.
"""

from collections.abc import Mapping

import numpy as np

from mlpx.data.privacy import blurred

COUNT = 32
LEVELS = (np.arange(COUNT) + 0.5) / COUNT
SAMPLE_ROWS, SIMILAR_ROWS = 1000, 20
DAY, WEEK = 86_400, 7 * 86_400
STRIDE = 13  # Deals COUNT values out evenly, as it is near COUNT over the golden ratio squared.


def typical_values(
    columns: dict[str, np.ndarray], kinds: Mapping[str, str], truth: np.ndarray
) -> dict[str, list[float | None]]:
    """Each column's values in the made-up rows. A blank is NaN in `columns`, and None here."""
    generator, names = np.random.default_rng(0), sorted(columns)
    # In the order of the target, so that low and high ones each get their share of made-up rows.
    rows = generator.permutation(len(truth))
    rows = rows[np.argsort(truth.reshape(len(truth), -1)[rows, 0], kind="stable")]
    rows = rows[:: 1 + (len(rows) - 1) // SAMPLE_ROWS]
    centres = (LEVELS * len(rows)).astype(int)
    distances, quantiles = np.zeros((COUNT, len(rows)), np.float32), {}
    for name in names:
        quantiles[name] = _quantiles(columns[name], kinds.get(name))
        ranks = quantiles[name].searchsorted(columns[name][rows]).astype(np.float32)
        apart = abs(ranks[centres, None] - ranks)
        distances += (
            (apart > 0) * np.float32(COUNT / 2) if kinds.get(name) == "categorical" else apart
        )
    similar = np.argsort(distances, axis=1, kind="stable")[:, :SIMILAR_ROWS]
    similar, typical = rows[generator.permuted(similar, axis=1)], {}
    for place, name in enumerate(names):
        followed = columns[name][similar[:, place % similar.shape[1]]]
        order = np.lexsort((generator.random(COUNT), followed)).argsort()
        typical[name] = [None if v != v else v for v in quantiles[name][order].tolist()]
    return typical


def cycle_of(dates: np.ndarray) -> int | None:
    """The week or else the day, if these dates span many of them."""
    span = np.fmax.reduce(dates) - np.fmin.reduce(dates)
    return next((period for period in (WEEK, DAY) if span > 8 * period), None)


def in_phase(dates: np.ndarray, like: np.ndarray, period: int) -> np.ndarray:
    """The nearest times that have the weekday, or the time of day, of those in `like`."""
    return like + ((dates - like) / period).round() * period


def _quantiles(values: np.ndarray, kind: str | None) -> np.ndarray:
    rising = np.sort(values)
    filled = rising[: np.count_nonzero(~np.isnan(rising))]
    if kind != "categorical":
        rising = np.append(blurred(filled), rising[len(filled) :])
    quantiles = rising[(LEVELS * len(rising)).astype(int)]
    dates = quantiles[: np.count_nonzero(~np.isnan(quantiles))]
    if kind == "date" and len(dates) and (period := cycle_of(dates)):
        # Evenly spaced dates can all fall on one weekday. Each gets its share of them instead.
        phases = blurred(np.sort(filled % period))
        phases = phases[((np.arange(len(dates)) + 0.5) / len(dates) * len(phases)).astype(int)]
        dealt = phases[(np.arange(len(dates)) * STRIDE % COUNT).argsort().argsort()]
        dates[:] = np.sort(in_phase(dates, dealt, period))
    return quantiles
