"""Whether a run's rows are images."""

import math

from mlpx.records import RunRecord


def image_shape(record: RunRecord) -> tuple[int, ...] | None:
    """Return the image shape, with any three colours first or last. Flat squares count too."""
    shape = tuple(n for n in record["data"]["shape"] or () if n > 1)
    if len(shape) == 1 and shape[0] >= 784 and math.isqrt(shape[0]) ** 2 == shape[0]:
        return (math.isqrt(shape[0]),) * 2
    return shape if len(shape) == 2 or (len(shape) == 3 and 3 in (shape[0], shape[2])) else None
