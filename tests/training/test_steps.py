"""A budget of steps, the log of steps, and the figures for each layer."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import RANDOM, Run, mlpx, refused, stopped_at_write, train
from helpers.sample_data import arrays
from safetensors.numpy import load_file

from mlpx.reports.insights import Insights
from mlpx.reports.layer_charts import layer_sections
from mlpx.runs.folder import RunFolder
from mlpx.runs.run import Run as StoredRun

# 255 training rows: seven full batches and one of 31.
PLAIN = (*(each for each in RANDOM if "epochs" not in each), "trainer.batch_size=32")
COSINE = (*PLAIN, "optimizer.schedule=cosine")
WATCHED = ("trainer.log_every=1", "trainer.diagnostics=true")


def steps(run):
    return [json.loads(line) for line in (run.path / "steps.jsonl").read_text().splitlines()]


def updates(run):
    """What each network's optimizer has counted."""
    last = load_file(run.path / "checkpoints/last.safetensors")
    return {int(array) for name, array in last.items() if name.endswith("/count")}


@pytest.mark.slow
def test_a_budget_ends_in_mid_epoch_and_the_schedule_spans_it():
    run = train(*COSINE, *WATCHED, "trainer.max_steps=19")
    result, lines = run.result, steps(run)
    assert (result["steps"], result["epochs"], result["ended_by"]) == (19, 3, "steps")
    assert updates(run) == {19}
    assert [(line["step"], line["epoch"]) for line in lines] == [
        (n + 1, n // 8 + 1) for n in range(19)
    ]
    rates = 0.001 * (1 + np.cos(np.pi * np.arange(19) / 19)) / 2
    np.testing.assert_allclose([line["learning_rate"] for line in lines], rates, rtol=1e-4)
    first, *_, last = run.history
    losses = [line["loss"] for line in lines]
    assert first["train_loss"] == pytest.approx(np.average(losses[:8], weights=[32] * 7 + [31]))
    assert last["train_loss"] == pytest.approx(np.mean(losses[16:]))
    assert last["learning_rate"] == lines[-1]["learning_rate"]


@pytest.mark.slow
def test_neither_a_budget_nor_a_log_changes_the_result():
    plain = train(*COSINE, "trainer.epochs=2")
    assert not (plain.path / "steps.jsonl").exists()
    assert train(*COSINE, *WATCHED, "trainer.max_steps=16").bits == plain.bits
    capped = train(*COSINE, *WATCHED, "trainer.max_steps=1000", "trainer.epochs=2")
    assert (capped.bits, capped.result["ended_by"]) == (plain.bits, "epochs")


def test_a_budget_outlasts_epochs_and_patience_that_were_not_typed():
    still = *COSINE, *WATCHED, "optimizer.learning_rate=0", "trainer.max_steps=200"
    assert train(*still).result["steps"] == 200
    assert train(*still, "trainer.patience=2").result["ended_by"] == "patience"


def test_a_resume_neither_repeats_nor_loses_a_step(monkeypatch):
    settings = *COSINE, "trainer.log_every=3", "trainer.diagnostics=true", "trainer.max_steps=30"
    unbroken, broken = train(*settings), stopped_at_write(monkeypatch, 13, *settings)
    assert 0 < 8 * broken.result["epochs"] < steps(broken)[-1]["step"]  # Past the checkpoint.
    with (broken.path / "steps.jsonl").open("a") as file:
        file.write('{"step": 9')  # As a kill may leave it.
    mlpx("resume", broken)
    assert (broken.bits, steps(broken)) == (unbroken.bits, steps(unbroken))
    assert [line["step"] for line in steps(broken)] == list(range(3, 31, 3))


def test_a_resume_may_raise_the_budget_but_not_lower_it():
    run = train(*COSINE, "trainer.diagnostics=true", "trainer.max_steps=11")
    assert "above the 11 steps" in refused("resume", run, "trainer.max_steps=5")
    assert "above the 11 steps" in refused("resume", run, "trainer.epochs=9")
    mlpx("resume", run, "trainer.max_steps=22")
    assert updates(run) == {22}
    # Without log_every, each epoch's last full batch is diagnosed.
    assert [line["step"] for line in steps(run)] == [7, 11, 18, 22]


@pytest.mark.slow
def test_every_fold_and_variant_keeps_the_budget_when_rows_come_in_blocks():
    kinds = "model.kinds={slow:{},fast:{optimizer:{learning_rate:0.01}}}", "model.folds=3"
    run = train(*PLAIN, *kinds, *WATCHED, "dataset.memory_gb=2e-5", "trainer.max_steps=23")
    assert run.result["plan"]["block_batches"]
    assert (updates(run), run.result["plan"]["epochs"]) == ({23}, run.result["epochs"])
    assert [line["step"] for line in steps(run)] == list(range(1, 24))
    layers = [(layer["kind"], layer["layer"]) for layer in steps(run)[-1]["layers"]]
    assert layers == [("slow", 1), ("slow", 2), ("fast", 1), ("fast", 2)]


@pytest.mark.slow
def test_each_trial_of_a_stack_has_its_own_budget_and_log():
    axes = "trainer.max_steps=5,19", "trainer.log_every=2,5", "sweep.placement=stacked"
    mlpx("train", "-m", "hydra.sweep.dir=s", *COSINE, "trainer.diagnostics=true", *axes)
    for number, (budget, every) in enumerate([(5, 2), (5, 5), (19, 2), (19, 5)]):
        trial = Run(Path("s", str(number)))
        solo = steps(train(*COSINE, *WATCHED, f"trainer.max_steps={budget}"))[every - 1 :: every]
        assert updates(trial) == {budget}
        for line, alone in zip(steps(trial), solo, strict=True):
            assert line["layers"][0] == pytest.approx(alone["layers"][0], rel=1e-3)


def test_the_log_shows_how_a_run_diverged():
    run = train(*COSINE, *WATCHED, "trainer.max_steps=9", "optimizer.learning_rate=1e30", code=1)
    first, *_, last = steps(run)
    assert (first["loss"] < 2, last["loss"]) == (True, None)
    assert layer_sections(StoredRun.open(RunFolder(run.path)), Insights())


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(4, 5), (3, 4, 5)])
def test_the_report_plots_the_layers_and_an_images_weights(shape):
    generator = np.random.default_rng(0)
    data = arrays(x=generator.random((60, *shape)), y=np.arange(60) % 3)
    watched = ["trainer.diagnostics=true"] * (len(shape) == 2)
    run = train(data, "model.hidden=[6]", "trainer.epochs=2", *watched)
    sections = layer_sections(StoredRun.open(RunFolder(run.path)), Insights())
    expected = [("Steps", 2), ("Layers", 5)] * len(watched) + [("The first layer's weights", 1)]
    assert [(section.title, len(section.charts)) for section in sections] == expected
