import numpy as np
import pytest
from helpers.in_memory_datasets import in_memory_dataset

from mlpx.data.guess.outliers import guess_outliers


def left_out(y, **features):
    """The rows that dataset.find_slips=true leaves out, and its guesses."""
    source, lines = guess_outliers(
        in_memory_dataset({"x": np.arange(len(y)) % 7, "y": y} | features), True
    )
    return [line - 2 for line in lines], source.guesses


@pytest.mark.parametrize("rows", [100, 1000, 21_000])
@pytest.mark.parametrize(
    ("draw", "factor"),
    [
        (lambda r, n: r.normal(20, 4, n), 1000),
        (lambda r, n: r.normal(20, 2, n), -100),
        (lambda r, n: r.normal(1000, 2, n), 0.001),
        (lambda r, n: r.lognormal(12, 0.3, n), 1000),
        (lambda r, n: r.poisson(4, n) + 1.0, 1000),
    ],
)
def test_outliers_are_left_out_and_named_if_that_is_typed(draw, factor, rows):
    for seed in range(6):
        y, slips = draw(np.random.default_rng(seed), rows), [5, 40][: 1 + seed % 2]
        y[slips] *= factor
        blank, (guess,) = left_out(y)
        assert blank == slips
        assert "(line 7)" in guess.reason


@pytest.mark.parametrize("rows", [40, 300, 2000])
@pytest.mark.parametrize(
    "draw",
    [
        lambda r, n: r.normal(size=n),
        lambda r, n: r.lognormal(0, 2.5, n),
        lambda r, n: r.pareto(1.1, n),
        lambda r, n: r.standard_t(2, n),
        lambda r, n: r.zipf(2, n),
        lambda r, n: (r.random(n) < 0.05) * r.lognormal(7, 1.5, n),
        lambda r, n: (r.random(n) < 0.3) * r.pareto(1.5, n),
        lambda r, n: np.where(r.random(n) < 0.97, r.gamma(2, 1, n), r.lognormal(3, 1, n)),
    ],
)
def test_heavy_tails_keep_every_row(draw, rows):
    alarms = [left_out(draw(np.random.default_rng(seed), rows))[0] for seed in range(40)]
    assert sum(map(bool, alarms)) <= 1


def test_a_giant_and_a_recurring_value_are_no_outliers():
    size = np.random.default_rng(0).normal(20, 4, 500)
    size[9] *= 1000
    assert left_out(3 * size)[0] == [9]
    assert left_out(3 * size, size=size) == ([], [])
    size[[9, 10, 11]] = 99_999
    assert left_out(size) == ([], [])
