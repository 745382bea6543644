import json
from itertools import product
from pathlib import Path

import jax
import numpy as np
import pytest
import yaml
from helpers.commands import RANDOM, SMALL, mlpx, refused, train
from helpers.repository import options
from helpers.sample_data import arrays, churn, table
from sklearn import metrics as sk

pytestmark = pytest.mark.slow

OVERFIT = (*RANDOM, "dataset.labels=noise", "model.hidden=[64]", "optimizer.learning_rate=0.02")


@pytest.mark.usefixtures("optimised")
def test_mnist_from_one_command():
    outcome = mlpx("train", "model=mnist_mlp", "optimizer=adam")
    (folder,) = Path("outputs").iterdir()
    result = json.loads((folder / "result.json").read_text())
    assert result["test"]["accuracy"] >= 0.975
    assert result["rows"] == {"train": 54_000, "validation": 6_000, "test": 10_000}
    assert (result["format"], result["status"], result["devices"]) == (3, "finished", 1)
    assert "784-256-128-10, relu, 235,146 parameters" in outcome.err
    assert yaml.safe_load((folder / "config.yaml").read_text())["model"]["hidden"] == [256, 128]
    line = json.loads((folder / "metrics.jsonl").read_text().splitlines()[0])
    assert set(line) == {"epoch", "step", "learning_rate", "seconds"} | {
        f"{part}_{name}" for part in ("train", "validation") for name in ("loss", "accuracy")
    }
    mlpx("evaluate", "latest", "--require", "accuracy>=0.97")
    assert (
        "accuracy>=0.999 is not met"
        in mlpx("evaluate", "latest", "--require", "accuracy>=0.999", code=1).err
    )


@pytest.mark.parametrize(
    ("overrides", "metric", "low", "high"),
    [
        (["experiment=mnist_sigmoid"], "accuracy", 0.9247 - 0.008, 0.9247 + 0.008),
        (["experiment=mnist_normal_init"], "accuracy", 0.977 - 0.006, 0.977 + 0.006),
        (["experiment=binary_dropout"], "accuracy", 0.35, 0.65),
        (["experiment=binary_dropout", "dataset.labels=learnable"], "accuracy", 0.8, 1),
        (["experiment=multiclass_nesterov"], "accuracy", 0, 0.2),
        (["experiment=multiclass_nesterov", "dataset.labels=learnable"], "accuracy", 0.4, 1),
        (["experiment=regression_demo"], "r2", 0.9, 1),
    ],
)
@pytest.mark.usefixtures("optimised")
def test_reference_experiments(overrides, metric, low, high):
    result = train(*overrides).result
    assert low <= result["test"][metric] <= high
    assert result["best_epoch"] == result["epochs"] == result["plan"]["epochs"]


def test_smoke_fails_when_nothing_is_learnt():
    train("experiment=smoke")
    assert "is not met" in train("experiment=smoke", "optimizer.learning_rate=0", code=1).err


@pytest.mark.parametrize(
    ("model", "optimizer"),
    [
        *product(["mlp", "perceptron"], options("optimizer")),
        *product(["tabular_fast"], ["auto", "sgd", "muon", "schedule_free"]),
    ],
)
def test_every_model_learns_with_every_optimizer(model, optimizer):
    data = "dataset=random", "dataset.rows=200", "dataset.features=4", "dataset.classes=0"
    more = ["model.folds=2"] * ("tab" in model)
    # Lion's own rate is for networks. A linear model's few weights have farther to go.
    more += ["optimizer.learning_rate=0.003"] * ((model, optimizer) == ("perceptron", "lion"))
    run = train(*data, f"model={model}", f"optimizer={optimizer}", *more)
    assert run.result["test"]["r2"] > 0.85


def test_a_seed_fixes_every_bit_and_from_repeats_it():
    noisy = *churn(), *SMALL, "model.dropout=0.2", "model.members=2"
    first = train(*noisy)
    assert first.bits == train(*noisy).bits == train("--from", first).bits
    assert first.bits != train("--from", first, "seed=1").bits


def test_from_takes_new_groups_and_works_in_another_folder(monkeypatch):
    first = train(*churn(), *SMALL, "optimizer.learning_rate=0.5e-2")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    config = train("--from", first, "optimizer=sgd").result["config"]
    assert (config["optimizer"]["learning_rate"], config["model"]["hidden"]) == (0.05, [16])


@pytest.mark.parametrize("batch", [1, 254, "full", 10**6])
def test_any_batch_size_trains_and_scores_exactly(batch):
    x = np.random.default_rng(0).normal(size=(900, 3))
    y = (x.sum(1) > 0) * 1
    data = arrays(x_train=x[:300], y_train=y[:300], x_test=x[300:], y_test=y[300:])
    run = train(data, *SMALL, f"trainer.batch_size={batch}", "optimizer=sgd")
    assert run.history[-1]["train_loss"] < run.history[0]["train_loss"]
    predictions, test = run.predict("a.npz"), run.result["test"]
    assert test["accuracy"] == sk.accuracy_score(y[300:], predictions["prediction"])
    assert test["log_loss"] == pytest.approx(sk.log_loss(y[300:], predictions["probability_1"]))
    assert run.evaluate() == test | {"rows": 600}


@pytest.mark.parametrize(("monitor", "pick"), [("loss", min), ("roc_auc", max)])
def test_the_best_epoch_is_final(monitor, pick):
    run = train(
        *OVERFIT, "trainer.epochs=30", "trainer.patience=null", f"trainer.monitor={monitor}"
    )
    scores = [line[f"validation_{monitor}"] for line in run.history]
    assert run.result["best_epoch"] == scores.index(pick(scores)) + 1 < 30
    assert run.result["validation"][monitor] == pick(scores)


@pytest.mark.parametrize(("patience", "waited"), [(0, 1), (3, 3)])
def test_early_stopping(patience, waited):
    result = train(*OVERFIT, "trainer.epochs=99", f"trainer.patience={patience}").result
    assert result["epochs"] == result["best_epoch"] + waited


@pytest.mark.parametrize("more", ["optimizer=sgd", "model.activation=tanh", "model.hidden=[]"])
def test_divergence_is_named(more):
    run = train(*RANDOM, "optimizer.learning_rate=1e12", more, code=1)
    assert run.result["status"] == "diverged"
    assert "diverged in epoch 1" in run.err
    assert "has no model" in refused("evaluate", run)


def test_class_weights_raise_recall_and_leave_probabilities_true():
    x, noise = np.random.default_rng(0).normal(size=(2, 6000))
    rare = x + noise > 2.3
    common = *table(x=x, y=rare), *SMALL, "trainer.epochs=8"
    plain, tuned = train(*common), train(*common, "task.threshold=auto")
    weighted = train(*common, "task.class_weights=balanced", "task.label_smoothing=0.1")
    assert weighted.result["test"]["recall"] > plain.result["test"]["recall"] + 0.3
    assert weighted.predict("t.csv")["probability_true"].mean() == pytest.approx(
        rare.mean(), abs=0.01
    )
    assert tuned.result["validation"]["f1"] > plain.result["validation"]["f1"]
    predictions = tuned.predict("t.csv")
    threshold = tuned.result["decision"]["threshold"]
    assert (predictions["prediction"] == (predictions["probability_true"] >= threshold)).all()


def test_sample_weights_decide_what_is_learnt():
    x, sign = np.random.default_rng(0).normal(size=600), np.resize([1, -1], 600)
    run = train(*table(x=x, w=(sign > 0) * 2, y=x * sign), "model=perceptron", "dataset.weight=w")
    np.testing.assert_allclose(run.predict("t.csv")["prediction"], x, atol=0.05)


def test_devices_share_batches_of_any_size():
    common = (
        *churn(rows=301),
        *SMALL,
        "trainer.batch_size=35",
        "model.dropout=0.2",
        "model.norm=batch",
    )
    one, four = (
        train(*common, "optimizer=sgd", "trainer.device=cpu", f"trainer.devices={n}")
        for n in (1, 4)
    )
    assert four.result["devices"] == 4
    assert four.result["test"] == pytest.approx(one.result["test"], abs=1e-5)
    for name, array in one.weights.items():
        np.testing.assert_allclose(four.weights[name], array, atol=1e-5)


def test_absent_devices_and_oversized_models_are_refused():
    assert "[tpu]" in refused("train", *RANDOM, "trainer.device=tpu")
    assert jax.default_backend() == "gpu" or "[cuda]" in refused(
        "train", *RANDOM, "trainer.device=gpu"
    )
    assert "JAX finds" in refused("train", *RANDOM, "trainer.devices=99")
    assert "1,000,009,000,001 parameters" in refused(
        "train", *RANDOM, "model.hidden=[1000000,1000000]"
    )
    assert not Path("outputs").exists()


def test_bfloat16_keeps_float32_weights():
    full, half = (train(*RANDOM, f"trainer.precision={name}") for name in ("float32", "bfloat16"))
    assert {array.dtype.name for array in half.weights.values()} == {"float32"}
    assert 0 < abs(half.result["test"]["loss"] - full.result["test"]["loss"]) < 0.01


def test_data_past_memory_trains_from_disk_in_blocks():
    common = *churn(rows=3000), *SMALL, "trainer.epochs=8"
    inside, outside = train(*common), train(*common, "dataset.memory_gb=0.0002")
    assert 1 < outside.result["plan"]["block_batches"] < 10
    assert (outside.path / "encoder.json").read_text() == (inside.path / "encoder.json").read_text()
    assert outside.result["test"]["loss"] == pytest.approx(inside.result["test"]["loss"], abs=0.03)
    assert outside.history[0]["train_loss"] == pytest.approx(
        inside.history[0]["train_loss"], abs=0.02
    )


def test_tensorboard_reads_the_events():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = train(*RANDOM, "trainer.tensorboard=true")
    events = EventAccumulator(str(run.path / "tensorboard")).Reload().Scalars("validation_loss")
    assert [e.step for e in events] == [1, 2, 3, 4]
    assert [e.value for e in events] == pytest.approx(
        [line["validation_loss"] for line in run.history]
    )


@pytest.mark.parametrize(
    ("override", "told"),
    [
        ("dataset.split=random", "(at random, stratified by class)"),
        ("dataset.split=ordered", "(in order of the file)"),
        ("dataset.order_by=joined", '(in order of "joined")'),
        ("dataset.group=town", '(by "town")'),
    ],
)
def test_the_split_is_told(override, told):
    assert told in mlpx("inspect", *churn(), override).out


@pytest.mark.parametrize("validation_weighted", [True, False])
def test_calibration_does_not_undo_sample_weights(validation_weighted):
    x, noise = np.random.default_rng(0).normal(size=(2, 6000))
    rare = x + noise > 2
    weights = {"w": 1 + 11 * rare}
    table("v.csv", x=x + 1e-3, y=rare, **weights if validation_weighted else {})
    common = *table(x=x, y=rare, **weights), *SMALL, "dataset.validation_path=v.csv"
    run = train(*common, "dataset.weight=w", "task.label_smoothing=0.1", "optimizer=sgd")
    assert run.result["decision"]["offsets"] is not None
    assert run.result["test"]["recall"] > 0.75  # Without the weights it is 0.


def test_equal_sample_weights_change_no_prediction():
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    common = *table(x=x, w=np.ones(1500), y=x + noise > 2), *SMALL, "task.label_smoothing=0.1"
    plain, weighted = train(*common), train(*common, "dataset.weight=w")
    np.testing.assert_allclose(
        *(run.predict("t.csv")["probability_true"] for run in (plain, weighted)), atol=1e-4
    )


def test_few_validation_rows_draw_a_warning():
    assert "with 6 validation rows" in mlpx("inspect", *churn(rows=40), *SMALL).err
    assert "validation rows" not in mlpx("inspect", *churn()).err


def test_a_run_that_cannot_save_its_predictions_has_no_scores():
    Path("r/predictions.safetensors").mkdir(parents=True)
    mlpx("train", *RANDOM, "hydra.run.dir=r", code=1)
    result = json.loads(Path("r/result.json").read_text())
    assert (result["status"], result["test"]) == ("failed", {})
