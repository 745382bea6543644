"""The docs' examples run, and the list of settings is the schema's. Run this file to rewrite it."""

import json
import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers.commands import mlpx
from helpers.repository import ROOT, blocks
from helpers.sample_data import table

from mlpx.config.settings import SETTINGS
from mlpx.reference import takes

REFERENCE = ROOT / "docs/settings.md"
MARK = "from mlpx/config/schema.py. -->\n"


def reference():
    lines, heading = [], None
    for key, setting in SETTINGS.items():
        if (section := key.split(".")[0]) != heading:
            heading = section
            lines += [
                "",
                f"## {section}",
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
    assert REFERENCE.read_text().partition(MARK)[2] == reference()


@pytest.mark.slow
def test_the_readmes_commands(monkeypatch):
    # The commands matter here, not the models.
    monkeypatch.setattr("mlpx.training.plan.MAX_EPOCHS", 4)
    shutil.copytree(ROOT / "mlpx/data/bundled", "mlpx/data/bundled")
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/digits.yaml").write_text(*blocks("README.md", "yaml"))
    smaller = "dataset=penguins", "model.hidden=[8]", "trainer.epochs=1", "seed=0"
    for line in "".join(blocks("README.md", "sh")).replace("\\\n", "").splitlines():
        out = mlpx(*shlex.split(line)[1:], *smaller * ("experiment=" in line)).out
    assert "<svg" in Path("rates.svg").read_text()
    assert out.startswith("species,prediction,lower,upper")


@pytest.mark.usefixtures("_files")
def test_the_yaml_examples():
    for text in blocks("docs/configuration.md#Your own options", "yaml"):
        file = Path(re.search(r"# (conf/\S+)", text)[1])
        file.parent.mkdir(parents=True)
        file.write_text(text)
    assert "512-512-1" in mlpx("inspect", "experiment=wide").out


@pytest.mark.slow
def test_the_hydra_examples():
    page = "docs/configuration.md#Use Hydra's features"
    Path("conf").mkdir()
    Path("conf/study.yaml").write_text(blocks(page, "yaml")[0])
    command, _, *listing = blocks(page, "console")[0].splitlines()
    mlpx(*shlex.split(command)[2:], "trainer.max_steps=2")
    names = {
        path.name.replace("trainer.max_steps=2,", "") for path in Path("outputs/widths").iterdir()
    }
    assert names - {".lock"} == set(" ".join(listing).split())
    assert "-32-32-" in mlpx("inspect", *shlex.split(blocks(page, "sh")[0])[2:]).out


@pytest.mark.slow
def test_a_small_version_of_the_study():
    page = (ROOT / "docs/study.md").read_text()
    text = "".join(blocks("docs/study.md", "sh")).replace("\\\n", "").replace("study/39", "study/0")
    smaller = (
        "dataset=penguins dataset.train_rows=64 model=mlp model.hidden=[8] trainer.max_steps=20"
    )
    smaller += " optimizer=adam,lion seed=0"
    outputs = [
        mlpx(*words[1:], *smaller.split() * (words[1] == "train")).out
        for words in map(shlex.split, text.splitlines())
    ]
    header, _, *rows = (line for line in outputs[4].splitlines() if line.startswith("|"))
    assert header in page and sorted(row.split()[1] for row in rows) == ["adam", "lion"]
    assert "the best of its 8 settings" in outputs[4] and "95% interval" in outputs[5]
    assert "<svg" in Path("study.svg").read_text()


@pytest.mark.slow
def test_the_job_for_github_actions():
    first, worse, *_ = blocks("docs/ci.md", "console")[0].splitlines()
    steps = yaml.safe_load(blocks("docs/ci.md", "yaml")[0])["jobs"]["model"]["steps"]
    for line in (first[2:], steps[-2]["run"]):
        mlpx(*shlex.split(line)[1:], "trainer.epochs=5")
    mlpx(*shlex.split(worse)[2:], "trainer.epochs=5", code=1)
    assert "| 1 | 0.001 |" in mlpx(*shlex.split(steps[-1]["run"].partition(">>")[0])[1:]).out


def test_the_benchmarks_import_and_make_their_data(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    scripts = {file.stem: import_module(file.stem) for file in ROOT.glob("benchmarks/*.py")}
    assert np.load(scripts["workloads"].small("."))["x_train"].shape == (20_000, 20)


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", ROOT / "examples/README.md", *(ROOT / "docs").glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert (
                not anchor
                or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower().replace("'", "")
            )


if __name__ == "__main__":
    REFERENCE.write_text(REFERENCE.read_text().partition(MARK)[0] + MARK + reference())
