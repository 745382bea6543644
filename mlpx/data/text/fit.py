"""Fits a text column's model: ridge regression of the targets on the TF-IDF of its n-grams.

Such a model overfits its own rows. So each training row gets an out-of-fold score, from a copy of
the model that did not train on the row's fold.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from mlpx.data.rows import Coded, Rows, is_blank
from mlpx.data.statistics import dense_codes, ranks, sample_rows
from mlpx.data.store import Store
from mlpx.data.text.model import TextModel, Vocabulary, chunks, packed
from mlpx.data.text.ngrams import BUCKETS, count_grams
from mlpx.data.text.values import Texts
from mlpx.errors import UsageError

BLOCK_CHARACTERS = 2**23  # The text that is fitted at a time, which bounds the memory.
ROW_CHARACTERS = 64  # A row's overhead, beside its text.
MAX_WEIGHTS, MAX_SCORES = 2**22, 64
PENALTY = 3.0  # The ridge penalty, for rows of unit norm.
PRIOR_ROWS = 10  # An n-gram in fewer rows than this counts for less.
TYPICAL = 32
STEPS = 10  # Iterations of conjugate gradients.

# Given row numbers, returns a column for each thing to predict.
Outcomes = Callable[[np.ndarray], np.ndarray]


def outcomes_of(rows: Rows, index: np.ndarray, amounts: bool) -> Outcomes:
    """Encode the targets of the rows in `index`: one-hot, or with `amounts` as normal scores."""
    tables, positions = [], np.zeros((len(rows.targets), rows.count), np.int32)
    for column, codes in zip(rows.targets, positions, strict=True):
        values = column.codes[index] if isinstance(column, Coded) else column[index]
        codes[index], known = dense_codes(values), ~is_blank(column[index])
        table = np.zeros((count := codes.max() + 1, 1))
        # A missing label among several becomes 0.
        if amounts or count <= 2 or len(rows.targets) > 1:
            table[codes[index][known], 0] = special.ndtri(ranks(values[known]) / known.sum())
        elif count <= MAX_SCORES:
            table = np.eye(count)
        else:  # Each class gets a random pattern of signs.
            table = np.random.default_rng(0).choice([-1, 1], (count, MAX_SCORES))
        tables.append(table.astype(np.float32))
    return lambda chosen: np.hstack([t[p[chosen]] for t, p in zip(tables, positions, strict=True)])


def digest(texts: Texts, index: np.ndarray, outcomes: Outcomes) -> str:
    """Return a digest that identifies a set of training rows."""
    sizes, signs = texts.sizes[index].astype("<i4"), outcomes(index[:1000]) > 0
    return hashlib.sha256(sizes.tobytes() + signs.tobytes()).hexdigest()[:16]


def cross_fit(
    name: str,
    rows: Rows,
    index: np.ndarray,
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
    outcomes: Outcomes,
    store: Store,
) -> Texts:
    """Return the column with a model fitted to `index`, and with out-of-fold scores.

    Each fold is a pair of its training rows, which are in `index`, and its held-out rows.
    """
    texts = rows.columns[name]
    assert isinstance(texts, Texts)
    width, blocks = outcomes(index[:1]).shape[1], _blocks(texts, index)
    vocabulary = _vocabulary(texts[blocks[0]], MAX_WEIGHTS // width)
    members = [
        _mask(train_rows, rows.count) for train_rows in (index, *(train for train, _ in folds))
    ]
    ridges = [_Ridge(vocabulary.size, width) for _ in members]
    for block in blocks:
        x, y = _matrix(texts[block], vocabulary), outcomes(block)
        counts = np.ones(len(block)) if rows.weights is None else rows.weights[block]
        for ridge, member in zip(ridges, members, strict=True):
            ridge.learn(x, y, counts * member[block])

    scores = store.empty((rows.count, width), np.float32)
    scores[:] = np.nan
    for (_, held), ridge in zip(folds, ridges[1:], strict=True):
        for block in _blocks(texts, held):
            scores[block] = _matrix(texts[block], vocabulary) @ ridge.weights
    idf, weights = packed(vocabulary.idf), packed(ridges[0].weights)
    typical = packed(_typical(scores[index[sample_rows(len(index))]]))
    model = TextModel(name, idf, weights, width, typical, digest(texts, index, outcomes))
    return replace(texts, model=model, scores=scores)


def with_held_out_scores(
    rows: Rows, held: np.ndarray, models: Sequence[TextModel], amounts: bool, store: Store
) -> Rows:
    """Rescore the text of a run's `held` rows, with models that did not train on them."""
    outcomes = outcomes_of(rows, labelled := rows.labelled(), amounts)
    if outcomes(held[:1]).shape[1] != models[0].width:
        raise UsageError("the text cannot be scored again, as training lacked some of the classes.")
    train = np.setdiff1d(labelled, held)
    texts = {
        m.column: cross_fit(m.column, rows, train, [(train, held)], outcomes, store) for m in models
    }
    return rows.with_columns(texts)


def predicts_target(texts: Texts, outcomes: np.ndarray) -> bool:
    """Return whether the out-of-fold scores, or the lengths, predict the targets beyond chance."""
    assert texts.scores is not None
    width, lengths = outcomes.shape[1], np.log1p(texts.sizes)[:, None]
    by_score, by_length = (_z_scores(each, outcomes) for each in (texts.scores, lengths))
    # By chance, either sum is near the width. It passes this bound about once in a hundred times.
    return max((by_score.clip(0) ** 2).sum(), (by_length**2).sum()) > width + 10 * width**0.5


class _Ridge:
    """Online ridge regression. Each block's fit becomes a diagonal prior for the next block."""

    def __init__(self, size: int, width: int) -> None:
        self.weights = np.zeros((size, width), np.float32)
        self._penalties: np.ndarray | None = None

    def learn(self, x: sparse.csr_array, y: np.ndarray, row_weights: np.ndarray) -> None:
        if not row_weights.any():
            return
        share = (row_weights / row_weights[row_weights > 0].mean()).astype(np.float32)[:, None]
        y = y - (y * share).sum(0) / share.sum()
        evidence = _with_values(x, x.data**2).T @ share
        if self._penalties is None:
            self._penalties = _penalties(x, y, share, evidence)
        reach = self._penalties**-0.5
        step = _solve(
            lambda v: reach * (x.T @ (share * (x @ (reach * v)))) + v,
            reach * (x.T @ (share * (y - x @ self.weights))),
        )
        self.weights += reach * step
        self._penalties += evidence


def _penalties(
    x: sparse.csr_array, y: np.ndarray, share: np.ndarray, evidence: np.ndarray
) -> np.ndarray:
    """Return each n-gram's penalty, which is lower if it separates the targets, as in NB-SVM."""
    present = _with_values(x, np.ones_like(x.data)).T
    contrast = abs(present @ (share * y)) / (present @ share + PRIOR_ROWS) + np.float32(1e-9)
    return PENALTY * ((contrast * evidence).sum(0) / share.sum() + np.float32(1e-12)) / contrast


def _solve(product: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray) -> np.ndarray:
    """Run conjugate gradients on all columns at once. SciPy's would take them one by one."""
    found, residual, direction = np.zeros_like(wanted), wanted.copy(), wanted
    tiny = np.float32(1e-30)
    size = (residual**2).sum(0) + tiny
    for _ in range(STEPS):
        moved = product(direction)
        length = (size - tiny) / ((direction * moved).sum(0) + tiny)
        found += length * direction
        residual -= length * moved
        size, before = (residual**2).sum(0) + tiny, size
        direction = residual + size / before * direction
    return found


def _blocks(texts: Texts, index: np.ndarray) -> list[np.ndarray]:
    """Cut the rows into random blocks, so that each is representative even in a sorted file."""
    mixed = np.random.default_rng(0).permutation(index)
    size = int(texts.sizes[index].sum(dtype=np.int64)) + ROW_CHARACTERS * len(index)
    return [np.sort(block) for block in np.array_split(mixed, 1 + size // BLOCK_CHARACTERS)]


def _vocabulary(texts: Texts, most: int) -> Vocabulary:
    """Keep the most common buckets, among those that occur in at least two texts."""
    counts = np.zeros(BUCKETS, np.int64)
    for chunk in chunks(texts.strings()):
        counts += np.bincount(count_grams(chunk).buckets, minlength=BUCKETS)
    counts[np.argsort(-counts, kind="stable")[most:]] = 0
    idf = (1 + np.log((len(texts) + 1) / (counts + 1))) * (counts > 1)
    return Vocabulary(idf.astype(np.float16))


def _matrix(texts: Texts, vocabulary: Vocabulary) -> sparse.csr_array:
    def pieces() -> Iterator[sparse.csr_array]:
        for chunk in chunks(texts.strings()):
            vectors = vocabulary.vectors(count_grams(chunk), len(chunk))
            yield sparse.csr_array(tuple(vectors), shape=(len(chunk), vocabulary.size))

    return sparse.vstack(list(pieces()), format="csr")


def _typical(scores: np.ndarray) -> np.ndarray:
    """Pick evenly spaced rows by their first score. Missing texts, which score 0, are skipped."""
    filled = scores[scores.any(1)] if scores.any() else scores
    positions = (np.arange(TYPICAL) + 0.5) / TYPICAL * len(filled)
    return filled[np.argsort(filled[:, 0], kind="stable")[positions.astype(int)]]


def _with_values(x: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, x.indices, x.indptr), shape=x.shape)


def _mask(index: np.ndarray, count: int) -> np.ndarray:
    mask = np.zeros(count, bool)
    mask[index] = True
    return mask


def _z_scores(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the correlation of each pair of columns, in standard errors."""
    x, y = x - x.mean(0, dtype=float), y - y.mean(0, dtype=float)
    return (x * y).sum(0) / (x.std(0) * y.std(0) * len(x) ** 0.5 + 1e-12)
