from dataclasses import replace

import numpy as np
import pytest
from helpers.in_memory_datasets import in_memory_dataset, labels, names

from mlpx.data.dataset import Dataset
from mlpx.data.hashing import matrix_hashes
from mlpx.data.leakage.overlap import check_overlap
from mlpx.data.leakage.trained_rows import TrainedRows
from mlpx.data.rows import Rows
from mlpx.data.store import Store
from mlpx.errors import UsageError

TRAIN, FRESH = np.arange(1000), np.arange(1000, 1400)


def cells(levels, seed=0):
    random = np.random.default_rng(seed)
    a, b, c = random.integers(0, levels, (3, 1400))
    return {"a": a, "b": b, "c": names(c), "y": labels(random.random(1400) < 0.5)}


def check(columns, train, test):
    held = in_memory_dataset(columns, rows=test).rows
    check_overlap(replace(in_memory_dataset(columns, rows=train), test=held))


def encoded(levels, rows, seed=0):
    random = np.random.default_rng(seed)
    numbers, codes = random.integers(0, levels, (2, 1400, 2))
    return numbers[rows].astype(np.float32), codes[rows]


def count_seen(trained, given):
    places = np.arange(len(trained[0]))
    learnt = TrainedRows(in_file=np.zeros(len(places), bool)).adding(*trained, places)
    return learnt.recognise(*given).sum()


@pytest.mark.parametrize("levels", [2, 4, 7, 12, 1000])
def test_fresh_rows_pass_however_coarse_and_the_same_file_never(levels):
    for seed in range(8):
        check(cells(levels, seed), TRAIN, FRESH)
        trained = encoded(levels, TRAIN, seed)
        assert count_seen(trained, encoded(levels, FRESH, seed)) == 0
        assert count_seen(trained, encoded(levels, TRAIN[::-1], seed)) == 1000
    with pytest.raises(UsageError, match="1,000 of 1,000 rows"):
        check(cells(levels), TRAIN, TRAIN)


@pytest.mark.parametrize("train", [TRAIN, np.tile(TRAIN, 3)])
def test_a_file_that_is_largely_training_rows_is_refused(train):
    with pytest.raises(UsageError, match=r"overlap.* 300 of 400 rows"):
        check(cells(1000), train, np.arange(1099, 699, -1))
    check(cells(1000), train, np.arange(980, 1400))
    assert count_seen(encoded(1000, train), encoded(1000, np.r_[980:1400])) == 20


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_arrays(dtype):
    x, y = (
        np.random.default_rng(0).integers(0, 255, (600, 7, 7)).astype(dtype),
        np.arange(600.0) % 3,
    )
    train, fresh, same = (
        Rows(len(y[rows]), x[rows], [y[rows]]) for rows in (np.s_[:400], np.s_[400:], np.s_[:90])
    )
    check_overlap(Dataset("a.npz", train, Store(1), test=fresh))
    with pytest.raises(UsageError, match="validation_path"):
        check_overlap(Dataset("a.npz", train, Store(1), validation=same))


def test_a_hash_before_its_key_is_the_same_on_every_machine():
    digests = matrix_hashes(np.float32([[0.5, -0.0]]), np.int32([[3]]), np.array([1]))
    assert digests.tolist() == [16080024803871549068]
