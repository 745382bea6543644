"""The commands in the pages on data run, and print what the pages show."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import mlpx
from helpers.repository import ROOT, blocks
from helpers.sample_data import table


@pytest.mark.slow
@pytest.mark.parametrize("page", ["docs/data.md", "docs/files.md", "docs/text.md"])
def test_the_commands_run(page):
    shutil.copy(ROOT / "mlpx/data/bundled/penguins.csv", ".")
    Path("sales.csv").write_text(blocks("docs/files.md", "csv")[0])
    numbers = np.random.default_rng(0).integers(0, 70, (2, 60))
    table("churn.csv", tenure=numbers[0], age=numbers[1], Churn=numbers[0] < 20)
    scores = np.where(numbers[0] < 30, "great", "other")
    reviews = [f"a {score} snack for {n} days" for n, score in enumerate(scores)]
    table("reviews.csv", review=reviews, score=scores)
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line)[2:] for line in lines if "dataset.path" in line]
    first, *_ = [mlpx("inspect", *arguments, "model=mlp") for arguments in commands]
    shown = blocks(page, "text")[0].replace("4,000", "60")
    assert all(line in first.out + first.err for line in shown.splitlines())
