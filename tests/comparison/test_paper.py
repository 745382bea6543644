"""Each optimizer at its best, as a table with chosen columns and as a figure."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import mlpx, refused
from matplotlib.figure import Figure

import mlpx as library
from mlpx.comparison.gather import folders_named, ranked
from mlpx.reports import write
from mlpx.reports.score_figure import draw_plots

RATE = "optimizer.learning_rate"
# The validation loss by rate. The test accuracy favours the other end, and must not be chosen by.
LOSSES = {"adam": {1e-5: 0.5, 3e-4: 0.2, 1e-2: 0.4}, "lion": {1e-5: 0.3, 3e-4: 0.6, 1e-2: 0.9}}


@pytest.fixture
def _grid(variant):
    for name, losses in LOSSES.items():
        for rate, loss in reversed(losses.items()):
            for seed in (0, 1):
                variant(
                    {"optimizer.name": name, RATE: rate, "seed": seed},
                    {"optimizer": name},
                    typed=[RATE],
                    validation={"log_loss": loss + seed / 50},
                    test={"accuracy": loss},
                    seconds=1.0 + seed,
                )


def drawn(x, **options):
    request, figure = write.Request(x=x, **options), Figure()
    draw_plots(figure, write._plots(ranked(folders_named([]), [], None), request), request.scales)
    return figure


@pytest.mark.usefixtures("_grid")
def test_the_best_of_each_is_chosen_on_validation_rows():
    best = library.compare(best_per="optimizer")
    assert [each["settings"][RATE] for each in best] == [3e-4, 1e-5]
    assert best == json.loads(mlpx("compare", "--best-per", "optimizer", "--json").out)
    assert (best[0]["parameters"], best[0]["seconds"]) == (129, 1.5)
    assert "averaged" in refused("compare", "--best-per", "seed")
    assert 'Did you mean "optimizer"' in refused("compare", "--best-per", "optimiser")


@pytest.mark.usefixtures("_grid")
def test_columns_are_picked_and_labelled_under_a_caption():
    columns = "optimizer=Name", f"{RATE}=Rate, peak", "test.accuracy=A|B,parameters,seconds"
    out = mlpx("compare", "--best-per", "optimizer", "--columns", *columns, "--format", "markdown")
    _, _, header, _, adam, _, _, caption, _, note = out.out.splitlines()
    assert header == r"| Name | Rate, peak | A\|B | parameters | seconds |"
    assert adam == "| adam | 0.0003 | 0.2000 ± 0.0000 | 129 | 1.5 ± 0.7 |"
    assert caption.startswith("Models were trained on 255 rows of random, and scored on 45 valid")
    assert "each optimizer is shown at the best of its 3 settings, chosen by validation" in caption
    assert caption.endswith("mean and standard deviation over 2 seeds.")
    assert "optimizer=lion, 1e-05, is the lowest that was tried" in note
    assert library.compare(columns={"train.loss": "=x"}, format="csv").startswith(
        "'=x,'=x spread\n"
    )
    assert "\n    {}[16] &" in library.compare(columns="model.hidden,runs", format="latex")
    assert 'Did you mean "parameters"' in refused("compare", "--columns", "paramters")


@pytest.mark.usefixtures("_grid")
def test_the_figure_has_a_line_for_each_value_with_numbers_in_order():
    figure = drawn(RATE, by="optimizer")
    axes = figure.axes[0]
    adam, lion = (line for line in axes.lines if line.get_linestyle() != "None")
    assert list(adam.get_xdata()) == [1e-5, 3e-4, 1e-2] and axes.get_xscale() == "log"
    assert list(lion.get_ydata()) == pytest.approx([0.31, 0.61, 0.91])
    assert np.ptp(axes.collections[0].get_segments()[0][:, 1]) == pytest.approx(0.02 * 2**0.5)
    assert "best, at grid edge" in [text.get_text() for text in figure.subfigs[0].legends[0].texts]
    assert drawn(RATE, log="none").axes[0].get_xscale() == "linear"
    names = drawn("optimizer=Method", y=["seconds"]).axes[0]
    assert (names.get_xlabel(), names.get_ylabel()) == ("Method", "seconds")


def test_a_setting_with_a_diverged_seed_is_not_drawn_as_its_survivors(variant):
    for decay, seed in ((0, 0), (1e-4, 0), (1e-2, 0), (1, 0), (1, 1)):
        status = "diverged" if seed else "finished"
        variant({"optimizer.weight_decay": decay, "seed": seed}, status=status)
    axes = drawn("optimizer.weight_decay").axes[0]
    assert np.isnan(axes.lines[0].get_ydata()).tolist() == [False, False, False, True]
    assert axes.get_xscale() == "symlog"
    assert library.compare(columns="seed")[-1]["columns"] == {
        "seed": [0, 1],
        "runs": "1 of 2, diverged",
    }
    assert "unlucky seeds" in refused("compare", "--where", "accuracy>0.5")


def test_other_data_gets_panels_of_its_own_unless_it_is_what_the_lines_show(variant):
    for name in ("a.csv", "b.csv"):
        for rate in (0.1, 0.2):
            variant({"dataset.path": name, RATE: rate}, data={"name": name, "fingerprint": name})
    assert (len(drawn(RATE).axes), len(drawn(RATE, by="dataset.path").axes)) == (4, 2)


@pytest.mark.slow
@pytest.mark.usefixtures("_grid")
def test_several_folders_make_a_figure_or_a_page():
    folders = sorted(Path("outputs").iterdir())
    written = library.report(*folders, x=RATE, by="optimizer", output="f.png")
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")
    [plot] = written["plots"]
    assert len(plot["points"]) == 6 and "optimizer=lion" in plot["notes"][0]
    assert mlpx("report", "outputs", "--x", RATE, "--by", "optimizer").out == "report.html\n"
    assert "scores against a setting" in Path("report.html").read_text()
    assert "Add --x KEY" in refused("report", "outputs", "--y", "test.accuracy")
    assert "take a setting" in refused("report", "outputs", "--x", "test.accuracy")
