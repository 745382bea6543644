"""ONNX Runtime alone agrees with `mlpx predict`."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from helpers.commands import SMALL, VARIANTS, mlpx, train
from helpers.repository import options
from helpers.sample_data import arrays, customers, table

from mlpx.nn.activations import ACTIVATIONS
from mlpx.nn.blocks import BLOCKS

pytestmark = pytest.mark.slow

TASKS = {
    "identity": (lambda a: a * 1000 + 1e6, []),
    "softplus": (np.exp, ["task.output=softplus"]),
    "sigmoid": (lambda a: np.where(a > 1, "bad", "good"), ["task.class_weights=balanced"]),
    "two softmax": (lambda a: a > 0, ["task.output=softmax", "task.threshold=auto"]),
    "softmax": (
        lambda a: np.digitize(a, [0, 1.5]) * 10,
        ["task.label_smoothing=0.1", "task.class_weights=[1,1,3]"],
    ),
}


def check(run, file, feed):
    mlpx("export", run, "-o", "m.onnx")
    onnx.checker.check_model("m.onnx", full_check=True)
    session = onnxruntime.InferenceSession("m.onnx", providers=["CPUExecutionProvider"])
    assert {each.name for each in session.get_inputs()} == set(feed)
    found, predictions = session.run(None, feed), run.predict(file)
    if len(found) == 1:
        spread = predictions.to_numpy().std()
        np.testing.assert_allclose(
            found[0].reshape(predictions.shape), predictions, rtol=0, atol=1e-4 * spread
        )
    else:
        assert found[0].tolist() == predictions["prediction"].to_list()
        np.testing.assert_allclose(found[1], predictions.drop("prediction"), rtol=0, atol=1e-4)


def check_table(target, *overrides):
    columns, amount = customers()
    run = train(
        *table(**columns, y=target(amount)),
        "dataset.missing=[-200,void]",
        "trainer.epochs=3",
        *overrides,
    )
    new = pl.DataFrame(customers(60, seed=1)[0]).with_row_index()
    oddities = {
        "size": [None, -200.0, np.inf],
        "plan": [None, "void", "new"],
        "town": ["new"],
        "joined": [None],
    }
    for name, cells in oddities.items():
        new = new.with_columns(new[name].scatter(range(len(cells)), cells))
    new.write_csv("new.csv")
    feed = {name: new[name].cast(pl.Float64).to_numpy() for name in ("size", "age")}
    feed |= {name: new[name].fill_null("").to_numpy() for name in ("plan", "town")}
    check(
        run,
        "new.csv",
        feed
        | {"joined": new["joined"].str.to_datetime().dt.epoch("s").cast(pl.Float64).to_numpy()},
    )


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("model", [SMALL, VARIANTS], ids=["one network", "a blend"])
def test_every_task(model, task):
    target, overrides = TASKS[task]
    check_table(target, *model, *overrides)


@pytest.mark.parametrize("model", options("model"))
def test_every_model(model):
    check_table(np.abs, f"model={model}", "model.folds=2", "trainer.epochs=1")


@pytest.mark.parametrize("scale", ["true", "column"])
def test_every_part_of_the_input_stage(scale):
    parts = "model.standardise=true", "model.smooth_clip=3", "model.bins=5", "model.scale_rate=50"
    check_table(np.abs, *SMALL, f"model.input_scale={scale}", *parts)


@pytest.mark.parametrize(("number", "activation"), list(enumerate(ACTIVATIONS)))
def test_every_activation_and_norm(number, activation):
    norm = ("none", "batch", "layer")[number % 3]
    check_table(
        np.abs,
        *SMALL,
        f"model.activation={activation}",
        f"model.norm={norm}",
        f"model.bias={number % 2 == 0}",
    )


@pytest.mark.parametrize("block", BLOCKS)
def test_every_block(block):
    sizes = "model.hidden=[12,12,5]", "model.norm=batch"
    check_table(np.abs, *SMALL, f"model.block={block}", *sizes)


@pytest.mark.parametrize("kind", [np.uint8, np.float64])
def test_arrays_are_one_input(kind):
    x = (
        np.random.default_rng(0)
        .integers(0, 256 if kind is np.uint8 else 9999, (90, 3, 4))
        .astype(kind)
    )
    run = train(arrays(x=x, y=x[:, 0, :2] / 7), *SMALL)
    check(run, "a.npz", {"input": x.astype(np.float32 if kind is np.uint8 else kind)})


def test_a_column_may_share_an_outputs_name():
    x = np.linspace(0, 1, 50)
    check(train(*table(prediction=x, y=x > 0.5), *SMALL), Path("t.csv"), {"prediction (input)": x})


def test_a_predictive_tail():
    area = np.random.default_rng(0).lognormal(0, 1.5, 400)
    run = train(*table(area=area, y=3 * area), *SMALL, "model.smooth_clip=3")
    assert '"part": "tail"' in (run.path / "encoder.json").read_text()
    check(run, "t.csv", {"area": area})
