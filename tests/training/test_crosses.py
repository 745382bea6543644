"""A pair of columns is crossed where its grid predicts the target, and in no other table."""

import numpy as np
import onnxruntime
import pytest
from helpers.commands import mlpx, prepared, train
from helpers.sample_data import table

ROWS = 4000
QUICK = "model=tabular_fast", "model.folds=2", "model.kinds=null", "optimizer.learning_rate=0.01"


def days():
    """Each day of the year has an effect of its own, and the noise is a third of that."""
    generator = np.random.default_rng(0)
    month, day = generator.integers(1, [13, 32], (ROWS, 2)).T
    other, noise = generator.normal(size=(2, ROWS))
    effects = generator.normal(0, 3, (13, 32))
    months = np.array([f"m{n}" for n in month])
    return {"season": months, "nth": day, "other": other, "y": effects[month, day] + other + noise}


def crossed(*overrides):
    encoder = prepared(*overrides, *QUICK).encoder
    names = [name for part in encoder.input_columns for name in part]
    return [{names[position] for position in pair} for pair in encoder.crosses]


def test_every_fold_finds_a_pair_with_an_effect_in_each_cell():
    assert crossed(*table(**days())) == [{"season", "nth"}] * 2
    assert crossed(*table(**days()), "model.cross=false") == []


@pytest.mark.parametrize("target", [lambda a, b: 0, np.multiply, lambda a, b: np.sin(9 * a) + b])
def test_noise_and_smooth_or_additive_effects_need_no_cross(target):
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, ROWS))
    assert crossed(*table(a=a, b=b, c=c, y=target(a, b) + noise / 3)) == []


def test_held_out_rows_do_not_influence_their_folds_pair():
    columns = days()
    first, _ = prepared(*table(**columns), *QUICK).split.folds
    columns["y"][first.train] = np.random.default_rng(0).normal(0, 3, len(first.train))
    assert crossed(*table(**columns)) == [set(), {"season", "nth"}]


def test_many_noisy_columns_do_not_crowd_out_the_pair():
    columns, noise = days(), np.random.default_rng(1).normal(size=(25, ROWS))
    columns["y"] += columns["nth"] / 10
    rows = table(**columns, **{f"x{n}": values for n, values in enumerate(noise)})
    assert crossed(*rows) == [{"season", "nth"}] * 2


def test_neither_a_leak_nor_blank_labels_hide_the_pair():
    columns = days()
    label, blank = columns.pop("y") > 0, np.random.default_rng(1).random(ROWS) < 0.3
    assert crossed(*table(**columns, leak=label * 7 + 1, y=label)) == [{"season", "nth"}] * 2
    rows = table(
        **columns, p=np.where(blank, np.nan, label), y=np.where(blank[::-1], np.nan, label)
    )
    assert crossed(*rows, "dataset.target=[p,y]") == [{"season", "nth"}] * 2


def test_no_cross_is_announced_if_no_variant_takes_it():
    off = [f"+model.kinds.{name}.model.cross=false" for name in ("soft", "narrow")]
    assert not prepared(*table(**days()), "model=tabular_fast", *off).encoder.crosses


def test_a_split_by_time_or_group_has_no_cross():
    rows = table(**days(), shop=np.arange(ROWS) % 50)
    assert crossed(*rows, "dataset.split=ordered") == crossed(*rows, "dataset.group=shop") == []


@pytest.mark.slow
def test_a_cross_lowers_the_error_and_is_exported_and_fine_tuned():
    columns = days()
    run = train(*table(**columns), *QUICK)
    assert 'crossed in a grid: "nth" by "season" (model.cross=false overrules)' in run.err
    assert run.result["test"]["rmse"] < 1.4  # Without the cross it is over 2.
    predicted = run.predict("t.csv")["prediction"]
    assert (predicted - columns["y"]).std() < 1.1

    mlpx("export", run, "-o", "m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    feed = {n: columns[n].astype(object if n == "season" else float) for n in list(columns)[:3]}
    np.testing.assert_allclose(session.run(None, feed)[0].ravel(), predicted, atol=1e-3)

    tuned = train(f"model.init_from={run}", "trainer.epochs=1")
    assert (tuned.predict("t.csv")["prediction"] - columns["y"]).std() < 1.2
