"""A cross-fitted model learns from every row, and is scored on rows that chose nothing."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import (
    CROSSED,
    SMALL,
    VARIANTS,
    Run,
    config,
    mlpx,
    prepared,
    refused,
    stopped_at_write,
    train,
)
from helpers.sample_data import churn, table
from safetensors.numpy import load_file
from sklearn import metrics as sk

from mlpx.config.variants import variant_configs
from mlpx.engine.feed import Feed
from mlpx.training import train as steps
from mlpx.training.blend import blend_shares

pytestmark = pytest.mark.slow

X, Z, NOISE = np.random.default_rng(0).normal(size=(3, 300)).round(4)


def stored(run):
    return load_file(run.path / "predictions.safetensors")


def test_every_row_is_learnt_and_scored_in_turn():
    run = train(*churn(), *VARIANTS)
    result, predictions = run.result, stored(run)
    assert result["learnt_rows"] == 300
    assert sorted(predictions["test/row"]) == list(range(300))
    assert result["test"]["log_loss"] == pytest.approx(
        sk.log_loss(predictions["test/truth"], predictions["test/probabilities"]), abs=1e-5
    )
    assert sum(kind["share"] for kind in result["model"]["kinds"]) == pytest.approx(1)
    for metric, (low, high) in result["interval"].items():
        assert low < result["test"][metric] < high
    # Three folds of 100 rows, trained on 200, have 1 + 300 / 200 times the plain variance.
    losses = -np.log(predictions["test/probabilities"][range(300), predictions["test/truth"]])
    margin = np.log(result["interval"]["log_loss"][1] / losses.mean()) * losses.mean()
    means = [losses[predictions["test/block"] == block].mean() for block in range(20)]
    assert margin == pytest.approx(2.09 * np.sqrt(2.5 * np.var(means) / 19), rel=0.01)
    assert "trained on 300 of these 300 rows" in mlpx("evaluate", run, "t.csv").err
    churn("new.csv", seed=1)
    assert "learnt from" not in mlpx("evaluate", run, "new.csv").err
    mlpx("report", run)
    assert "Permutation importance" in (run.path / "report.html").read_text()
    Path("t.csv").unlink()
    assert run.evaluate() == result["test"] | {"rows": 300}


@pytest.mark.parametrize("more", ["seed=0", "dataset.memory_gb=0.00002"])
def test_no_network_trains_on_the_rows_that_score_it(monkeypatch, more):
    seen, order = {}, Feed._order

    def watched(feed, block, number, at):
        lines = order(feed, block, number, at)
        targets = np.asarray(block.rows.targets)[lines[lines >= 0], 0]
        seen.setdefault(at.fold, set()).update(targets.tolist())
        return lines

    monkeypatch.setattr(Feed, "_order", watched)
    run = train(*table(x=X, z=Z, y=NOISE), *CROSSED, more)
    assert bool(run.result["plan"]["block_batches"]) == ("memory" in more)
    scaled = ((NOISE - NOISE.mean()) / NOISE.std()).astype(np.float32)
    for fold, targets in seen.items():
        held = stored(run)["test/row"][stored(run)["test/fold"] == fold]
        assert targets == set(np.delete(scaled, held).tolist())


def test_a_folds_own_labels_choose_neither_its_epoch_nor_its_blend(monkeypatch):
    """Only what is chosen on held rows sees the change, since the training rows stay."""
    overrides = *table(x=X, z=Z, y=X + NOISE), *VARIANTS, "optimizer.learning_rate=0.03"
    honest = stored(train(*overrides))

    def with_fold_0_spoilt(*given, encode=steps.encode_parts):
        data = encode(*given)
        data.validation.targets[data.split.spans[0]] *= -5
        return data

    monkeypatch.setattr(steps, "encode_parts", with_fold_0_spoilt)
    spoilt, own = stored(train(*overrides)), honest["test/fold"] == 0
    np.testing.assert_array_equal(spoilt["test/predicted"][own], honest["test/predicted"][own])
    assert (spoilt["test/predicted"][~own] != honest["test/predicted"][~own]).any()


@pytest.mark.parametrize(
    ("overrides", "rows", "learnt"),
    [
        (["dataset.test_fraction=0.2"], [240, 240, 60], 240),
        (["dataset.validation_fraction=0.2"], [240, 60, 240], 240),
        (["dataset.validation_fraction=0", "dataset.test_fraction=0"], [300, 0, 0], 300),
        (["dataset.validation_path=new.csv"], [300, 100, 300], 300),
        (["dataset.folds=5", "dataset.fold=1"], [204, 51, 45], 204),
        (["dataset.split=ordered"], [300, 45, 45], 300),
    ],
)
def test_rows_that_the_user_sets_aside_stay_aside(overrides, rows, learnt):
    churn("new.csv", rows=100, seed=1)
    run = train(*churn(), *CROSSED, *overrides)
    assert (list(run.result["rows"].values()), run.result["learnt_rows"]) == (rows, learnt)
    assert not rows[2] or run.evaluate() == run.result["test"] | {"rows": rows[2]}


def test_under_a_time_split_the_newest_rows_are_tested_and_learnt():
    regime = np.where(np.arange(300) < 262, "old", "new")
    rows = table(x=X, regime=regime, y=X + 5 * (regime == "new"))
    run = train(
        *rows,
        *CROSSED,
        "dataset.split=ordered",
        "trainer.epochs=30",
        "trainer.keep=last",
        "optimizer.learning_rate=0.01",
    )
    assert list(stored(run)["test/row"]) == list(range(255, 300))
    assert run.result["test"]["rmse"] > 3
    assert run.predict("t.csv")["prediction"][262:].mean() == pytest.approx(5, abs=0.5)


def test_copies_do_not_inflate_the_score():
    copied = {"x": np.tile(X[:100], 3), "z": np.tile(Z[:100], 3), "y": np.tile(NOISE[:100] > 0, 3)}
    run = train(*table(**copied), *CROSSED)
    folds = dict(zip(stored(run)["test/row"], stored(run)["test/fold"], strict=True))
    assert all(folds[row] == folds[row % 100] for row in folds)
    assert "copies" in run.err


def test_a_stop_at_any_write_resumes_to_the_same_bits(monkeypatch):
    overrides = (
        *churn(),
        *VARIANTS,
        "trainer.epochs=6",
        "trainer.patience=1",
        "optimizer.learning_rate=0.05",
    )
    unbroken = train(*overrides)
    assert unbroken.result["ended_by"] == "patience"
    for allowed in (4, 5, 7, 9):
        run = stopped_at_write(monkeypatch, allowed, *overrides)
        mlpx("resume", run)
        assert run.bits == unbroken.bits
    mlpx("resume", unbroken, "trainer.epochs=8", "trainer.patience=null")
    assert unbroken.result["epochs"] == 8


def test_stacked_folds_equal_threaded_ones():
    threads, stacked = (
        train(*churn(), *CROSSED, f"sweep.placement={p}") for p in ("threads", "stacked")
    )
    assert stacked.result["test"] == pytest.approx(threads.result["test"], abs=1e-4)


def test_a_sweep_ranks_on_other_rows_than_it_tests_on():
    mlpx("train", "-m", *churn(), *CROSSED, "seed=0,1", "hydra.sweep.dir=s")
    trial, alone = Run(Path("s/0")), train(*churn(), *CROSSED)
    rows = [*stored(trial)["validation/row"], *stored(trial)["test/row"]]
    assert (sorted(rows), trial.result["learnt_rows"]) == (list(range(300)), 300)
    assert trial.predict("t.csv").equals(alone.predict("t.csv"))
    shutil.rmtree("s")
    mlpx("train", "-m", *churn(), *SMALL, "model.folds=null,3", "hydra.sweep.dir=s")
    plain, crossed = (stored(Run(Path("s", n))) for n in "01")
    assert list(plain["validation/row"]) == list(crossed["validation/row"])
    assert {entry["group"] for entry in json.loads(mlpx("compare", "s", "--json").out)} == {0}


def test_a_column_that_leaks_the_target_is_named_with_the_score_without_it():
    left = np.where(NOISE > 0.5, Z.astype(str), None)
    run = train(
        *table(x=X, left=list(left), y=NOISE > 0.5), *CROSSED, "optimizer.learning_rate=0.03"
    )
    assert '"left" may leak the target. Without it' in run.out
    assert run.result["test_without"]["roc_auc"] < 0.6 < 0.99 < run.result["test"]["roc_auc"]
    assert run.evaluate("t.csv")["roc_auc"] > 0.99


def test_what_is_typed_or_chosen_applies_to_every_variant():
    def rates(*overrides):
        kinds = variant_configs(config("dataset=penguins", *overrides)).values()
        return {(kind.optimizer.name, kind.optimizer.learning_rate) for kind in kinds}

    assert len(rates()) > 1
    assert {rate for _, rate in rates("optimizer.learning_rate=0.5")} == {0.5}
    assert rates("optimizer=sgd") == {("sgd", 0.05)}
    assert rates("optimizer=adam") == rates("model.dropout=[0.1,0]") == rates()
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/e.yaml").write_text(
        "# @package _global_\noptimizer: {learning_rate: 0.001}"
    )
    assert rates("experiment=e") == {("adam", 0.001)}
    assert "same for all variants" in refused("inspect", *churn(), "model.kinds={a:{seed:1}}")
    assert '"model.hidden"' in refused("inspect", *churn(), "model.kinds={a:{model:{hiden:1}}}")


def test_the_blend_finds_the_mixture():
    data = prepared(*table(x=X, y=NOISE), "model=mlp")
    rows, error = data.train, Z[: len(data.train.truth), None]
    kinds = np.stack([rows.targets + error, rows.targets - 3 * error, rows.targets * 0 + 9])
    assert list(blend_shares(data.task, kinds, rows)) == [0.75, 0.25, 0]


@pytest.mark.parametrize("model", [CROSSED, SMALL])
def test_rows_of_weight_zero_count_in_no_fit_and_no_score(model):
    weight = np.arange(300) % 3 > 0
    rows = table(x=X, w=weight * 1, y=np.where(weight, X, 3000 + 500 * NOISE))
    run = train(*rows, *model, "dataset.weight=w", "optimizer.learning_rate=0.03")
    assert weight[stored(run)["test/row"]].all()
    assert run.result["test"]["r2"] > 0.9
    assert run.result["baseline"]["test"]["rmse"] < 1.5
    assert run.evaluate("t.csv")["rows"] == 200


def test_the_newest_rows_may_have_no_weight_and_the_test_rows_one_date():
    month = np.arange(300) // 30
    rows = table(x=X, month=month, w=(month < 8) * 1, y=X > NOISE)
    run = train(*rows, *CROSSED, "dataset.weight=w", "dataset.order_by=month")
    assert month[stored(run)["test/row"]].max() == 7
    assert "accuracy" in run.result["interval"]


def test_the_test_span_has_no_say_in_the_validation_score():
    def validation(y):
        more = "dataset.split=ordered", "trainer.epochs=12", "optimizer.learning_rate=0.03"
        return train(*table(x=X, z=Z, y=y), *VARIANTS, *more).result["validation"]

    labels = X + NOISE / 2 > 0
    assert validation(labels) == validation(np.r_[labels[:255], labels[255:][::-1]])


def test_many_classes_hold_out_fewer_rows_and_what_cannot_fit_is_refused(monkeypatch):
    given = table(a=np.arange(4000) % 401 / 7, y=[f"k{n % 800}" for n in range(4000)])
    assert len(prepared(*given).validation.truth) == 2500
    monkeypatch.setattr("mlpx.training.checks.memory_bytes", lambda: 2**29)
    assert "scoring 800 outputs" in refused("train", *given, "model.folds=5")


def test_the_schedule_spans_the_steps_that_streamed_folds_take():
    columns = {name: np.random.default_rng(n).normal(size=3000) for n, name in enumerate("abcy")}
    small_blocks = "dataset.memory_gb=0.000005", "trainer.batch_size=8", "trainer.patience=null"
    run = train(*table(**columns), *CROSSED, *small_blocks, "optimizer.schedule=cosine")
    assert run.result["plan"]["block_batches"]
    rates = [line["learning_rate"] for line in run.history]
    assert rates[1] == pytest.approx(0.0005, rel=0.01)
    assert rates[-1] < 1e-8
