"""What the default model for tables must get right, where its parts could mislead it."""

import numpy as np
import pytest
from helpers.commands import mlpx, train
from helpers.sample_data import table

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("optimised")]
QUICK = "model=tabular_fast", "model.folds=2"


def test_it_follows_a_skewed_column_and_withstands_an_outlier():
    generator = np.random.default_rng(0)
    area, other = generator.lognormal(0, 1.5, 1500), generator.normal(size=1500)
    pools = np.arange(1500) % 2
    price = 2 * area + other + 5 * pools
    other[::200] *= 1000
    run = train(*table(area=area, other=other, pools=pools, y=price), *QUICK)
    assert "extrapolated into a long tail: area (" in run.err
    table("new.csv", area=[1, 1, 1e7, 40, 80], other=[1e5, 0, 0, 0, 0], pools=[0, 500, 0, 0, 0])
    slip, two_valued, far, *large = run.predict("new.csv")["prediction"]
    assert abs(slip - 2) < 5 and abs(two_valued - 7) < 5
    assert price.max() * 0.9 < far < price.max() * 2
    assert large == pytest.approx([80, 160], rel=0.1)


def test_it_follows_a_noisy_drift_that_shares_the_target():
    noise, other, error = np.random.default_rng(0).normal(size=(3, 1500))
    drift, other = np.arange(1500) / 10 + 2 * noise, 20 * other
    rows = table(drift=drift, other=other, y=drift + other + error)
    run = train(*rows, "dataset.split=ordered", "model=tabular_fast")
    assert "extrapolated as a linear trend: drift, other (" in run.err
    assert run.result["test"]["rmse"] < 4  # With a clip and bins it is over 7.


def test_a_rare_class_has_no_floor_under_its_probabilities():
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=(2, 8000))
    probabilities = 1 / (1 + np.exp(7 - 2 * a + b))
    run = train(*table(a=a, b=b, y=generator.random(8000) < probabilities), *QUICK)
    found = run.predict("t.csv")["probability_true"].to_numpy()
    assert np.median(probabilities) < 0.001
    assert np.median(found) < 0.003  # With equal smoothing it is 0.007.
    assert found.mean() == pytest.approx(probabilities.mean(), rel=0.35)


def test_a_straight_relation_goes_on_and_a_bent_one_is_not_taken_for_it():
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 600))
    run = train(*table(a=a, b=b, c=c, y=20 + 3 * a + np.tanh(2 * b) + 0.3 * noise), *QUICK)
    assert "extrapolated as a linear trend: a (" in run.err
    table("new.csv", a=[10], b=[0], c=[0])
    assert run.predict("new.csv")["prediction"][0] == pytest.approx(50, abs=4)
    assert '"a" is far from the training range' in mlpx("predict", run, "new.csv").err
