"""The commands in the manual's pages on tasks and decisions run, with a small model."""

import shlex
import shutil

import numpy as np
import pytest
from helpers.commands import SMALL, mlpx
from helpers.repository import ROOT, blocks
from helpers.sample_data import table


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "shown"),
    [
        ("decisions", "for the best constant prediction"),
        ("tasks", "prediction_Churn,prediction_Partner"),
    ],
)
def test_the_commands(page, shown):
    tenure = np.random.default_rng(0).integers(0, 70, 200)
    churn, partner = np.where([tenure < 20, tenure > 40], "Yes", "No")
    for name in ("churn.csv", "new.csv"):
        table(name, tenure=tenure, Partner=partner, Churn=churn)
    shutil.copy(ROOT / "mlpx/data/bundled/penguins.csv", ".")
    out = ""
    for line in "".join(blocks(f"docs/{page}.md", "sh")).splitlines():
        _, command, *arguments = shlex.split(line)
        if command == "train":
            arguments = [each for each in arguments if not each.startswith("model=")] + [*SMALL]
        out += mlpx(command, *arguments).out
    assert shown in out
