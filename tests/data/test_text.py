"""Free text becomes features, and leaks no target into the rows that are scored."""

import json
import zlib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers.commands import mlpx, prepared, refused, train
from helpers.sample_data import table

from mlpx.config.schema import DatasetConfig
from mlpx.data.columns.text import LONGEST
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.read.with_schema import labelled_rows, open_like
from mlpx.data.store import Store
from mlpx.data.text import fit as text_fit
from mlpx.data.text.ngrams import count_grams

ROWS = 150
X = np.random.default_rng(5).normal(size=ROWS).round(2)
LEVELS = np.random.default_rng(6).integers(0, 3, ROWS)
YES = np.where(LEVELS == 1, "yes", "no")
SCRIPTS = {
    "latin": ("abcdefghijklmnop", 5, " "),
    "hindi": ("कखगचजटतनपमरािीुे", 4, " "),
    "chinese": ("的一是不了人我在有他这中大来上国个到说们为子和你地出道也时年", 2, ""),
    "thai": ("กขคงจชดตทนบปมยรลวสหอาเ", 4, ""),
}


def sentences(keys, script="latin", seed=0):
    """Seven random words, with one among them that stands for the row's key."""
    letters, length, space = SCRIPTS[script]
    spelt = np.random.default_rng(0).choice(list(letters), (200, length))
    words, generator = ["".join(word) for word in spelt], np.random.default_rng(seed)
    rows = (generator.permutation([key, *generator.integers(100, 200, 7)]) for key in keys)
    return [space.join(words[n] for n in row) for row in rows]


def scores(data, part):
    inputs, rows = data.encoder.numbers, getattr(data, part)
    return rows.numbers[:, [each.part.startswith("score") for each in inputs]], rows


def kinds(data):
    return {column.name: column.type for column in data.encoder.schema.features}


def follows(values, wanted):
    return np.corrcoef(values, wanted)[0, 1]


def test_the_hash_never_changes():
    grams = count_grams(["Not bad, for €5!", "很好吃", "", "हिन्दी ok"])
    assert zlib.crc32(np.concatenate(grams).astype("<i8").tobytes()) == 2811112093


def test_case_spacing_and_neighbours_change_nothing():
    texts, buckets, counts = count_grams(["Très  BON\n", "other words", "tre\u0300s\xa0bon"])
    for array in (buckets, counts):
        np.testing.assert_array_equal(array[texts == 0], array[texts == 2])


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS)
def test_text_is_found_and_learnt_in_any_script(script):
    cells = [None if n % 15 == 0 else text for n, text in enumerate(sentences(LEVELS, script))]
    data = prepared(*table(c=cells, x=X, y=YES))
    assert kinds(data)["c"] == "text"
    found, rows = scores(data, "test")
    assert follows(found[:, 0], rows.truth) > 0.8


@pytest.mark.parametrize(
    ("targets", "width"),
    [
        ({"y": LEVELS * 10 + X}, 1),
        ({"y": np.array(list("abc"))[LEVELS]}, 3),
        ({"y": YES, "z": [None if n % 9 == 0 else int(v > 1) for n, v in enumerate(LEVELS)]}, 2),
    ],
)
def test_every_task_gets_its_scores(targets, width):
    path, _ = table(c=sentences(LEVELS), **targets)
    data = prepared(path, f"dataset.target=[{','.join(targets)}]", "model=mlp")
    found, rows = scores(data, "test")
    truth = np.eye(3)[rows.truth] if width == 3 else rows.truth.reshape(len(found), -1)
    assert found.shape[1] == width
    for own, wanted in zip(found.T, truth.T, strict=True):
        assert follows(own[wanted != -1], wanted[wanted != -1]) > 0.75


def test_ids_names_addresses_and_wordy_categories_are_no_text():
    words = [text.split() for text in sentences(np.arange(ROWS) % 100)]
    columns = {
        "key": ["-".join(row) for row in words],
        "person": [" ".join(row[:2]) for row in words],
        "address": [f"{n} {row[0]} Street, {row[1]}" for n, row in enumerate(words)],
        "answer": [f"I agree with it {level} times in ten" for level in LEVELS],
    }
    data = prepared(*(settings := table(**columns, y=X)))
    assert kinds(data) == dict.fromkeys(columns, "ignored") | {"answer": "categorical"}
    assert "does not predict the target" in data.record["ignored"]["address"]
    assert kinds(prepared(*settings, "dataset.text=[person]"))["person"] == "text"


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [(), ("model=mlp",), ("dataset.split=ordered",), ("dataset.train_rows=100",)],
)
def test_a_fold_s_scores_do_not_depend_on_its_targets(settings):
    def held_scores(y):
        columns = table(c=sentences(LEVELS), y=y)
        data = prepared(*columns, "dataset.text=[c]", "task=regression", *settings)
        found, rows = scores(data, "test")
        last = slice(
            -len(data.split.folds[data.split.tested[-1]].held) if data.split.tested else 0, None
        )
        return found[last, 0], rows.positions[last]

    before, places = held_scores(y := np.arange(ROWS) * 37 % ROWS + LEVELS * 50.5)
    y[places] = y[places[::-1]]
    after, same = held_scores(y)
    np.testing.assert_array_equal(same, places)
    assert follows(before, after) > (0.9 if "dataset.train_rows=100" in settings else 0.999999)


@pytest.mark.parametrize("model", ["tabular", "mlp"])
def test_text_that_only_names_a_group_seems_useless_under_a_group_split(model):
    groups, own = np.arange(ROWS) // 2, sentences(np.arange(ROWS) % 100)
    cells = [f"{own[group]} {n % 2}" for n, group in enumerate(groups)]
    settings = *table(c=cells, g=groups, y=X[groups]), "dataset.text=[c]", f"model={model}"
    found, rows = scores(prepared(*settings, "dataset.group=g"), "train")
    assert follows(found[:, 0], rows.truth[:, 0]) < 0.3
    found, rows = scores(prepared(*settings, "dataset.split=random"), "train")
    assert follows(found[:, 0], rows.truth[:, 0]) > 0.6


def test_a_large_table_is_learnt_in_blocks_from_the_disk(monkeypatch):
    order = np.argsort(YES)
    cells = [text + " é" if n % 50 else None for n, text in enumerate(sentences(LEVELS[order]))]
    settings = *table(c=cells, y=YES[order]), "dataset.split=random"
    monkeypatch.setattr("mlpx.tables.text.BLOCK_CHARACTERS", 2000)
    monkeypatch.setattr("mlpx.data.guess.rows.HELD_ROWS", 10)
    monkeypatch.setattr(text_fit, "BLOCK_CHARACTERS", 6000)
    held, spilt = prepared(*settings), prepared(*settings, "dataset.memory_gb=1e-6")
    assert spilt.on_disk
    assert spilt.encoder == held.encoder
    found, rows = scores(spilt, "test")
    assert follows(found[:, 0], rows.truth) > 0.8


def test_a_stored_encoder_reads_any_cell_alike_alone_and_among_others():
    data = prepared(*table(c=sentences(LEVELS), y=YES))
    encoder = TableEncoder.from_json(json.loads(data.encoder_json))
    long = "word " * LONGEST

    def numbers(cells):
        frame = pl.DataFrame({"c": cells, "y": "yes"}, schema={"c": pl.String, "y": pl.String})
        rows, _ = labelled_rows(
            open_like(frame, DatasetConfig(), encoder.schema),
            DatasetConfig(),
            encoder.schema,
            Store(),
        )
        return encoder.encode(rows, np.arange(len(cells)))[0]

    together = numbers(
        cells := [*sentences([1], seed=1), None, " ", "🙂", "12", long, long + "more"]
    )
    assert np.isfinite(together).all()
    np.testing.assert_array_equal(together, np.vstack([numbers([cell]) for cell in cells]))
    np.testing.assert_array_equal(together[[1, -1]], together[[2, -2]])


@pytest.mark.slow
def test_a_run_predicts_explains_and_resumes_without_a_copy_of_its_text():
    cells = sentences(LEVELS)
    settings = *table(c=cells, x=X, y=YES), "model=mlp", "model.folds=2", "model.hidden=[8]"
    settings += ("optimizer.learning_rate=0.05",)
    run = train(*settings, "trainer.epochs=3")
    table("new.csv", c=sentences(LEVELS, seed=1), x=X, y=YES)
    assert (run.predict("new.csv")["prediction"].to_numpy() == YES).mean() > 0.95
    effects = pl.read_csv(mlpx("explain", run, "new.csv").out.encode())
    assert effects["effect_c"].abs().mean() > 5 * effects["effect_x"].abs().mean()
    assert "150 of" in mlpx("evaluate", run, "t.csv").err
    assert "dataset.ignore=[c]" in refused("export", run, "-o", "m.onnx")
    stored = b"".join(f.read_bytes() for f in run.path.rglob("*") if f.is_file())
    assert not any(word.encode() in stored for word in cells[0].split())
    mlpx("resume", run, "trainer.epochs=4")
    assert run.history == train(*settings, "trainer.epochs=4").history
    assert Path(run.path, "encoder.json").stat().st_size < 100_000
