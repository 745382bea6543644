import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers.commands import SMALL, mlpx, refused, train
from helpers.repository import ROOT
from helpers.sample_data import arrays, churn, table

from mlpx.inference import shapley
from mlpx.inference.shapley import Shapley

EFFECTS = "^effect_.*$"


def explain(run, file, *flags):
    return pl.read_csv(mlpx("explain", run, file, *flags).out.encode(), infer_schema_length=None)


def total(reasons):
    return reasons["baseline"] + reasons.select(EFFECTS).sum_horizontal()


def enumerated(answer, row, background):
    """Shapley's own definition: the mean gain over every order of the columns."""
    columns, orders = len(row), list(itertools.permutations(range(len(row))))
    worth = {
        known: answer(np.where(known, row, background)).mean()
        for known in itertools.product([False, True], repeat=columns)
    }
    effects = np.zeros(columns)
    for order in orders:
        known = [False] * columns
        for column in order:
            before, known[column] = worth[tuple(known)], True
            effects[column] += worth[tuple(known)] - before
    return effects / len(orders)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A blend, with every type of column, whose training data has gone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("explained"))
        run = train(*churn(), "model=tabular_fast", "model.folds=2", "model.hidden=[8]", *SMALL[2:])
        mlpx("report", run)
        churn(rows=12, seed=1)
        return run, Path("t.csv").absolute()


@pytest.mark.slow
def test_effects_equal_an_enumeration_of_the_models_own_predictions():
    generator = np.random.default_rng(0)
    a, b, c = generator.normal(size=200), generator.normal(size=200), generator.integers(0, 3, 200)
    run = train(*table(a=a, b=b, c=np.array(list("pqr"))[c], y=a * b + c), *SMALL)
    stored = json.loads((run.path / "summary.json").read_text())["columns"]
    background = np.array([column["typical"] for column in stored]).T

    def answer(rows):
        table("mixed.csv", a=rows[:, 0], b=rows[:, 1], c=[" pqr"[int(n)] for n in rows[:, 2]])
        return run.predict("mixed.csv")["prediction"].to_numpy()

    table("one.csv", a=[1.5], b=[-0.7], c=["r"])
    reasons = explain(run, "one.csv")
    assert reasons.columns == ["prediction", "baseline", "effect_a", "effect_b", "effect_c"]
    expected = enumerated(answer, np.array([1.5, -0.7, 3]), background)
    np.testing.assert_allclose(reasons.select(EFFECTS).row(0), expected, atol=1e-6)
    assert not set(zip(a, b, strict=True)) & set(map(tuple, background[:, :2]))


@pytest.mark.parametrize(
    ("exact", "both_ways", "error"), [(7, 0, 1e-9), (0, 7, 0.05), (0, 0, 0.15)]
)
def test_the_estimates_come_near_the_exact_effects(monkeypatch, exact, both_ways, error):
    monkeypatch.setattr(shapley, "EXACT_COLUMNS", exact)
    monkeypatch.setattr(shapley, "BOTH_WAYS_COLUMNS", both_ways)
    monkeypatch.setattr(shapley, "BLOCK_CELLS", 500)
    generator = np.random.default_rng(0)
    background, rows = generator.normal(size=(32, 7)).round(), generator.normal(size=(3, 7)).round()
    weights = generator.normal(size=(6, 4)) / 2

    def answer(x):  # It never looks at the last column.
        return np.maximum(x[:, :6] @ weights, 0).sum(1)

    def inputs(x):
        return x[:, :5], x[:, 5:].astype(int)

    game = Shapley(inputs(background), (np.arange(5), np.arange(5, 7)), 7)
    starts = np.tile(answer(background), (3, 1))
    effects = game.effects(inputs(rows), lambda x, _: answer(np.hstack(x)), starts, answer(rows))
    expected = np.array([enumerated(answer, row, background) for row in rows])
    assert abs(effects - expected).mean() < error * abs(expected).mean()
    np.testing.assert_allclose(effects.sum(1), answer(rows) - starts.mean(), atol=1e-12)
    np.testing.assert_allclose(effects[:, 6], 0, atol=1e-12)


@pytest.mark.slow
def test_effects_sum_to_the_named_probability_whatever_the_other_rows(trained):
    run, file = trained
    reasons, predictions = explain(run, file, "--keep", "id"), run.predict(file)
    assert reasons.columns[:5] == ["id", "prediction", "class", "probability", "baseline"]
    assert reasons.columns[5:] == [f"effect_{n}" for n in ("size", "age", "plan", "town", "joined")]
    assert reasons["prediction"].equals(predictions["prediction"])
    assert set(reasons["class"]) == {"yes"}
    np.testing.assert_allclose(total(reasons), predictions["probability_yes"], atol=1e-12)
    pl.read_csv(file)[7].write_csv("one.csv")
    alone, other = explain(run, "one.csv"), explain(run, file, "--class", "NO")
    np.testing.assert_allclose(alone[:, 2:], reasons[7, 3:], atol=1e-6)
    np.testing.assert_allclose(
        other.select(EFFECTS), -reasons.select(EFFECTS).to_numpy(), atol=1e-6
    )


@pytest.mark.parametrize("column", ["age", "plan"])
def test_a_columns_curve_is_the_mean_of_what_predict_gives(trained, column):
    run, file = trained
    curve = explain(run, file, "--column", column)
    assert curve.columns == [column, "probability_yes"]
    for value, mean in curve[[0, -1]].rows():
        pl.read_csv(file).with_columns(pl.lit(value).alias(column)).write_csv("set.csv")
        assert run.predict("set.csv")["probability_yes"].mean() == pytest.approx(mean, abs=1e-6)


def test_the_report_draws_the_leading_columns(trained):
    page = (trained[0].path / "report.html").read_text()
    assert 'alt="size"' in page.partition("Partial dependence on the most important columns")[2]


def test_what_cannot_be_explained_is_refused_by_name(trained):
    assert 'no class "maybe"' in refused("explain", *trained, "--class", "maybe")
    assert 'Did you mean "size"' in refused("explain", *trained, "--column", "sise")
    assert "It is ignored" in refused("explain", *trained, "--column", "id")
    assert "--keep" in refused("explain", *trained, "--column", "size", "--keep", "id")


@pytest.mark.slow
def test_each_of_several_targets_can_be_explained():
    x, z = np.random.default_rng(0).normal(size=(2, 200))
    run = train(table(x=x, z=z, a=100 * x, b=5 - z)[0], "dataset.target=[a,b]", "model=perceptron")
    first, second = explain(run, "t.csv"), explain(run, "t.csv", "--target", "b")
    assert (set(first["target"]), set(second["target"])) == ({"a"}, {"b"})
    np.testing.assert_allclose(first["effect_x"], 100 * (x - x.mean()), atol=8)
    np.testing.assert_allclose(second.select(EFFECTS), np.c_[0 * z, z.mean() - z], atol=0.1)
    assert "--target" in refused("explain", run, "t.csv", "--class", "a")


@pytest.mark.slow
def test_images_are_explained_by_pixel_for_their_predicted_class():
    images = np.random.default_rng(0).integers(0, 256, (60, 17, 17), np.uint8)
    run = train(arrays(x=images, y=np.arange(60) % 3), *SMALL)
    arrays("bytes.npz", x=images[:1])
    arrays("floats.npz", x=images[:1].astype(float))
    reasons, predictions = explain(run, "bytes.npz"), run.predict("bytes.npz")
    assert reasons.select(EFFECTS).width == 17 * 17
    assert reasons["class"].equals(predictions["prediction"])
    np.testing.assert_allclose(total(reasons), predictions[:, 1:].max_horizontal(), atol=1e-12)
    np.testing.assert_allclose(explain(run, "floats.npz"), reasons, atol=1e-6)


@pytest.mark.parametrize("command", [["explain"], ["drift"], ["predict", "--interval", "0.9"]])
def test_an_old_folder_says_what_it_lacks(command):
    shutil.copytree(ROOT / "tests/runs/format_1/penguins", "old")
    complaint = refused(*command, "old/run", "old/penguins.csv")
    assert "too old" in complaint
    assert "mlpx train --from old/run" in complaint


@pytest.mark.slow
def test_several_labels_have_reasons_and_sets():
    u, v, noise = np.random.default_rng(0).normal(size=(3, 600))
    labels = {"a": u + noise > 0, "b": np.where(v + noise > 0, "yes", "no")}
    run = train(table(u=u, v=v, **labels)[0], "dataset.target=[a,b]", *SMALL)
    predictions, reasons = (
        run.predict("t.csv", "--interval", "0.9"),
        explain(run, "t.csv", "--class=b"),
    )
    assert reasons["prediction"].equals(predictions["prediction_b"])
    np.testing.assert_allclose(total(reasons), predictions["probability_b"], atol=1e-12)
    likeliest = predictions.select("^probability_.*$").max_horizontal()
    np.testing.assert_allclose(total(explain(run, "t.csv")), likeliest, atol=1e-12)
    has_a, has_b = (predictions["classes"].str.contains(name).to_numpy() for name in "ab")
    missed = (labels["a"] & ~has_a) | ((labels["b"] == "yes") & ~has_b)
    assert missed.mean() == pytest.approx(0.1, abs=0.05)


@pytest.mark.slow
def test_a_text_column_has_one_effect_and_leaves_no_words_in_the_summary():
    generator = np.random.default_rng(0)
    good, words = generator.random(200) < 0.5, generator.choice(list("abcdefghij"), (200, 6))
    notes = [
        f"{'lovely' if g else 'awful'} {' '.join(w)}" for g, w in zip(good, words, strict=True)
    ]
    run = train(
        *table(note=notes, x=generator.normal(size=200), y=good), "dataset.text=[note]", *SMALL
    )
    reasons = explain(run, "t.csv")
    np.testing.assert_allclose(total(reasons), reasons["probability"], atol=1e-12)
    assert abs(np.corrcoef(reasons["effect_note"], good)[0, 1]) > 0.9
    assert "lovely" not in (run.path / "summary.json").read_text()
    assert "free text" in refused("explain", run, "t.csv", "--column", "note")
    table("long.csv", note=[note * 3 for note in notes], x=generator.normal(size=200))
    assert "characters" in mlpx("drift", run, "long.csv", code=1).out
