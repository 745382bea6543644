"""task=autoencoder, on arrays and on tables."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
from helpers.commands import mlpx, refused, train
from helpers.sample_data import arrays, table
from safetensors.numpy import load_file

import mlpx as library

pytestmark = pytest.mark.slow

T = np.random.default_rng(0).uniform(-1, 1, 400)
NARROW = "task=autoencoder", "model.hidden=[1]", "model.activation=identity"
NARROW += "optimizer.learning_rate=0.03", "trainer.epochs=20"


def test_a_table_needs_no_target_and_comes_back_in_its_own_units():
    path, _ = table(a=100 + 50 * T, b=-T, kind=["x", "y"] * 200)
    run = train(path, *NARROW)
    assert 'not "kind"' in run.err
    found = run.predict("t.csv")
    assert found.columns == ["prediction_a", "prediction_b"]
    np.testing.assert_allclose(
        found.to_numpy(), pl.read_csv("t.csv")["a", "b"].to_numpy(), rtol=0.01, atol=0.02
    )
    assert run.evaluate()["rmse"] == pytest.approx(run.result["test"]["rmse"], rel=1e-3)
    assert run.evaluate("t.csv")["rmse"] < 0.3
    mlpx("report", run)
    assert "Reconstructions" in (run.path / "report.html").read_text()
    assert "effect_a" in mlpx("explain", run, "t.csv").out
    mlpx("resume", run, "trainer.epochs=21")
    assert "kind" not in train(path, "dataset.target=kind", *NARROW).result["target"]["names"]
    assert "needs a target" in refused("train", path, *NARROW, "dataset.label_noise=0.1")


def test_pixels_are_reconstructed_and_the_folder_holds_none():
    pattern = np.random.default_rng(0).uniform(0, 127, (6, 6))
    images = (128 + T[:, None, None] * pattern).astype(np.uint8)
    run = train(arrays(x=images), *NARROW)
    assert run.result["test"]["rmse"] < run.result["baseline"]["test"]["rmse"] / 10
    stored = load_file(run.path / "predictions.safetensors")
    assert {name for name in stored if len(stored[name]) != 20} == {
        "validation/row",
        "test/row",
        "test/block",
    }
    found = run.predict("a.npz").to_numpy()
    assert abs(found - images.reshape(400, -1)).mean() < 3
    mlpx("export", run, "-o", "m.onnx")
    [exported] = onnxruntime.InferenceSession("m.onnx").run(None, {"input": np.float32(images)})
    np.testing.assert_allclose(exported, found, atol=0.01)
    assert run.evaluate("a.npz")["rows"] == 400
    mlpx("report", run)
    assert "Reconstructions" in (run.path / "report.html").read_text()
    train(f"model.init_from={run}", "trainer.epochs=1")
    for data in (images, (images, None)):
        assert library.train(*NARROW, data=data).evaluate(data)["rows"] == 400
    labelled = arrays("b.npz", x=images, y=T > 0)
    assert "new output layer" in train(f"model.init_from={run}", labelled, "task=binary").err
