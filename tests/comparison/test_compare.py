"""Rankings, filters, formats and figures. Most cases are one real run, with its record changed."""

import csv
import io
import json
import shlex
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers.commands import RANDOM, mlpx, refused
from helpers.repository import blocks
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from mlpx.comparison.candidates import runs_in
from mlpx.comparison.ranking import rank
from mlpx.comparison.table import tables
from mlpx.data.dataset import Scheme
from mlpx.reports.curves import sweep_curves
from mlpx.runs.find import folders_under

HOSTILE = r'=a|b <i>&amp; *c* _d_ [e](f) `g` $h$ 5% #1 {\j} ~k^ -- "l" www.m.n' + "\n"


def compared(*arguments):
    return json.loads(mlpx("compare", *arguments, "--json").out)


def found(*conditions):
    where = (word for condition in conditions for word in ("--where", condition))
    return sorted(int(Path(each["path"]).name) for each in compared(*where))


@pytest.mark.slow
def test_the_manuals_example_shows_what_comes_with_an_option():
    text = "".join(blocks("docs/comparing.md", "console")).replace("\\\n", "")
    commands = [shlex.split(line)[2:] for line in text.splitlines() if line.startswith("$ ")]
    swept, out, markdown, *_ = (mlpx(*command).out for command in commands)
    assert swept.startswith(out) and markdown.splitlines()[2] in text
    assert Path("curves.pdf").read_bytes().startswith(b"%PDF")
    header, *rows = (line.split() for line in out.splitlines()[1:5])
    assert header[1:4] == ["optimizer", "optimizer.learning_rate", "optimizer.weight_decay"]
    expected = [["adam", "0.001", "0"], ["adamw", "0.001", "0.01"], ["sgd", "0.05", "0"]]
    assert sorted(row[2:5] for row in rows) == expected
    saved = Path("outputs/optimizers/ranking.csv").read_text()
    decays = sorted(row["optimizer.weight_decay"] for row in csv.DictReader(io.StringIO(saved)))
    assert (decays, saved) == (["0.0", "0.0", "0.01"], mlpx("compare", "--format", "csv").out)


def test_many_settings_of_an_option_go_under_the_table(variant):
    variant()
    kinds = {"a": {"model": {"bins": 4}}}
    brought = {"model.bins": 16, "model.norm": "layer", "model.kinds": kinds}
    variant(brought, {"model": "mine"})
    variant(brought | {"model.kinds": {"a": {"model": {"bins": 8}}}}, {"model": "other"})
    _, header, *_, mine, mlp, other = mlpx("compare").out.splitlines()
    assert header.split()[:3] == ["run", "model", "validation"]
    assert mlp == "model=mlp has model.norm=none, model.kinds=null, model.bins=0"
    assert mine.endswith("model.kinds.a.model.bins=4") and other.endswith("bins=8")
    variant(
        {f"model.{name}_l{n}": 0.5 for name in ("bias", "weight") for n in (1, 2)}, {"model": "z"}
    )
    out = mlpx("compare").out
    assert "model=z has model.weight_l1=0.5" in out and "model=mlp has" not in out
    assert out.endswith("it has its default.\n")


@pytest.mark.slow
def test_subsets_share_a_table_that_shows_their_automatic_batches():
    axes = "dataset.rows=2000", "dataset.train_rows=100,1500", "dataset.label_noise=0,0.2"
    out = mlpx("train", "-m", *RANDOM, *axes, "hydra.sweep.dir=s").out
    assert "(100-1500/300/200)" in out and "trainer.batch_size" in out
    rows = {(each["group"], *each["settings"].values()) for each in compared("s")}
    assert rows == {
        (0, n, noise, size) for n, size in ((100, 16), (1500, 32)) for noise in (0, 0.2)
    }


def test_the_data_file_is_shown(variant):
    variant({"dataset.path": "a.csv"}, data={"name": "a.csv", "fingerprint": "1111"})
    variant({"dataset.path": "a.csv"}, data={"name": "a.csv", "fingerprint": "2222"})
    data = {"name": "b.csv", "fingerprint": "3333"}
    variant({"dataset.path": "b.csv"}, data=data, plan={"batch_size": 64})
    titles = [line for line in mlpx("compare").out.splitlines() if "ranked" in line]
    assert titles[0].startswith("a.csv") and "data.fingerprint=1111" in titles[0]
    assert titles[2].startswith("b.csv") and "with trainer.batch_size=64:" in titles[2]
    assert [each["settings"]["dataset.path"] for each in compared()] == ["a.csv", "a.csv", "b.csv"]


def test_split_seeds_are_repeats_even_where_they_draw_the_data():
    mlpx("train", "-m", *RANDOM, "dataset.split_seed=0,1", "hydra.sweep.dir=s")
    [setting] = compared("s")
    losses = [
        json.loads(p.read_text())["test"]["log_loss"] for p in Path("s").glob("*/result.json")
    ]
    assert (setting["runs"], setting["planned"], setting["settings"]) == (2, 2, {})
    assert setting["test_spread"]["log_loss"] == pytest.approx(np.std(losses, ddof=1))


def test_split_seeds_of_a_file_are_repeats(variant):
    for seed in (0, 1):
        variant({"dataset.split_seed": seed}, data={"name": "a.csv", "path": "a.csv"})
    assert [each["runs"] for each in compared()] == [2]


def test_unlike_splits_and_calibration_are_shown(variant):
    variant({"task.calibrate": None}, decision={"offsets": None})
    bent = {"task.calibrate": None, "task.label_smoothing": 0.1, "dataset.split_seed": 1}
    variant(bent, decision={"offsets": [0, 0]})
    shown = [
        (s["settings"]["task.calibrate"], s["settings"]["dataset.split_seed"]) for s in compared()
    ]
    assert shown == [(False, 0), (True, 1)]
    assert "not all scored on the same splits" in mlpx("compare").out


def test_runs_that_could_not_use_the_same_rows_are_ranked_apart(variant):
    split = {"scheme": asdict(Scheme(new_rows_only=True))}
    variant()
    variant({"model.init_from": "a"})
    variant({"model.init_from": "b"}, data=split)
    variant({"model.init_from": "c"}, data=split)
    variant({"model.init_from": "d"}, rows={"test": 50})
    assert [each["group"] for each in compared()] == [0, 0, 1, 2, 3]
    assert "no run has a validation cost" in refused("compare", "--metric", "cost")


def test_tags_and_logging_do_not_split_repeats(variant):
    variant()
    variant({"seed": 1, "tags": ["a"], "trainer.mlflow": True, "trainer.tensorboard": True})
    variant({"seed": 2, "trainer.log_every": 5, "trainer.diagnostics": True})
    assert [each["runs"] for each in compared()] == [3]


def test_where_finds_settings_options_and_tags(variant):
    variant({"tags": ["paper", "v 2"], "optimizer.learning_rate": 0.01}, {"optimizer": "auto"})
    variant({"tags": ["paper"], "optimizer.name": "adamw"}, {"optimizer": "adamw"})
    variant({"model.hidden": [8, 8]}, {"optimizer": "adam"}, plan={"batch_size": 64})
    assert found("optimizer=adam") == [0, 2]
    assert found("optimizer=adam,adamw", "task=binary") == [0, 1, 2]
    assert found("tags=paper") == [0, 1]
    assert found("tags=paper", "optimizer=adam") == found("tags=[paper,v 2]") == [0]
    assert found("optimizer.learning_rate=1e-2") == [0]
    assert found("optimizer.learning_rate=interval(0,0.005)") == [1, 2]
    assert found("model.hidden=[8,8]") == found("trainer.batch_size=64") == [2]
    for condition, hint in {
        "optimizer.lr=0.01": '"optimizer.learning_rate"',
        "tag=paper": '"tags"',
        "tags=papre": 'Did you mean "paper"',
        "optimizer=adam,adamv": "no run has optimizer=adamv",
        "seed=5": "The runs have: 0",
        "seed=five": "a whole number",
        "paper": "KEY=VALUE",
    }.items():
        assert hint in refused("compare", "--where", condition)
    assert "all of" in refused("compare", "--where", "tags=paper", "--where", "model.hidden=[8,8]")


@pytest.fixture
def _hostile(variant):
    for seed, accuracy in enumerate((0.5, 0.7)):
        for text in (HOSTILE, "plain"):
            settings = {"seed": seed, "task.positive": text}
            variant(settings, data={"name": HOSTILE}, test={"accuracy": accuracy})


@pytest.mark.usefixtures("_hostile")
def test_text_stays_text_in_markdown_and_csv():
    shown = HOSTILE.replace("\n", "\\n")
    out = mlpx("compare", "--format", "markdown").out
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(out)
    root = ElementTree.fromstring(f"<body>{page}</body>")
    assert root.find("p/strong").text.startswith(shown)
    cells = [cell.text for cell in root.find("table/tbody/tr")]
    assert (cells[1], cells[-2:]) == (shown, ["0.6000 ± 0.1414", "2"])
    row = next(csv.DictReader(io.StringIO(mlpx("compare", "--format", "csv").out)))
    assert row["task.positive"] == f"'{shown}"
    assert float(row["test_spread_accuracy"]) == pytest.approx(0.02**0.5)


@pytest.mark.usefixtures("_hostile")
def test_text_stays_text_in_latex():
    out = mlpx("compare", "--format", "latex").out
    assert r"\$h\$ 5\% \#1 \{\textbackslash{}j\} \textasciitilde{}k" in out
    assert r"0.6000 $\pm$ 0.1414" in out
    if shutil.which("pdflatex"):
        start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        Path("t.tex").write_text(f"{start}\n{out}\\end{{document}}")
        subprocess.run(["pdflatex", "-halt-on-error", "t"], capture_output=True, check=True)


def drawn():
    figure, runs = Figure(), (run for each in folders_under(Path()) for run in runs_in(each))
    sweep_curves(figure, tables(rank(runs)))
    return figure


def test_a_curve_is_the_mean_and_range_until_a_run_stops(variant):
    for seed, losses in enumerate(([4, 2], [6, 3, 1], [2, 4])):
        variant({"seed": seed}, losses=losses)
    axes = drawn().axes[0]
    assert [list(line.get_ydata()) for line in axes.lines] == [[4, 3], [3, 1]]
    band = {tuple(point) for point in axes.collections[0].get_paths()[0].vertices}
    assert band == {(1, 2), (1, 6), (2, 2), (2, 4)}


def test_a_grid_gets_panels_and_a_search_names_its_best(variant):
    for option in ("muon", "adam"):
        for rate in (1e-3, 1e-5, 3e-4):
            variant(
                {"optimizer.name": option, "optimizer.learning_rate": rate}, {"optimizer": option}
            )
    figure = drawn()
    assert [axes.get_title() for axes in figure.axes[:2]] == [
        "optimizer = adam",
        "optimizer = muon",
    ]
    assert [text.get_text() for text in figure.subfigs[0].legends[0].texts] == [
        "1e-05",
        "0.0003",
        "0.001",
    ]
    for step in range(9):
        variant({"optimizer.learning_rate": 0.01 + step, "model.dropout": step / 10})
    figure = drawn()
    assert (len(figure.axes[0].lines), len(figure.subfigs[0].legends[0].texts)) == (15, 5)


@pytest.mark.slow
def test_curves_are_saved_and_replace_only_our_files(original):
    mlpx(
        "train", "-m", *RANDOM, "optimizer.learning_rate=0.01,0.02", "seed=0,1", "hydra.sweep.dir=s"
    )
    mlpx("report", "s", "-o", "c.svg", "--where", "optimizer.learning_rate=0.01,0.02")
    texts = set(ElementTree.parse("c.svg").getroot().itertext())
    assert {"learning rate (mean and range of 2 runs)", "0.02", "validation accuracy"} <= texts
    mlpx("report", original, "-o", "c.pdf")
    content = Path("c.pdf").read_bytes()
    assert content.startswith(b"%PDF") and b"/Type3" not in content
    Path("c.pdf").write_text("my paper")
    assert "--force" in refused("report", original, "-o", "c.pdf")
    assert ".svg or .png" in refused("report", "s", "-o", "c.jpg")
    assert "is one run" in refused("report", original, "--where", "seed=0")
