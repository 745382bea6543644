from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers.commands import CROSSED, SMALL, mlpx, refused, train
from helpers.sample_data import arrays, table

from mlpx.errors import UsageError
from mlpx.inference.conformal import ConformalScores
from mlpx.inference.error_scale import fit_error_scale


def noisy(name, rows, seed):
    """The noise in `y` depends on a column that does not move its mean. `count` stops at 0."""
    generator = np.random.default_rng(seed)
    x, shop = generator.normal(size=rows), generator.choice(["calm", "wild"], rows)
    y = 3 * x + generator.normal(size=rows) * np.where(shop == "wild", 4, 1)
    return table(name, x=x, shop=shop, y=y, count=generator.exponential(2, rows))[0]


@pytest.mark.slow
def test_bounds_hold_new_rows_and_widen_where_errors_are_large():
    run = train(noisy("t.csv", 1500, 0), "dataset.target=[y,count]", *CROSSED, "trainer.epochs=15")
    noisy("new.csv", 3000, 1)
    rows = pl.read_csv("new.csv").hstack(run.predict("new.csv", "--interval", "0.9"))
    inside = pl.col("y").is_between("lower_y", "upper_y").mean().alias("inside")
    width = (pl.col("upper_y") - pl.col("lower_y")).mean().alias("width")
    shops = rows.group_by("shop").agg(inside, width).sort("shop")
    assert shops["inside"].to_list() == pytest.approx([0.9, 0.9], abs=0.04)
    assert shops["width"][1] > 2 * shops["width"][0]
    assert rows["lower_count"].min() == 0
    assert rows["count"].le(rows["upper_count"]).mean() == pytest.approx(0.9, abs=0.03)
    half = run.predict("new.csv", "--interval", "0.5")
    assert half["lower_y"].is_between(rows["lower_y"], rows["prediction_y"]).all()


def test_the_spread_finds_nothing_in_even_noise():
    generator = np.random.default_rng(0)
    inputs, errors = generator.normal(size=(4000, 30)), generator.normal(size=4000)
    spread, left_out = fit_error_scale(inputs[:1000], 0, errors[:1000])
    reach = np.quantile(abs(errors[:1000]) / left_out, 0.9) * spread(inputs[1000:])
    assert np.mean(abs(errors[1000:]) < reach) == pytest.approx(0.9, abs=0.025)
    assert reach.std() < 0.1 * reach.mean()


def test_sets_of_classes_hold_the_truth_and_are_never_empty():
    x = np.random.default_rng(0).normal(size=(2, 3000))
    labels = np.array(["low", "mid", "high"])[np.digitize(x[0] + x[1] / 2, [-0.5, 0.5])]
    run = train(*table(x=x[0, :1500], y=labels[:1500]), *CROSSED)
    table("new.csv", x=x[0, 1500:])
    predictions = run.predict("new.csv", "--interval", "0.9")
    sets = predictions["classes"].str.split("|")
    covered = [label in each for label, each in zip(labels[1500:], sets.to_list(), strict=True)]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)
    assert sets.list.first().equals(predictions["prediction"])
    assert {1, 2} <= set(sets.list.len())


def test_a_level_takes_its_rank_among_the_held_out_scores():
    errors = ConformalScores(np.arange(1.0, 20)[:, None], np.ones(19), None, [])
    assert [errors.limits(level, None)[0] for level in (0.01, 0.5, 0.9, 0.95)] == [1, 10, 18, 19]
    with pytest.raises(UsageError, match=r"needs 99 held-out rows, .* of 19\.\s+.*at most 0\.95\."):
        errors.limits(0.99, None)


def test_what_cannot_be_given_is_refused_before_anything_is_read():
    run = train(noisy("t.csv", 100, 0), "dataset.target=y", *SMALL)
    assert "between 0 and 1, not 90" in refused("predict", run, "t.csv", "--interval", "90")
    assert "needs 99 held-out rows" in refused("predict", run, "t.csv", "--interval", "0.99")
    Path("broken.csv").write_text("nothing,useful\n1,2\n")
    Path("mine.csv").write_text("name,age\nAda,36\n")
    assert "--force" in refused("predict", run, "broken.csv", "-o", "mine.csv")
    mlpx("predict", run, "t.csv", "-o", "mine.csv", "--interval", "0.8", "--force")
    assert pl.read_csv("mine.csv").columns == ["prediction", "lower", "upper"]


def test_pixels_get_the_same_bounds_as_bytes_and_as_floats():
    generator = np.random.default_rng(0)
    images = generator.integers(0, 256, (1500, 2, 2), np.uint8)
    run = train(arrays(x=images, y=generator.normal(size=1500) * images[:, 0, 0]), *SMALL)
    arrays("floats.npz", x=images.astype(float))
    bounds = run.predict("floats.npz", "--interval", "0.9")
    np.testing.assert_allclose(bounds, run.predict("a.npz", "--interval", "0.9"), atol=1e-3)
    assert np.corrcoef(bounds["upper"] - bounds["lower"], images[:, 0, 0])[0, 1] > 0.5
