"""dataset.train_rows and dataset.label_noise change the training rows, and no scored row."""

import numpy as np
import pytest
from helpers.commands import CROSSED, RANDOM, SMALL, mlpx, prepared, refused, train
from helpers.sample_data import table
from safetensors.numpy import load_file

from mlpx.training import cache

X = np.random.default_rng(0).normal(size=400).round(7)
CLASSES = np.array(["a"] * 300 + ["b"] * 96 + ["rare"] * 4)


def learnt(*overrides):
    """From each training row's position to the label that it is given."""
    rows = prepared(*overrides).train
    return dict(zip(rows.positions.tolist(), rows.truth.tolist(), strict=True))


@pytest.mark.parametrize(("model", "y"), [(CROSSED, CLASSES), (SMALL, X * 2 + X[::-1])])
def test_subsets_are_nested_and_leave_held_out_rows_alone(model, y):
    given = *table(x=X, y=y), *model
    whole, smaller = prepared(*given), set()
    for count in (12, 50, 200):
        data = prepared(*given, f"dataset.train_rows={count}", "dataset.label_noise=0.5", "seed=3")
        assert smaller < (smaller := set(data.train.positions)) <= set(whole.train.positions)
        assert data.trained_row_count == data.rows["train"] == count
        for part in ("validation", "test"):
            for field in ("positions", "truth"):
                np.testing.assert_array_equal(
                    *(getattr(getattr(each, part), field) for each in (data, whole))
                )
        for fold, span in zip(data.split.folds, data.split.spans, strict=True):
            assert not set(fold.train) & set(data.validation.positions[span])


def test_a_subset_has_every_class_and_the_encoder_knows_only_its_rows():
    given = *table(x=X, y=CLASSES), *SMALL
    assert prepared(*given, "dataset.train_rows=3").task.counts == [1, 1, 1]
    data = prepared(*given, "dataset.train_rows=100")
    assert data.task.counts == [75, 24, 1]
    assert data.train.numbers.mean() == pytest.approx(0, abs=1e-6)
    noisy = prepared(*given, "dataset.train_rows=3", "dataset.label_noise=1")
    assert noisy.task.classes == ["a", "b", "rare"]


def test_the_positive_class_is_the_same_in_every_subset():
    given = *table(x=X, y=["cat"] * 190 + ["dog"] * 210), *SMALL
    assert prepared(*given).task.positive == 0
    assert prepared(*given, "dataset.train_rows=2").task.positive == 0


def test_noise_is_nested_and_gives_every_class_the_same_chance():
    given = *table(x=X, y=CLASSES), *SMALL
    clean, some, more, every = (
        learnt(*given, f"dataset.label_noise={n}") for n in (0, 0.2, 0.6, 1)
    )
    changed = [
        {p: label for p, label in each.items() if label != clean[p]} for each in (some, more)
    ]
    assert changed[0].items() < changed[1].items() < every.items()
    assert len(changed[1]) / len(clean) == pytest.approx(0.6 * 2 / 3, abs=0.06)
    assert np.bincount(list(every.values())) / len(every) == pytest.approx([1 / 3] * 3, abs=0.08)


def test_several_targets_are_redrawn_together_from_another_training_row():
    given = table(x=X, y=X + X[::-1] ** 3, z=np.arange(400.0))[0], "dataset.target=[y,z]", *SMALL
    clean, noisy = (learnt(*given, f"dataset.label_noise={share}") for share in (0, 0.25))
    assert sum(noisy[place] != clean[place] for place in clean) == 70
    assert all(targets in clean.values() for targets in noisy.values())


@pytest.mark.parametrize(
    ("count", "words"), [(281, "more than the 280 training rows"), (2, "at least 3")]
)
def test_a_subset_that_cannot_be_had_is_refused(count, words):
    assert words in refused("train", *table(x=X, y=CLASSES), *SMALL, f"dataset.train_rows={count}")


@pytest.mark.slow
def test_a_sweep_loads_its_data_once(monkeypatch):
    loads, load = [], cache.load_dataset
    monkeypatch.setattr(cache, "load_dataset", lambda *given: loads.append(1) or load(*given))
    mlpx(
        "train",
        "-m",
        *RANDOM,
        "dataset.train_rows=255,null",
        "dataset.label_noise=0.5",
        "trainer.epochs=1",
    )
    assert len(loads) == 1


@pytest.mark.slow
@pytest.mark.parametrize("model", [SMALL, (*CROSSED, "dataset.validation_fraction=0.2")])
def test_such_a_run_is_scored_on_true_labels_and_resumes(model):
    given = (
        *table(x=X[:300], y=X[:300] > X[100:]),
        *model,
        "dataset.train_rows=80",
        "dataset.label_noise=0.5",
    )
    run = train(*given)
    assert "training on 80 of the" in run.err
    assert "40 of the 80 training labels are redrawn" in run.err
    assert run.result["learnt_rows"] == 80
    stored = load_file(run.path / "predictions.safetensors")
    clean = prepared(*given[:-2]).test
    np.testing.assert_array_equal(stored["test/truth"], clean.truth)
    right = np.mean(stored["test/predicted"] == clean.truth)
    assert run.result["test"]["accuracy"] == pytest.approx(right)
    assert run.evaluate()["accuracy"] == pytest.approx(right)
    assert "trained on 80 of these 300 rows" in mlpx("evaluate", run, "t.csv").err
    shorter = train(*given, "trainer.epochs=2")
    mlpx("resume", shorter, "trainer.epochs=4")
    assert shorter.bits == run.bits
