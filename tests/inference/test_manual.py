"""The examples in docs/predicting.md and docs/explaining.md run, and give the columns shown."""

import shlex

import polars as pl
import pytest
from helpers.commands import SMALL, mlpx
from helpers.repository import ROOT, blocks


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mlpx.warnings.MlpxWarning")
@pytest.mark.parametrize("page", ["docs/predicting.md", "docs/explaining.md"])
def test_the_examples(page):
    penguins = pl.read_csv(ROOT / "mlpx/data/bundled/penguins.csv", null_values="NA")
    penguins.write_csv("penguins.csv")
    penguins[[0, 160]].write_csv("new.csv")
    penguins.with_columns(pl.col("bill_length_mm") / 10).write_csv("survey.csv")
    first_lines = set()
    for line in "".join(blocks(page, "sh")).splitlines():
        _, command, *arguments = shlex.split(line)
        quick = SMALL if command == "train" else ()
        outcome = mlpx(command, *arguments, *quick, code=int(command == "drift"))
        first_lines.add(outcome.out.partition("\n")[0])
    assert {output.partition("\n")[0] for output in blocks(page, "text")} <= first_lines
    names = {}
    exec(*blocks(page, "python"), names)
    if "drifted" in names:
        assert names["drifted"] == ["bill_length_mm"]
        assert names["bounds"]["prediction"].is_between(*names["bounds"]["lower", "upper"]).all()
    else:
        assert (len(names["reasons"]), names["curve"].columns[0]) == (2, "flipper_length_mm")
