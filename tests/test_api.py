import pickle
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from flax import nnx
from helpers.commands import RANDOM, SMALL, Run, train
from helpers.repository import blocks
from helpers.sample_data import arrays, churn

import mlpx
from mlpx.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::mlpx.warnings.MlpxWarning")]


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_give_what_the_command_line_gives(library):
    command = train(*churn(), *SMALL)
    frame = pd.read_csv("t.csv", parse_dates=["joined"]) if library is pd else pl.read_csv("t.csv")
    model = mlpx.train("dataset.target=y", *SMALL, data=frame)
    assert Run(model.path).bits == command.bits
    answers = mlpx.load(command.path).predict(frame)
    assert isinstance(answers, library.DataFrame)
    assert {name: list(answers[name]) for name in answers.columns} == command.predict(
        "t.csv"
    ).to_dict(as_series=False)
    assert model.evaluate() == command.evaluate()
    assert model.evaluate(frame) == command.evaluate("t.csv")


def test_pandas_keeps_its_index_and_may_mix_types():
    frame = pd.DataFrame(
        {"mixed": [1, "a", None, 2.0] * 10, 5: np.arange(40) % 7, "y": [0, 1] * 20},
        index=range(100, 140),
    )
    model = mlpx.train("dataset.target=y", *SMALL, data=frame.astype({5: "Int64"}))
    assert list(model.predict(frame[::-1]).index) == list(range(139, 99, -1))
    with pytest.warns(UserWarning, match="unseen"):
        model.predict(frame.assign(mixed="new"))


def test_arrays_give_what_the_command_line_gives():
    x = np.random.default_rng(0).normal(size=(100, 3))
    command, model = train(arrays(x=x, y=x.sum(1)), *SMALL), mlpx.train(*SMALL, data=(x, x.sum(1)))
    assert model.predict(x).equals(command.predict("a.npz"))
    by_position = mlpx.train("dataset.target=4", *SMALL, data=np.c_[x, x.sum(1)])
    np.testing.assert_allclose(by_position.predict(x), model.predict(x), atol=1e-5)


def test_a_mistake_raises_and_leaves_nothing():
    with pytest.raises(mlpx.UsageError, match='Did you mean "size"'):
        mlpx.train("dataset.target=sise", "hydra.run.dir=run", data=pl.DataFrame({"size": [1, 2]}))
    assert not list(Path().iterdir())


@pytest.mark.parametrize("labels", [[True, False], ["1", "2"], [3, 4], ["a", "b"]])
def test_predictions_have_the_targets_type_and_a_moved_run_finds_its_data(labels):
    frame = pd.DataFrame(
        {"x": [0.0, 1.0] * 30, "code": pd.Categorical([1, 2, 3] * 20), "y": labels * 30}
    )
    model = mlpx.train("dataset.target=y", "model=perceptron", "trainer.epochs=30", data=frame)
    assert (model.predict(frame)["prediction"] == frame["y"]).all()
    assert model.result["columns"]["code"] == "categorical"
    assert mlpx.load(model.path.rename("moved")).evaluate()["accuracy"] == 1


@pytest.mark.parametrize("members", [1, 2])
def test_the_network_is_a_flax_module_that_gives_the_predictions(members):
    model = mlpx.train(
        *churn(), *SMALL, "model.norm=batch", f"model.members={members}", "task.calibrate=false"
    )
    network, answers = model.network, model.predict("t.csv")["probability_yes"]
    kinds = {type(module) for _, module in nnx.iter_modules(network)}
    assert {nnx.Linear, nnx.Embed} < kinds
    outputs = nnx.jit(lambda module, *inputs: module(*inputs))(network, *model.encode("t.csv"))
    np.testing.assert_allclose(np.exp(outputs[:, 1]), answers, atol=1e-5)


def test_sweeps_and_resumes():
    result = mlpx.sweep(*RANDOM, "optimizer.learning_rate=0,0.01", "sweep.placement=threads")
    assert [each["settings"]["optimizer.learning_rate"] for each in result.ranking] == [0.01, 0]
    assert mlpx.resume(result.path).ranking[0]["test"] == result.best.result["test"]
    longer = mlpx.resume(result.best.path, "trainer.epochs=6")
    assert (
        Run(longer.path).bits
        == train(*RANDOM, "optimizer.learning_rate=0.01", "trainer.epochs=6").bits
    )


HOST = """
import csv, gc, logging, os, signal, sys, warnings
import flax.nnx, hydra, jax, numpy as np, polars
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

def state():
    return (
        warnings.showwarning, dict(jax.config.values), hydra.version.getbase(), HydraConfig.get(),
        OmegaConf.create({"a": "${now:x}"}).a, OmegaConf.has_resolver("mlpx_unique"),
        signal.getsignal(signal.SIGINT), list(sys.path), gc.get_threshold(), dict(os.environ),
        csv.field_size_limit(), list(logging.root.handlers),
    )

@hydra.main(version_base="1.2")
def main(_):
    OmegaConf.register_new_resolver("now", lambda _: "the host's", replace=True)
    before = state()
    import mlpx
    small = "dataset.target=y", "model=mlp", "trainer.epochs=1"
    model = mlpx.train(*small, "model.activation=jax.nn.relu6", data="t.csv")
    mlpx.load(model.path, trust_code=True).predict("t.csv")
    mlpx.resume(mlpx.sweep(*small, "seed=0,1", data="t.csv").path)
    assert state() == before, [pair for pair in zip(state(), before) if pair[0] != pair[1]]

main()
"""


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="hydra.main does not run on Python 3.14")
def test_the_library_leaves_its_host_alone():
    churn()
    Path("host.py").write_text(HOST)
    done = subprocess.run([sys.executable, "host.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_frame_is_taken_as_it_is():
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 99, (60, 3)), columns=["a", "b", "y"])
    frame.loc["Total"] = frame.sum()
    frame.iloc[:5, 2] = -9999
    model = mlpx.train("dataset.target=y", *SMALL, data=frame)
    assert model.result["data"]["rows"] == 61
    assert "It is taken as real" in str(model.result["warnings"])
    assert model.predict(frame)["prediction"].notna().sum() == 61
    with pytest.raises(mlpx.UsageError, match="a frame keeps all its rows"):
        mlpx.train("dataset.target=y", "dataset.totals=labelled", *SMALL, data=frame)


def test_a_frame_and_its_targets_train_as_one_table_does():
    churn()
    frame = pd.read_csv("t.csv")
    x, y = frame.drop(columns="y"), frame["y"]
    whole = mlpx.train("dataset.target=y", *SMALL, data=frame)
    for data in ((x, y), (pl.read_csv("t.csv").drop("y"), y.tolist())):
        model = mlpx.train(*SMALL, data=data)
        assert Run(model.path).bits == Run(whole.path).bits
    assert model.evaluate((x, y.rename("other"))) == whole.evaluate(frame)
    for data, words in [
        ((frame, y), "a column of x too"),
        ((x, y[::-1]), "same index in different orders"),
        ((x, y[1:]), "x has 300 rows, and y has 299"),
    ]:
        with pytest.raises(mlpx.UsageError, match=words):
            mlpx.train(*SMALL, data=data)


UNPICKLED = """
import pickle, sys
model = pickle.load(open("model.pickle", "rb"))
model.predict("t.csv", interval=0.9).write_parquet("answers.parquet")
assert "jax" not in sys.modules
"""


def test_a_pickled_model_predicts_without_its_folder_and_without_jax():
    model = mlpx.load(train(*churn(), *SMALL).path, "task.threshold=0.1")
    model.evaluate()  # Puts the weights on a device.
    Path("model.pickle").write_bytes(pickle.dumps(model))
    shutil.rmtree(model.path)
    subprocess.run([sys.executable, "-c", UNPICKLED], check=True)
    answers = pl.read_parquet("answers.parquet")
    assert answers.equals(model.predict("t.csv", interval=0.9))
    assert ((answers["prediction"] == "yes") == (answers["probability_yes"] >= 0.1)).all()
    with pytest.raises(mlpx.UsageError, match="is gone"):
        model.evaluate("t.csv")


@pytest.mark.parametrize("activation", ["relu", "jax.nn.relu6"])
def test_features_are_the_hidden_layers_values(activation):
    layers = "model.hidden=[6,4]", "model.members=2", f"model.activation={activation}"
    model = mlpx.train(*RANDOM, *layers)
    x = np.random.default_rng(0).normal(size=(600, 6))
    hidden = nnx.jit(lambda network, *inputs: network.with_activations(*inputs)[1])
    each = [hidden(network, *model.encode(x)) for network in model.network.members]
    for layer, place in ((1, 0), (2, 1), (None, 1)):
        expected = np.hstack([values[place] for values in each])
        np.testing.assert_allclose(model.features(x, layer=layer), expected, atol=1e-5)
    for layer in (0, 3, "last"):
        with pytest.raises(mlpx.UsageError, match="layer must be from 1 to 2"):
            model.features(x, layer=layer)


def test_the_manuals_examples():
    tenure = np.random.default_rng(0).integers(0, 70, 200)
    contract, left = ["Month-to-month", "Two year"] * 100, np.where(tenure < 20, "Yes", "No")
    pl.DataFrame({"tenure": tenure, "Contract": contract, "Churn": left}).write_csv("churn.csv")
    names = {}
    for code in blocks("docs/python.md", "python"):
        exec(code, names)
    assert names["predictions"].index.equals(names["X"].index)
    assert names["search"].best_score_ > 0.9


def test_the_manuals_report_and_export():
    export = "docs/deploying.md#Export it to ONNX"
    train, _ = blocks("docs/deploying.md", "sh")[0].splitlines(keepends=True)
    for line in (blocks("docs/reports.md", "sh")[0] + train + blocks(export, "sh")[0]).splitlines():
        assert main(shlex.split(line)[1:]) == 0
    names = {}
    exec(*blocks(export, "python"), names)
    assert names["prediction"].tolist() == ["Gentoo"]
    assert Path("outputs/penguins/report.html").exists()


def test_images_are_encoded_as_floats_that_can_be_differentiated():
    images = np.random.default_rng(0).integers(0, 256, (60, 6, 6), np.uint8)
    model = mlpx.train(*SMALL, data=(images, np.arange(60) % 2))
    numbers, codes = model.encode(images)
    np.testing.assert_allclose(numbers, images.reshape(60, -1) / 255, atol=1e-6)
    assert jax.grad(lambda x: model.network(x, codes)[:, 0].sum())(numbers).any()
