from collections import namedtuple
from itertools import combinations

import numpy as np
import pytest
from helpers.commands import prepared, refused, train
from helpers.sample_data import customers, table
from hypothesis import given
from hypothesis import strategies as st

from mlpx.config.schema import DatasetConfig
from mlpx.data.split.holdout import split_rows

SHARES = 0.15, 0.15
Parts = namedtuple("Parts", "train validation test")


def drawn(*given, **named):
    return Parts(*split_rows(*given, **named))


@given(st.lists(st.integers(1, 60), min_size=2, max_size=6), st.integers(0, 9))
def test_a_stratified_split_is_a_partition_that_keeps_the_shares(sizes, seed):
    classes = np.repeat(np.arange(len(sizes) + 1), [*sizes, 30])
    split = drawn(len(classes), DatasetConfig(split_seed=seed), SHARES, classes=classes)
    assert sorted(np.concatenate(split)) == list(range(len(classes)))
    assert set(classes[split.train]) == set(classes)
    shares = np.bincount(classes[split.test], minlength=len(sizes) + 1) - 0.15 * np.bincount(
        classes
    )
    assert abs(shares).max() <= 2


@pytest.mark.parametrize("split", ["random", "group", "ordered"])
def test_folds_share_the_test_rows_and_no_validation_row(split):
    groups = np.arange(200) % 23
    by = {"group": {"groups": groups}, "ordered": {"order": np.arange(200)}}.get(split, {})
    folds = [
        drawn(200, DatasetConfig(split=split, folds=4, fold=n), SHARES, classes=groups % 2, **by)
        for n in range(4)
    ]
    validated = np.concatenate([fold.validation for fold in folds])
    assert len(set(validated)) == len(validated) > 130
    for fold in folds:
        np.testing.assert_array_equal(fold.test, folds[0].test)
        labels = groups if split == "group" else np.arange(200)
        assert sum(len(set(labels[part])) for part in fold) == len(
            set(labels[np.concatenate(fold)])
        )
        assert split != "ordered" or fold.train.max() < fold.validation.min()


@pytest.mark.parametrize("folds", [{}, {"folds": 3, "fold": 0}, {"folds": 3, "fold": 2}])
def test_under_groups_and_time_parts_share_neither(folds):
    groups, times = np.divmod(np.arange(1200), 30)
    split = drawn(1200, DatasetConfig(**folds), SHARES, groups=groups, order=times)
    for early, late in combinations(split, 2):
        assert times[early].max() < times[late].min()
        assert not set(groups[early]) & set(groups[late])
    plain = drawn(1200, DatasetConfig(), SHARES, groups=groups, order=times)
    assert list(split.test) == list(plain.test)


def test_a_split_that_was_found_keeps_times_together_and_classes_in_their_shares():
    groups = np.arange(700) // 7
    by_time = drawn(700, DatasetConfig(), (0.155, 0.155), order=groups)
    assert sum(len(set(groups[part])) for part in by_time) == 100
    classes = (groups % 5 == 0).astype(int)
    for seed in range(5):
        dataset = DatasetConfig(split_seed=seed)
        split = drawn(700, dataset, SHARES, classes=classes, groups=groups)
        assert classes[split.test].mean() == pytest.approx(0.2, abs=0.07)
    assert list(map(len, drawn(700, dataset, (0, 0), groups=groups))) == [700, 0, 0]


@pytest.mark.slow
def test_the_seed_of_a_run_never_moves_the_split():
    first, second, other = (
        prepared("dataset=penguins", o).test.positions
        for o in ("seed=0", "seed=1", "dataset.split_seed=1")
    )
    assert list(first) == list(second) != list(other)


def test_ordered_and_grouped_rows():
    columns, amount = customers()
    overrides = *table(**columns, y=amount), "model=mlp"
    data, joined = prepared(*overrides, "dataset.order_by=joined"), np.array(columns["joined"])
    assert max(joined[data.train.positions]) <= min(joined[data.validation.positions])
    assert max(joined[data.validation.positions]) <= min(joined[data.test.positions])
    data, towns = prepared(*overrides, "dataset.group=town"), np.array(columns["town"])
    assert not set(towns[data.train.positions]) & set(towns[data.test.positions])
    assert "town" not in data.encoder.column_names
    assert "cannot fill" in refused(
        "inspect",
        *table(g=["a", "b"] * 9, x=amount[:18], y=amount[18:36]),
        "dataset.group=g",
        "model=mlp",
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mlp", "tabular_fast"])
def test_a_trend_goes_on(model):
    days = np.arange(400)
    overrides = table(day=(np.datetime64("2020-01-01") + 7 * days).astype(str), y=days * 0.5)
    run = train(
        *overrides, "dataset.order_by=day", f"model={model}", "trainer.epochs=30", "model.members=1"
    )
    assert run.predict("t.csv")["prediction"][-1] > 165  # The training targets end at 140.


@pytest.mark.slow
def test_held_out_values_change_nothing_that_is_fitted():
    encoders = []
    for seed in (1, 2):
        for name, each in (("held.csv", seed), ("t.csv", 0)):
            columns, amount = customers(seed=each)
            overrides = table(name, **columns, y=amount * (1 + each))
        held = "dataset.validation_path=held.csv", "dataset.test_path=held.csv"
        encoders.append(prepared(*overrides, *held).encoder)
    assert encoders[0] == encoders[1]
    aside = "dataset.validation_fraction=0.15", "dataset.test_fraction=0.15"
    before = prepared(*overrides, *aside)
    columns["size"][before.test.positions], amount[before.validation.positions] = 1e6, -5
    assert prepared(*table(**columns, y=amount), *aside).encoder == before.encoder
