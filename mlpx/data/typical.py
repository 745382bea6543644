"""Makes up a few rows that are like the training rows, without copying any.

A column's values in them are its evenly spaced quantiles. They are dealt so that columns go
together much as they do in the data: a made-up row follows some similar real rows, a different one
from each column to the next.
"""

from collections.abc import Container

import numpy as np

COUNT = 32
LEVELS = (np.arange(COUNT) + 0.5) / COUNT
SAMPLE_ROWS, SIMILAR_ROWS = 1000, 20


def typical_values(
    columns: dict[str, np.ndarray], categories: Container[str], truth: np.ndarray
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
        quantiles[name] = np.sort(columns[name])[(LEVELS * len(truth)).astype(int)]
        ranks = quantiles[name].searchsorted(columns[name][rows]).astype(np.float32)
        apart = abs(ranks[centres, None] - ranks)
        distances += (apart > 0) * np.float32(COUNT / 2) if name in categories else apart
    similar = np.argsort(distances, axis=1, kind="stable")[:, :SIMILAR_ROWS]
    similar, typical = rows[generator.permuted(similar, axis=1)], {}
    for place, name in enumerate(names):
        followed = columns[name][similar[:, place % similar.shape[1]]]
        ranks = np.lexsort((generator.random(COUNT), followed)).argsort()
        typical[name] = [None if v != v else v for v in quantiles[name][ranks].tolist()]
    return typical
