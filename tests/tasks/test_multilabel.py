"""Several yes/no targets: how they are found, trained on, scored and written."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
from helpers.commands import SMALL, VARIANTS, mlpx, prepared, refused, train
from helpers.sample_data import arrays, table
from sklearn import metrics as sk

from mlpx.tasks.label_predictions import LabelPredictions
from mlpx.tasks.metrics import score
from mlpx.tasks.multilabel import Multilabel

ROWS = 600
X = np.random.default_rng(0).normal(size=(ROWS, 3)).round(3)
Y = X + np.random.default_rng(1).normal(0, 0.3, X.shape) > [0, 0.5, 1]
QUICK = ("optimizer.learning_rate=0.03",)


def labelled(a, b, c, name="t.csv"):
    path, _ = table(name, u=X[:, 0], v=X[:, 1], w=X[:, 2], a=a, b=b, c=c)
    return path, "dataset.target=[a,b,c]"


def spelt(place, no, yes):
    return np.where(Y[:, place], yes, no)


@pytest.mark.slow
def test_a_cross_fitted_model_predicts_in_the_users_words_and_exports_alike():
    blank = np.arange(ROWS) % 3 == 0
    partly = np.where(blank, "NA", spelt(2, "0", "1"))
    run = train(
        *labelled(spelt(0, "No", "Yes"), spelt(1, "FALSE", "TRUE"), partly), *VARIANTS, *QUICK
    )
    result = run.result
    assert (result["task"], result["learnt_rows"]) == ("multilabel", ROWS)
    assert [each["rows"] for each in result["labels"].values()] == [ROWS, ROWS, 400]
    assert all(each["roc_auc"] > 0.9 for each in result["labels"].values())
    assert all(low <= result["test"][k] <= high for k, (low, high) in result["interval"].items())
    assert "yes rows" in run.out

    text = mlpx("predict", run, "t.csv").out
    predictions = pl.read_csv(text.encode(), infer_schema=False)
    for place, (name, yes) in enumerate({"a": "Yes", "b": "TRUE", "c": "1"}.items()):
        chosen = predictions[f"prediction_{name}"] == yes
        assert chosen.equals(
            predictions[f"probability_{name}"].cast(float) >= 0.5, check_names=False
        )
        assert np.mean(chosen.to_numpy() == Y[:, place]) > 0.85

    mlpx("export", run, "-o", "m.onnx", "task.costs={b:4}")
    session = onnxruntime.InferenceSession("m.onnx")
    chosen, probabilities = session.run(None, {name: X[:, n] for n, name in enumerate("uvw")})
    expected = predictions.select("^probability_.*$").cast(float).to_numpy()
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)
    np.testing.assert_array_equal(chosen, probabilities >= np.float32([0.5, 0.2, 0.5]))

    labelled(Y[:, 0], spelt(1, "no", "yes"), Y[:, 2], "new.csv")  # Other words mean the same.
    assert run.evaluate("new.csv")["accuracy"] > 0.85
    labelled(Y[:, 0], spelt(1, "no", "maybe"), Y[:, 2], "new.csv")
    assert '"maybe" in "b" is neither yes nor no' in refused("evaluate", run, "new.csv")
    mlpx("report", run)
    assert "Scores for each label" in (run.path / "report.html").read_text()


def test_metrics_equal_scikit_learns_and_pass_over_blanks():
    truth, probabilities = Y.astype(np.int8), 1 / (1 + np.exp(-X))
    chosen = (probabilities > 0.6).astype(np.int8)
    expected = {
        "accuracy": 1 - sk.hamming_loss(truth, chosen),
        "exact_match": sk.accuracy_score(truth, chosen),
        "precision": sk.precision_score(truth, chosen, average="macro"),
        "recall": sk.recall_score(truth, chosen, average="macro"),
        "f1": sk.f1_score(truth, chosen, average="macro"),
        "micro_f1": sk.f1_score(truth, chosen, average="micro"),
        "roc_auc": sk.roc_auc_score(truth, probabilities),
        "average_precision": sk.average_precision_score(truth, probabilities),
        "log_loss": sk.log_loss(truth.ravel(), probabilities.ravel()),
        "cost": ((truth > chosen) @ [5, 1, 2] + (truth < chosen).sum(1)).mean(),
    }
    predictions = LabelPredictions(truth, chosen, probabilities, costs=[5, 1, 2])
    assert score(predictions, expected) == pytest.approx(expected)
    # A label that is blank throughout changes no score, whatever is answered for it.
    wider = (
        np.c_[a, np.full(ROWS, v)] for a, v in ((truth, -1), (chosen, 1), (probabilities, 0.9))
    )
    assert score(LabelPredictions(*wider, costs=[5, 1, 2, 9]), expected) == pytest.approx(expected)


@pytest.mark.parametrize("loss", Multilabel.losses)
def test_a_blank_label_is_in_no_loss(loss):
    task = prepared(*labelled(*Y.T), "model=mlp", f"task.loss={loss}").task
    targets = np.float32([[1, -1, 0]] * 2)
    first, second = task.loss(np.log([[0.8, 0.1, 0.3], [0.8, 0.9, 0.3]]), targets)
    by_hand = -np.log(0.8 * 0.7) if loss == "cross_entropy" else 0.2**2 + 0.3**2
    assert first == second == pytest.approx(by_hand / 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("third", "asked", "task"),
    [
        (Y[:, 2] * 1.0, "auto", "multilabel"),
        (spelt(2, "n", "Y"), "auto", "multilabel"),
        (Y[:, 2] * 1, "regression", "regression"),
        (Y[:, 2] * 2, "auto", "regression"),
        (np.r_[Y[:-1, 2], 0.5], "auto", "regression"),
    ],
)
def test_only_yes_no_columns_are_labels(third, asked, task):
    assert prepared(*labelled(*Y.T[:2] * 1, third), f"task.name={asked}").task.name == task


def test_arrays_are_labels_unless_they_are_one_hot():
    one_hot = np.eye(3)[X.argmax(1)]
    assert prepared(arrays(x=X, y=one_hot)).task.name == "multiclass"
    assert prepared(arrays(x=X, y=one_hot), "task=multilabel").task.name == "multilabel"
    assert prepared(arrays(x=X, y=Y * 1), "task=regression").task.name == "regression"
    few = Y.sum(1) < 2  # By themselves, these test rows would look one-hot.
    run = train(arrays(x_train=X[~few], y_train=Y[~few], x_test=X[few], y_test=Y[few]), *SMALL)
    assert run.result["rows"]["test"] == few.sum()
    assert run.evaluate("a.npz")["f1"] == pytest.approx(run.result["test"]["f1"])
    assert run.predict("a.npz")["prediction_y0"].dtype == pl.Boolean


def test_a_rare_label_reaches_every_part_and_an_absent_one_is_named():
    rare = np.arange(ROWS) % 60 == 7
    data = prepared(*labelled(Y[:, 0], rare, ["No"] * ROWS), "model=mlp")
    assert all(part.truth[:, 1].any() for part in (data.train, data.validation, data.test))
    assert data.task.words[2] == ["No", "Yes"]
    assert '"c"' in str(*data.task.setting_warnings(1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("third", "override", "message"),
    [
        (spelt(2, "no", "maybe"), "task=multilabel", '"maybe" in "c" is neither yes nor no'),
        (spelt(2, "", "yes"), "task=auto", "A blank means unknown"),
        (Y[:, 2], "task.class_weights=balanced", "no meaning"),
        (Y[:, 2], "task.costs={d:2}", "The labels: a, b, c"),
        (Y[:, 2], "task=binary", "takes one target column"),
    ],
)
def test_refusals(third, override, message):
    assert message in refused("inspect", *labelled(*Y.T[:2], third), override)


def test_one_target_is_not_several():
    assert "two or more" in refused("inspect", *table(x=X[:, 0], y=Y[:, 0]), "task=multilabel")
