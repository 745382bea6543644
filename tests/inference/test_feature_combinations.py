"""Where one feature meets another: labels and images, costs and curves, text and leaks."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers.commands import mlpx, prepared, train
from helpers.sample_data import arrays, table

from mlpx import load
from mlpx.inference.server.openapi import predict_operation
from mlpx.reports.insights import insights
from mlpx.runs.folder import RunFolder
from mlpx.runs.run import Run as StoredRun

TINY = ("model=mlp", "model.hidden=[]", "trainer.epochs=1")
PATTERN = "^a.*$"  # polars would take this name for a pattern.


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """A model of two labels, and its table."""
    generator = np.random.default_rng(0)
    size = generator.normal(size=80)
    frame = pd.DataFrame({PATTERN: generator.choice(["=1+1", "b"], 80), "size": size})
    frame["day"] = (np.datetime64("2001-01-01") + generator.integers(0, 99, 80)).astype(str)
    frame["big"], frame["small"] = size > 0.5, size < 0
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("labelled"))
        frame.to_csv("t.csv", index=False)
        return load(train("dataset.path=t.csv", "dataset.target=[big,small]", *TINY).path), frame


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mlpx.warnings.ScoreWarning")
def test_targets_pair_with_the_models_by_name(labelled):
    model, frame = labelled
    x, scores = frame[[PATTERN, "size", "day"]], model.evaluate(frame)
    assert model.evaluate((x, frame[["small", "big"]])) == scores
    assert model.evaluate((x.to_dict("records"), frame[["big", "small"]].to_numpy())) == scores
    assert model.evaluate(frame.iloc[0].to_dict())["rows"] == 1


def test_a_column_named_like_a_pattern_is_read_and_written(labelled):
    model, frame = labelled
    pl.DataFrame(frame.to_dict("list")).write_parquet("new.parquet")
    mlpx("predict", model.path, "new.parquet", "--keep", PATTERN, "-o", "out.csv")
    assert set(pd.read_csv("out.csv")[PATTERN]) == {"'=1+1", "b"}


def test_names_match_in_any_letter_case(labelled):
    model, frame = labelled
    assert model.explain(frame, column="SIZE").columns[0] == "size"
    assert load(model.path, "task.costs={BIG:3}").result["decision"]["costs"] == [3, 1]


def test_the_servers_example_is_a_row_like_trainings(labelled):
    request = predict_operation(labelled[0])["requestBody"]["content"]["application/json"]
    assert labelled[0].answers(request["example"])[1] == []


@pytest.mark.filterwarnings("ignore::mlpx.warnings.ScoreWarning")
def test_images_with_unknown_labels_are_all_scored_and_captioned():
    generator = np.random.default_rng(0)
    x, y = generator.random((60, 3, 4)), np.ones((60, 3))
    y[:, 0], y[::2, 1], y[::3, 2] = generator.random(60) < 0.5, 0, np.nan
    y[1::3, 2] = 0
    run = train(arrays(x=x, y=y), *TINY)
    assert load(run.path).evaluate((x, y))["rows"] == 60
    found = insights(StoredRun.open(RunFolder(run.path)))
    assert any(", " in each.truth for each in found.samples)
    wrong = [each for each in found.samples if each.truth != each.predicted]
    assert len(found.mistakes) == len(wrong) > 0


@pytest.mark.parametrize(
    "settings",
    [
        ("task.costs={a:5}",),
        ("task.threshold=0.2",),
        ("dataset.target=z", "task.costs={a:5,b:0}"),
        ("dataset.target=[p,q]", "task.costs={p:5}"),
    ],
)
def test_an_epochs_two_accuracies_follow_one_decision(settings):
    generator = np.random.default_rng(0)
    y, z = (generator.choice(list(classes), 200) for classes in ("ab", "abc"))
    path, target = table(x=generator.random(200), y=y, z=z, p=y == "a", q=z == "a")
    data = prepared(path, *[target] * (len(settings) == 1), *settings, *TINY)
    task, rows = data.task, data.train
    probabilities = generator.dirichlet(np.ones(task.output_width), len(rows.truth))
    metric_terms = task.metric_terms(np.log(probabilities), rows.targets).mean(0)
    assert task.main_score(metric_terms) == pytest.approx(
        task.scores(np.log(probabilities), rows)["accuracy"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("classes", [["kept", "refunded"], ["kept", "refunded", "lost"], None])
@pytest.mark.parametrize("truthful", [1, 0.85])
def test_text_that_spells_out_the_label_is_a_leak(classes, truthful):
    generator, outcomes = np.random.default_rng(0), classes or ["kept", "refunded"]
    y = generator.choice(outcomes, 300)
    said = np.where(generator.random(300) < truthful, y, generator.choice(outcomes, 300))
    words = generator.choice([f"word{n}" for n in range(50)], (300, 6))
    notes = [f"{' '.join(own)} {end}" for own, end in zip(words, said, strict=True)]
    other = generator.random(300)
    if classes:
        settings = table(note=notes, x=other, y=y)
    else:
        settings = table(note=notes, x=generator.random(300), p=other < 0.5, q=y == "kept")
        settings = settings[0], "dataset.target=[p,q]"
    assert prepared(*settings, *TINY).record["giveaways"] == ["note"] * (truthful == 1)
