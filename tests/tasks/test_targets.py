import numpy as np
import pytest
from helpers.commands import SMALL, prepared, refused, train
from helpers.sample_data import arrays, table

X = np.random.default_rng(0).normal(size=240).round(3)


def labelled(labels, *overrides):
    return prepared(*table(x=X, y=np.resize(labels, 240)), *overrides)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "classes", "positive"),
    [
        (["good", "good", "bad"], ["bad", "good"], "bad"),
        (["Yes", "Yes", "No"], ["No", "Yes"], "Yes"),
        (["TRUE", "TRUE", "FALSE"], ["FALSE", "TRUE"], "TRUE"),
        (["1", "1", "-1"], ["-1", "1"], "1"),
        (["2", "2", "1"], ["1", "2"], "1"),
        (["1.0", "1.0", "0.0"], ["0.0", "1.0"], "1.0"),
        (["20", "-1", "10", "3"], ["-1", "3", "10", "20"], None),
        (["007", "7", "08"], ["007", "7", "08"], None),
    ],
)
def test_classes_keep_their_spelling_in_sorted_order(labels, classes, positive):
    data = labelled(labels)
    targets = data.task
    assert targets.classes == classes
    assert (targets.positive is not None and classes[targets.positive]) == (positive or False)
    assert [classes[n] for n in data.train.truth] == list(
        np.resize(labels, 240)[data.train.positions]
    )


def test_the_positive_class_can_be_set():
    assert labelled(["good", "good", "bad"], "task.positive=good").task.positive == 1
    assert '"good"' in refused(
        "inspect", "dataset.path=t.csv", "dataset.target=y", "task.positive=god"
    )


def test_one_hot_labels_are_their_classes():
    classes = np.arange(240) % 3
    plain, one_hot = (prepared(arrays(x=X, y=y)) for y in (classes, np.eye(3)[classes]))
    np.testing.assert_array_equal(plain.train.truth, one_hot.train.truth)
    assert one_hot.task.classes == ["0", "1", "2"]


def test_blank_targets_are_left_out_and_counted():
    data = labelled(["1.5", "", "2.5", "NA", "4"])
    assert (data.record["left_out"], data.trained_row_count) == (96, 144)
    assert set(data.train.truth[:, 0]) == {1.5, 2.5, 4}


def test_auto_tells_ratings_from_prices():
    ratings = labelled([1, 2, 3, 4, 5])
    assert ratings.task.name == "multiclass"
    assert "task=regression overrules" in ratings.guesses[0]["reason"]
    assert labelled([1, 2, 3, 4, 5], "task=regression").task.name == "regression"
    assert labelled(np.arange(60) * 50).task.name == "regression"
    assert prepared(arrays(x=X, y=np.arange(240) % 40)).task.name == "multiclass"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "override", "message"),
    [
        (["a"], "task=auto", "one value only"),
        (["a", "b", "c"], "task=binary", "two classes"),
        (["a", "b"], "task=regression", 'line 2: "a" in "y" is not a number'),
        (X, "task=multiclass", "not classes"),
        ([f"name {n}" for n in range(240)], "task=auto", "not classes"),
        (X, "task.output=softplus", "cannot give"),
        (X, "task.class_weights=balanced", "no meaning"),
        (["a", "b"], "trainer.monitor=rmse", "for a binary task"),
        (["a", "b"], "dataset.categorical=y", "is the target"),
    ],
)
def test_a_task_that_the_data_contradicts_is_refused(labels, override, message):
    assert message in refused("inspect", *table(x=X, y=np.resize(labels, 240)), override)


@pytest.mark.slow
def test_every_class_trains_and_has_a_column():
    run = train(*table(x=X[:204], y=["a"] * 100 + ["b"] * 100 + ["c"] * 3 + ["d"]), *SMALL)
    assert min(run.result["target"]["counts"]) == 1
    assert run.predict("t.csv").columns == ["prediction", *(f"probability_{c}" for c in "abcd")]


def test_rare_positives_show_the_baseline_and_draw_a_warning():
    noise = np.random.default_rng(0).normal(size=1000)
    run = train(*table(x=noise, y=np.arange(1000) % 50 == 0), *SMALL)
    assert all(word in run.out for word in ("precision", "recall", "majority baseline"))
    assert 'only ever predicts "false"' in run.err


@pytest.mark.slow
def test_the_targets_size_and_shape_do_not_matter():
    y = 2 * X + 10
    runs = [train(arrays(x=X, y=each), *SMALL) for each in (y, y[:, None] * 1e9, y * 1e-9, y + 1e9)]
    for run, unit in zip(runs, (1, 1e9, 1e-9, 1), strict=True):
        assert run.result["test"]["r2"] == pytest.approx(runs[0].result["test"]["r2"], abs=1e-4)
        assert run.result["test"]["rmse"] / unit == pytest.approx(
            runs[0].result["test"]["rmse"], rel=1e-3
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values", "task"),
    [
        ("y", range(1, 6), "multiclass"),
        ("y", range(26), "multiclass"),
        ("y", range(3, 10), "regression"),
        ("y", [0, 1, 2, 3, 4, 5, 9], "regression"),
        ("stars", [10, 20, 30, 40, 500], "multiclass"),
        ("visits", range(9), "regression"),
        ("education", range(12, 19), "regression"),
        ("upgrade_count", range(8), "regression"),
        ("upgrade_count", range(4), "regression"),
        ("class_size", range(15, 35), "regression"),
        ("digit", range(10), "multiclass"),
        ("Cover_Type", range(10, 80, 10), "multiclass"),
        ("label", range(100, 300), "multiclass"),
    ],
)
def test_whole_numbers_are_classes_if_they_are_few_or_named_or_numbered_so(name, values, task):
    path, _ = table(x=np.resize(X, 1000), z=np.sin(range(1000)), **{name: np.resize(values, 1000)})
    assert prepared(path, f"dataset.target={name}", "model=mlp").task.name == task


@pytest.mark.parametrize(
    ("name", "y", "typed", "floor"),
    [
        ("price", X + 30, "null", True),
        ("y", X.clip(0), "null", True),
        ("y", np.exp(3 * X), "null", True),
        ("y", abs(X) + 0.01, "null", False),
        ("margin", X.clip(0), "null", False),
        ("price", X, "null", False),
        ("price", X + 30, "false", False),
        ("margin", X + 30, "true", True),
    ],
)
def test_predictions_stop_at_zero_for_amounts_and_for_piles_at_zero(name, y, typed, floor):
    path, _ = table(x=X, **{name: y})
    task = prepared(path, f"dataset.target={name}", f"task.non_negative={typed}", "model=mlp").task
    assert (task.predictions(np.array([[-1000.0]])).predicted == 0) == floor
