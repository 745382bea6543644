from itertools import pairwise

import numpy as np
import pytest

from mlpx.data.split.folds import cross_folds
from mlpx.errors import UsageError

ROWS = np.arange(100, 1100)
GROUPS, TIMES = np.divmod(np.arange(1200), 20)


@pytest.mark.parametrize("groups", [None, GROUPS])
@pytest.mark.parametrize(("count", "share"), [(5, 0.2), (3, 0.1), (1, 0.15), (3, 1 / 3)])
def test_held_rows_are_disjoint_stratified_and_in_whole_groups(groups, count, share):
    classes = (GROUPS[ROWS] % 5 == 0).astype(int)
    folds = cross_folds(ROWS, groups, None, classes, count, share, 0)
    held = np.concatenate([fold.held for fold in folds])
    assert len(folds) == count
    assert len(set(held)) == len(held) == pytest.approx(1000 * count * share, abs=10)
    for train, held in folds:
        assert list(np.union1d(train, held)) == list(ROWS)
        assert len(held) == 1000 - len(train) == pytest.approx(1000 * share, abs=20)
        assert classes[ROWS.searchsorted(held)].sum() == pytest.approx(
            200 * share, abs=1 if groups is None else 20
        )
        assert groups is None or not set(groups[train]) & set(groups[held])


@pytest.mark.parametrize("groups", [None, np.arange(40) // 2])
def test_rare_classes_stay_in_training(groups):
    classes = np.array([0] * 30 + [1, 0, 2, 0, 2, 0, 3, 0, 3, 0])
    for seed in range(20):
        for fold in cross_folds(np.arange(40), groups, None, classes, 4, 0.2, seed):
            assert set(classes[fold.train]) == {0, 1, 2, 3}
        for fold in cross_folds(np.arange(40), groups, None, classes, 2, 0.5, seed):
            assert set(classes[fold.train]) >= {0, 2, 3}


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_folds_chain_forward_in_time(groups):
    folds, times = (
        cross_folds(ROWS, groups, TIMES, None, 3, 0.1, 0),
        TIMES,
    )
    assert [set(times[fold.held]) for fold in folds] == [{14, 15}, {16, 17}, {18, 19}]
    for train, held in folds:
        assert times[train].max() == times[held].min() - 1
        assert groups is None or not set(groups[train]) & set(groups[held])
    assert all(len(a.train) < len(b.train) for a, b in pairwise(folds))


def test_few_rows_or_groups_give_fewer_folds_or_an_error():
    assert len(cross_folds(np.arange(3), None, None, None, 5, 0.2, 0)) == 3
    assert len(cross_folds(np.arange(40), GROUPS, None, None, 5, 0.2, 0)) == 2
    assert len(cross_folds(ROWS, None, TIMES, None, 5, 0.2, 0)) == 4
    assert len(cross_folds(np.arange(3), None, TIMES, None, 5, 0.1, 0)) == 2
    for rows, groups in ((ROWS[:1], None), (ROWS[:20], GROUPS)):
        with pytest.raises(UsageError, match="cannot be cut"):
            cross_folds(rows, groups, None, None, 5, 0.2, 0)
