import numpy as np
import pytest
from helpers.in_memory_datasets import dates, in_memory_dataset, labels, names

from mlpx.data.leakage.columns import leaks

ROWS = 800


def is_named(column, truth):
    source = in_memory_dataset({"c": column, "x": np.arange(ROWS) % 7, "y": np.zeros(ROWS)})
    return leaks(source, np.arange(ROWS), truth) == ["c"]


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.5])
def test_columns_that_leak_a_class(rate):
    for random in map(np.random.default_rng, range(6)):
        y, x, chance = random.random(ROWS) < rate, random.normal(size=ROWS), random.random(ROWS)
        day, who = random.integers(0, 300, ROWS), np.argsort(np.argsort(y)) // 40
        leaks = [
            np.where(y, dates(day), np.datetime64("NaT")),
            np.where(y & (chance < 0.8), x, np.nan),
            np.where(y, np.nan, x),
            np.where(y, names(day), ""),
            y * (1 + abs(x)),
            labels(y ^ (chance < rate / 40)),
        ]
        honest = [
            2.5 * y + x,
            labels(y ^ (chance < 0.08)),
            np.where(chance < 0.2 + 0.5 * y, x, np.nan),
            np.where(~y & (chance < 0.2), x, np.nan),
            names(day),
            names(who) if rate == 0.5 else x,
        ]
        assert [is_named(c, y.astype(int)) for c in leaks + honest] == [True] * 6 + [False] * 6


def test_columns_that_leak_an_amount():
    for random in map(np.random.default_rng, range(6)):
        y, x = random.normal(size=(2, ROWS))
        for leak in (3 * y + 1, np.exp(3 * y), -(y**3), y + x / 50, np.where(x > 0, y, np.nan)):
            assert is_named(leak, y[:, None])
        assert not is_named(y + x / 5, y[:, None])
        assert is_named(np.where(y > 0.5, x, np.nan), (y * (y > 0.5))[:, None])
        assert not is_named(dates(np.arange(ROWS)), np.arange(ROWS)[:, None] * 0.5)
        x[0] = y[0] = 1e6
        assert not is_named(x, y[:, None])
