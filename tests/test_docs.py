"""The docs' examples run, and the list of settings is the schema's. Run this file to rewrite it."""

import json
import re
import shlex
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import mlpx
from helpers.repository import ROOT, blocks
from helpers.sample_data import table

from mlpx.config.settings import SETTINGS
from mlpx.reference import takes

CONFIGURATION = ROOT / "docs/configuration.md"
MARK = "from mlpx/config/schema.py. -->\n"


def reference():
    lines, heading = [], None
    for key, setting in SETTINGS.items():
        if (section := key.split(".")[0]) != heading:
            heading = section
            lines += [
                "",
                f"### {section}",
                "",
                "| Key | Default | Meaning | Takes |",
                "|" + " --- |" * 4,
            ]
        default = json.dumps(setting.default, separators=(",", ":")).strip('"')
        lines.append(f"| `{key}` | `{default}` | {setting.marks['meaning']} | {takes(key)} |")
    return "\n".join(lines) + "\n"


@pytest.fixture
def _files():
    tenure = np.random.default_rng(0).integers(0, 70, 200)
    for name in ("churn.csv", "new.csv"):
        table(name, tenure=tenure, Contract=["monthly", "yearly"] * 100, Churn=tenure < 20)


def test_the_list_of_settings_is_current():
    assert CONFIGURATION.read_text().partition(MARK)[2] == reference()


@pytest.mark.slow
@pytest.mark.usefixtures("_files")
def test_the_readmes_commands(monkeypatch):
    monkeypatch.setattr(
        "mlpx.training.plan.MAX_EPOCHS", 10
    )  # The commands matter here, not the model.
    lines = [line for block in blocks("README.md", "sh") for line in block.splitlines()]
    for line in lines:
        out = mlpx(*shlex.split(line)[1:]).out
    assert out.startswith("tenure,prediction,probability_")


@pytest.mark.usefixtures("_files")
def test_the_yaml_examples():
    for text in blocks("docs/configuration.md", "yaml"):
        file = Path(re.search(r"# (conf/\S+)", text)[1])
        file.parent.mkdir(parents=True)
        file.write_text(text)
    assert "512-512-1" in mlpx("inspect", "experiment=wide").out


@pytest.mark.slow
def test_the_hydra_examples():
    Path("conf").mkdir()
    Path("conf/study.yaml").write_text(blocks("docs/hydra.md", "yaml")[0])
    command, _, *listing = blocks("docs/hydra.md", "console")[0].splitlines()
    mlpx(*shlex.split(command)[2:], "trainer.max_steps=2")
    names = {
        path.name.replace("trainer.max_steps=2,", "") for path in Path("outputs/widths").iterdir()
    }
    assert names - {".lock"} == set(" ".join(listing).split())
    assert "-32-32-" in mlpx("inspect", *shlex.split(blocks("docs/hydra.md", "sh")[0])[2:]).out


@pytest.mark.slow
def test_a_small_version_of_the_study():
    train, compare, report = blocks("docs/study.md", "sh")[0].replace("\\\n", "").splitlines()
    small = "dataset.train_rows=500 trainer.max_steps=40 model.hidden=[8] seed=0,1"
    mlpx(*shlex.split(train)[1:], *small.split(), "optimizer.learning_rate=1e-5,1e-2")
    lines = [line for line in mlpx(*shlex.split(compare)[1:]).out.splitlines() if "|" in line]
    assert lines[0] + "\n" in (ROOT / "docs/study.md").read_text()
    rows = [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines[2:]]
    assert sorted(row[0] for row in rows[:3]) == ["adam", "lion", "muon"]
    assert [(float(row[1]), row[-1]) for row in rows] == [(1e-2, "2")] * 3 + [(1e-5, "2")] * 3
    mlpx(*shlex.split(report)[1:])
    assert "<svg" in Path("study.svg").read_text()


def test_the_benchmarks_import_and_make_their_data(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    scripts = {file.stem: import_module(file.stem) for file in ROOT.glob("benchmarks/*.py")}
    assert np.load(scripts["workloads"].small("."))["x_train"].shape == (20_000, 20)


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", ROOT / "examples/README.md", *(ROOT / "docs").glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower()


if __name__ == "__main__":
    CONFIGURATION.write_text(CONFIGURATION.read_text().partition(MARK)[0] + MARK + reference())
