import shutil
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers.commands import SMALL, mlpx, refused, train
from helpers.sample_data import arrays, churn, customers, table
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import load_workbook

from mlpx import UsageError, load
from mlpx.tables import text


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run whose training data has gone, some new rows, and its predictions for them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("trained"))
        run = train(
            *churn(),
            "model=tabular_fast",
            "model.folds=2",
            "model.hidden=[16]",
            "model.norm=batch",
            "trainer.epochs=5",
        )
        churn(rows=100, seed=1)
        frame, predictions = pl.read_csv("t.csv"), run.predict("t.csv")
        Path("t.csv").unlink()
        run.path = Path(shutil.move(run.path, "moved")).absolute()
    return run, frame, predictions


@pytest.mark.slow
@given(data=st.data())
def test_a_prediction_depends_on_neither_neighbours_nor_column_order(trained, data):
    run, frame, predictions = trained
    rows = data.draw(st.lists(st.integers(0, 99), min_size=1, max_size=30))
    columns = data.draw(st.permutations(frame.columns))
    spare = data.draw(st.sets(st.sampled_from(["id", "y"])))
    frame[rows].select(columns).drop(spare).with_columns(extra=1).rename(str.upper).write_csv(
        "new.csv", separator=";", decimal_comma=True
    )
    assert run.predict("new.csv").equals(predictions[rows])


def test_a_missing_feature_is_refused_by_name(trained):
    run, frame, _ = trained
    frame.rename({"size": "sise"}).write_csv("new.csv")
    assert 'no column "size". Did you mean "sise"' in refused("predict", run, "new.csv")


def test_new_categories_blanks_and_labels_are_counted(trained):
    run, frame, _ = trained
    frame[:3].with_columns(
        plan=pl.lit("new"), size=pl.Series([None, np.inf, 1e90]), y=pl.lit("maybe")
    ).write_csv("new.csv")
    outcome = mlpx("predict", run, "new.csv")
    for warning in (
        '"plan" has a category',
        '"size" is missing',
        '"size" is infinite',
        '"size" is far',
    ):
        assert warning in outcome.err
    assert run.predict("new.csv")["probability_yes"].is_finite().all()
    assert run.evaluate("new.csv")["accuracy"] == 0
    assert run.evaluate("new.csv")["loss"] > 30
    assert "undefined" in mlpx("evaluate", run, "new.csv", "--require", "roc_auc>0", code=1).err


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "out.jsonl", "out.xlsx"])
def test_each_output_format_holds_every_batch(trained, name, monkeypatch):
    run, frame, predictions = trained
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1500)
    frame.write_csv("new.csv")
    mlpx("predict", run, "new.csv", "-o", name, "--keep", "ID")
    readers = {
        "parquet": pl.read_parquet,
        "jsonl": pl.read_ndjson,
        "xlsx": read_xlsx,
    }
    written = readers.get(name.split(".")[1], pl.read_csv)(name)
    assert written["id", "prediction"].equals(
        pl.DataFrame([frame["id"], predictions["prediction"]])
    )
    np.testing.assert_allclose(
        written["probability_yes"], predictions["probability_yes"], rtol=1e-12
    )
    assert {file.name for file in Path().iterdir()} == {"new.csv", name}


def read_xlsx(name):
    header, *rows = load_workbook(name).get_sheet_by_index(0, load_merged_cells=False).to_python()
    return pl.DataFrame(rows, header, orient="row")


def test_text_is_never_a_formula_in_xlsx(trained):
    run, frame, _ = trained
    texts = ["=1+1", "{=SUM(A1)}", "http://example.com"]
    frame[:3].with_columns(pl.Series("=id", texts)).write_csv("new.csv")
    mlpx("predict", run, "new.csv", "-o", "out.xlsx", "--keep", "=id")
    sheet = zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet
    assert b"hyperlink" not in sheet
    assert read_xlsx("out.xlsx")["=id"].to_list() == texts


def test_a_failure_leaves_every_file_as_it_was(trained, monkeypatch):
    run, frame, _ = trained
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 500)
    Path("new.csv").write_text(frame.write_csv() + "c,large,1,a,b,2024-01-01,no\n")
    Path("link.csv").symlink_to("new.csv")
    Path("out.csv").write_text("old")
    assert 'line 102: "large"' in refused("predict", run, "new.csv", "-o", "out.csv", "--force")
    assert "would overwrite" in refused("predict", run, "new.csv", "-o", "link.csv")
    assert "would overwrite" in refused("predict", run, "new.csv", "-o", run.path / "metrics.jsonl")
    assert Path("out.csv").read_text() == "old"
    assert len(list(Path().iterdir())) == 3


@pytest.mark.slow
def test_stored_types_and_conventions_read_a_later_file():
    days = [f"{1 + n % 28:02}/{1 + n % 12:02}/2024" for n in range(90)]
    run = train(*table(day=days, code=["1", "2", "3+"] * 30, y=np.arange(90) % 7 / 3), *SMALL)
    Path("iso.csv").write_text("day,code\n2024-02-01,1\n")
    Path("short.csv").write_text("day,code\n01/02/2024,1.0\n")
    assert run.predict("short.csv").equals(run.predict("iso.csv"))


@pytest.mark.slow
def test_a_change_of_date_order_between_batches_is_refused(monkeypatch):
    days = [f"{1 + n % 28:02}/{1 + n % 12:02}/2024" for n in range(90)]
    run = train(*table(day=days, y=np.arange(90) % 7 / 3), *SMALL)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 500)
    Path("new.csv").write_text("day,n\n" + "01/02/2024,1\n" * 2000 + "01/31/2024,1\n")
    assert "line 2002" in refused("predict", run, "new.csv", "-o", "out.csv")


@pytest.mark.slow
def test_files_without_a_header_go_by_position():
    columns, amount = customers()
    frame = pl.DataFrame({"y": amount, **columns})
    frame.write_csv("t.csv", include_header=False)
    frame[:1].drop("y").write_csv("one.csv", include_header=False)
    run = train("dataset.path=t.csv", "dataset.target=1", *SMALL)
    assert run.predict("one.csv").equals(run.predict("t.csv")[:1])


@pytest.mark.slow
def test_several_targets_each_get_a_column():
    x = np.random.default_rng(0).normal(size=300)
    run = train(table(x=x, a=x * 100, b=5 - x)[0], "dataset.target=[a,b]", "model=perceptron")
    predictions = run.predict("t.csv")
    assert predictions.columns == ["prediction_a", "prediction_b"]
    np.testing.assert_allclose(predictions.to_numpy() / [100, 1], np.c_[x, 5 - x], atol=0.05)


def test_images_in_another_range_draw_a_warning():
    images = np.random.default_rng(0).integers(0, 256, (80, 4, 4), np.uint8)
    run = train(arrays(x=images, y=np.arange(80) % 2), *SMALL)
    arrays("floats.npz", x=images.astype(float))
    arrays("small.npz", x=images[:1] / 255)
    pl.DataFrame(images.reshape(80, -1)).write_csv("pixels.csv")
    assert run.predict("floats.npz").equals(run.predict("a.npz"))
    assert run.predict("pixels.csv").equals(run.predict("a.npz"))
    assert "far from the training range" in mlpx("predict", run, "small.npz").err
    assert not mlpx("predict", run, "floats.npz").err


def test_unused_columns_never_change_how_a_cell_is_read():
    days = [f"{1 + n % 28:02}/{1 + n % 12:02}/2024" for n in range(90)]
    run = train(*table(day=days, x=np.arange(90) / 8, y=np.arange(90) % 7 / 3), *SMALL)
    Path("plain.csv").write_text("day,x\n03/04/2024,1.234\n")
    Path("more.csv").write_text('day,x,rooms,sent\n03/04/2024,1.234,"2,3",01/13/2024\n')
    assert run.predict("more.csv").equals(run.predict("plain.csv"))
    Path("other.csv").write_text("day,x\n03/04/2024,1\n01/13/2024,1\n")
    assert "in training it was dmy" in mlpx("predict", run, "other.csv").err


def test_many_dicts_are_read_as_a_few_are():
    model = load(train(*churn(), *SMALL).path)
    rows = pl.read_csv("t.csv")[:100].to_dicts()
    names = model.predictor.encoder.column_names
    for position, name in enumerate(names):
        rows[position][name] = None
    rows[20]["size"], rows[21]["age"] = "NA", "7"
    assert model.answers(rows * 11)[0].equals(pl.concat([model.answers(rows)[0]] * 11))
    with pytest.raises(UsageError, match="row 1101 has no column"):
        model.answers([*rows * 11, {}])
