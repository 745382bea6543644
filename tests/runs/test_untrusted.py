"""A folder from someone else writes nowhere but in itself, and runs no code unasked."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from helpers.commands import RANDOM, mlpx, refused, train


def edit_sweep(change):
    record = json.loads(Path("s/sweep.json").read_text())
    change(record)
    Path("s/sweep.json").write_text(json.dumps(record))
    shutil.rmtree("s/1")


def test_no_link_in_a_run_is_written_through():
    run, mine = train(*RANDOM), Path("mine").absolute()
    mine.write_text("my notes")
    names = [file.relative_to(run.path) for file in run.path.rglob("*")]
    for name in [*names, ".summary.json.part", "tensorboard", ".mlflow", "after_epoch_4"]:
        link = shutil.copytree(run.path, Path("received")) / name
        if link.exists():
            link.rename("moved")
        link.symlink_to(Path("moved").absolute() if Path("moved").exists() else mine)
        assert f"{link} is a link" in refused("resume", "received", "trainer.epochs=5")
        mlpx("evaluate", "received")
        shutil.rmtree("received")
        shutil.rmtree("moved") if Path("moved").is_dir() else Path("moved").unlink(missing_ok=True)
    (run.path / "report.html").symlink_to(Path("new.html").absolute())
    assert "is a link" in refused("report", run)
    assert (mine.read_text(), Path("new.html").exists()) == ("my notes", False)


def test_a_link_that_mlpx_never_writes_to_is_no_obstacle():
    run = train(*RANDOM)
    (run.path / "data.csv").symlink_to("elsewhere.csv")
    mlpx("resume", run, "trainer.epochs=5")


def test_a_trial_that_is_a_link_is_refused():
    mlpx("train", "-m", *RANDOM, "seed=0,1", "hydra.sweep.dir=s", "hydra.sweep.subdir=a${seed}/b")
    shutil.rmtree("s/a1")
    Path("mine").mkdir()
    Path("s/a1").symlink_to(Path("mine").absolute())
    assert "is a link" in refused("resume", "s")
    assert not any(Path("mine").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    "override",
    [
        "+hydra.launcher.additional_parameters={wrap:x}",
        "hydra.launcher.additional_parameters={wrap:x}",
        "hydra.launcher.submitit_folder=/elsewhere",
        "hydra.launcher.setup=[x]",
        "hydra.launcher.partition='a\nx'",
        "hydra.job.name=../x",
        "hydra/launcher=mine",
    ],
)
def test_only_a_launchers_resources_are_taken_on_trust(override):
    mlpx("train", "-m", *RANDOM, "seed=0,1", "hydra.sweep.dir=s")
    edit_sweep(lambda record: record["hydra"].append(override))
    assert "--trust-code" in refused("resume", "s")


@pytest.mark.parametrize("paths", ["[pkg://planted]", "${oc.create:[pkg://planted]}"])
def test_a_searchs_config_folder_imports_nothing_unasked(paths, monkeypatch):
    space = "optimizer.learning_rate=interval(0.001,0.1)"
    mlpx("tune", *RANDOM, space, "--trials", "2", "hydra.sweep.dir=s")
    Path("s/theirs").mkdir()
    Path("s/theirs/main.yaml").write_text(f"hydra:\n  searchpath: {paths}\n")
    Path("planted.py").write_text("")
    monkeypatch.syspath_prepend(".")
    edit_sweep(lambda record: record["search"].update(config_dir="s/theirs", config_name="main"))
    assert "pkg://planted" in refused("resume", "s")
    assert "planted" not in sys.modules
