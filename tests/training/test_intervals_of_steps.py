"""trainer.eval_every and trainer.snapshot_every, and the models that open other weights."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import RANDOM, VARIANTS, Run, mlpx, refused, stopped_at_write, train
from helpers.sample_data import churn
from safetensors.numpy import load_file

import mlpx as library

# An epoch has 16 steps.
NOISY = (*RANDOM, "model.dropout=0.2", "trainer.keep=last", "optimizer.schedule=cosine")
STREAMED = ("dataset.memory_gb=0.00002", "dataset.rows=2000", "trainer.epochs=2")


def assert_same(weights, others, tolerance=1e-6):
    for name, array in weights.items():
        np.testing.assert_allclose(others[name], array, atol=tolerance, err_msg=name)


def snapshot(run, step):
    return load_file(run.path / f"checkpoints/step_{step}.safetensors")


@pytest.mark.slow
@pytest.mark.parametrize(
    "more",
    [
        (),
        ("trainer.batch_size=full", "trainer.epochs=1100"),
        STREAMED,
        (*STREAMED, "dataset.memory_gb=0.00008", "trainer.batch_size=16"),
    ],
)
def test_looking_at_a_run_does_not_change_it(more):
    usual = train(*NOISY, *more, "trainer.patience=null")
    assert bool(usual.result["plan"]["block_batches"]) == (STREAMED[0] in more)
    for looks in (
        ("trainer.eval_every=1050",),
        ("trainer.eval_every=7", "trainer.snapshot_every=log"),
    ):
        run = train(*NOISY, *more, *looks)
        assert_same(usual.weights, run.weights, 1e-4)
        assert [run.result[key] for key in ("epochs", "steps")] == [
            usual.result[key] for key in ("epochs", "steps")
        ]
    assert [line["step"] for line in run.history] == [
        *range(7, usual.result["steps"], 7),
        usual.result["steps"],
    ]


@pytest.mark.slow
def test_the_training_loss_is_the_mean_since_the_last_evaluation():
    run = train(*NOISY, "dataset.rows=301", "trainer.eval_every=24", "trainer.log_every=1")
    steps = [json.loads(line) for line in (run.path / "steps.jsonl").read_text().splitlines()]
    assert [(line["step"], line["epoch"]) for line in steps] == [
        (n + 1, n // 16 + 1) for n in range(64)
    ]
    assert run.history[1]["train_loss"] == pytest.approx(np.mean([s["loss"] for s in steps[24:48]]))


@pytest.mark.slow
def test_log_spaced_steps_start_at_0_and_are_drawn():
    run = train(
        *NOISY, "trainer.max_steps=30", "trainer.eval_every=log", "trainer.diagnostics=true"
    )
    history = library.load(run.path).history
    assert history["step"].to_list() == [0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 30]
    assert history["train_loss"][0] is None
    assert "the weights are from step 30" in run.out
    mlpx("report", run)
    mlpx("report", run, "-o", "c.svg")
    assert ">step<" in Path("c.svg").read_text()
    mlpx("report", run, "-o", "d.svg", "--x", "epoch", "--log", "y")
    assert ">epoch<" in Path("d.svg").read_text()


def test_a_typed_patience_counts_evaluations():
    run = train(*RANDOM, "optimizer.learning_rate=0", "trainer.eval_every=3", "trainer.patience=2")
    assert [run.result[key] for key in ("ended_by", "steps", "best_step")] == ["patience", 9, 3]


@pytest.mark.slow
@pytest.mark.parametrize("writes", [6, 14, 23])
def test_it_resumes_in_the_middle_of_an_epoch(monkeypatch, writes):
    settings = (
        *NOISY,
        "trainer.eval_every=log",
        "trainer.snapshot_every=5",
        "optimizer=schedule_free",
    )
    whole, broken = train(*settings), stopped_at_write(monkeypatch, writes, *settings)
    mlpx("resume", broken)
    assert broken.bits == whole.bits
    for step in (0, 5, 60, 64):
        assert_same(snapshot(whole, step), snapshot(broken, step), 0)


@pytest.mark.slow
def test_an_extended_run_goes_on_where_it_stopped():
    settings = *RANDOM[:-1], "trainer.keep=last", "trainer.eval_every=10"
    run = train(*settings, "trainer.max_steps=21")
    mlpx("resume", run, "trainer.max_steps=27")
    assert [line["step"] for line in run.history] == [10, 20, 21, 27]
    assert_same(train(*settings, "trainer.max_steps=27").weights, run.weights)


@pytest.mark.slow
def test_stacked_trials_keep_their_own_intervals():
    swept = "trainer.eval_every=5,24", "trainer.snapshot_every=9,20", "sweep.placement=stacked"
    mlpx("train", "-m", *NOISY, *swept, "hydra.sweep.dir=s")
    alone = train(*NOISY, "trainer.snapshot_every=1")
    for number, step in enumerate((18, 40, 45, 20)):
        trial = Run(Path(f"s/{number}"))
        assert_same(alone.weights, trial.weights, 1e-4)
        assert_same(snapshot(alone, step), snapshot(trial, step), 1e-4)


@pytest.mark.slow
def test_a_snapshot_opens_wherever_a_run_does():
    settings = *churn(), "model=mlp", "trainer.keep=last", "task.calibrate=false"
    run = train(*settings, "trainer.max_steps=20", "trainer.snapshot_every=5")
    short, early = train(*settings, "trainer.max_steps=10"), Run(Path(f"{run}@10"))
    assert early.evaluate() == pytest.approx(short.evaluate())
    assert early.predict("t.csv").equals(short.predict("t.csv"))
    for command in (["export", "-o", "m.onnx"], ["explain", "t.csv"], ["report"], ["compare", run]):
        mlpx(command[0], early, *command[1:])
    again = train(f"model.init_from={early}", "optimizer.learning_rate=0", "trainer.epochs=1")
    assert_same(short.weights, again.weights)
    assert_same(short.weights, Run(library.load(str(early)).save("saved").path).weights)
    assert "model.init_from" in refused("train", "--from", early)
    ranked = mlpx("compare", run, early, f"{run}@20", "saved", "--metric", "loss").out
    assert all(name in ranked for name in ("@10", "@20", "saved"))
    assert early.evaluate("task.threshold=0")["recall"] == 1
    assert "It has: 0, 5, 10, 15, 20" in refused("evaluate", f"{run}@7")
    assert "model.init_from" in refused("resume", early)
    assert "snapshot at step 10" in refused("predict", early, "t.csv", "--interval", "0.8")


@pytest.mark.slow
def test_edited_weights_are_a_run_of_their_own_and_keep_their_zeros():
    model = library.train(*RANDOM, "optimizer.learning_rate=0.03")
    network = model.network
    kernel = network.hidden[0].dense.kernel
    kernel[...] = kernel[...].at[:, 2:].set(0).at[1:].set(0)
    edited = model.with_network(network)
    assert model.evaluate() == pytest.approx(model.result["test"] | {"rows": 200})
    assert edited.evaluate()["accuracy"] < model.evaluate()["accuracy"] - 0.1
    saved = edited.save("pruned")
    assert (saved.evaluate(), saved.result["test"]) == (edited.evaluate(), {})
    with pytest.raises(library.UsageError, match="already holds a run"):
        model.save("pruned")
    for optimizer in ("adamw", "muon", "schedule_free"):
        later = train(
            "model.init_from=pruned",
            "model.keep_zeros=true",
            f"optimizer={optimizer}",
            "trainer.epochs=2",
        )
        found = later.weights["0/params/hidden.0.dense.kernel"]
        assert ((found == 0) == (kernel[...] == 0)).all()
        assert (found != kernel[...]).any()
    network.output.bias.set_value(np.zeros(7))
    with pytest.raises(library.UsageError, match=r"output.bias is \(7,\)"):
        model.with_network(network)


@pytest.mark.slow
def test_an_ensemble_is_edited_and_saved_and_never_scored_on_its_own_rows():
    model = library.train(*churn(), *VARIANTS, "trainer.eval_every=9", "trainer.snapshot_every=log")
    network, before = model.network, model.predict("t.csv")
    assert model.with_network(network).save("same").predict("t.csv").equals(before)
    network.members[-1].output.bias[...] += 3
    edited = model.with_network(network)
    assert edited.save("moved").predict("t.csv").equals(edited.predict("t.csv"))
    for other in (edited, library.load("moved"), library.load(f"{model.path}@4")):
        with pytest.raises(library.UsageError, match="no test rows"):
            other.evaluate()


def test_the_training_rows_are_scored():
    run = train(*churn(), *RANDOM[3:], "dataset.validation_fraction=0", "dataset.test_fraction=0")
    assert run.result["train"] | {"rows": 300} == pytest.approx(run.evaluate("t.csv"))


@pytest.mark.slow
def test_snapshots_leave_schedule_free_batch_norm_alone():
    settings = *RANDOM, "optimizer=schedule_free", "model.norm=batch", "trainer.max_steps=20"
    assert_same(train(*settings).weights, train(*settings, "trainer.snapshot_every=3").weights)


@pytest.mark.slow
def test_a_saved_model_keeps_its_threshold_and_a_batch_its_label_noise():
    model = library.train(*RANDOM, "dataset.label_noise=1")
    library.load(model.path, {"task.threshold": 0.001}).save("eager")
    assert (
        library.load("eager").evaluate()["recall"]
        == Run(Path("eager")).result["test"]["recall"]
        == 1
    )
    rows = model.batch("train")
    right = (model.network(rows.numbers).argmax(1) == rows.targets).mean()
    assert right == pytest.approx(Run(model.path).result["train"]["accuracy"], abs=0.08)
    assert (rows.targets != library.train(*RANDOM).batch("train").targets).mean() > 0.3
