"""No command destroys a user's file, trusts a damaged one, or leaves rows in a shared folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from helpers.commands import RANDOM, SMALL, mlpx, refused, train
from helpers.sample_data import churn

import mlpx as library


@pytest.fixture
def run():
    return train(*churn(), *SMALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "name"),
    [("predict", "a.csv"), ("predict", "a.xlsx"), ("report", "a.html"), ("export", "a.onnx")],
)
def test_only_what_mlpx_wrote_is_replaced(run, command, name):
    arguments, file = (command, run, *["t.csv"] * (command == "predict"), "-o", name), Path(name)
    file.write_text("mine")
    assert "--force" in refused(*arguments)
    assert (file.read_text(), list(Path().glob(".*"))) == ("mine", [])
    mlpx(*arguments, "--force")
    mlpx(command, train("--from", run, "seed=1"), *arguments[2:])
    assert file.read_bytes() != b"mine"


def test_edited_predictions_are_the_users_and_equal_ones_are_no_loss(run, monkeypatch):
    mlpx("predict", run, "t.csv", "-o", "a.csv")
    monkeypatch.setenv("MLPX_CACHE", "elsewhere")
    mlpx("predict", run, "t.csv", "-o", "a.csv")
    Path("a.csv").write_text(Path("a.csv").read_text().replace("\nyes", "\nno", 1))
    assert "--force" in refused("predict", run, "t.csv", "-o", "a.csv")
    other = train("--from", run).path / "metrics.jsonl"
    assert "--force" in refused("predict", run, "t.csv", "-o", other)


def test_permissions_and_links_stay(run):
    Path("real.csv").touch(0o600)
    Path("link.csv").symlink_to("real.csv")
    mlpx("predict", run, "t.csv", "-o", "link.csv")
    assert Path("link.csv").is_symlink()
    assert (Path("real.csv").stat().st_mode & 0o777, pl.read_csv("real.csv").height) == (0o600, 300)


@pytest.mark.slow
def test_files_already_in_a_folder_stay(run):
    for name in ("ranking.csv", "predictions.safetensors"):
        Path(name[0]).mkdir()
        Path(name[0], name).write_text("mine")
    assert "would overwrite" in refused("train", "-m", *RANDOM, "seed=0,1", "hydra.sweep.dir=r")
    assert "would overwrite" in refused("train", *RANDOM, "hydra.run.dir=p")
    mlpx("train", "-m", *RANDOM, "seed=0,1", "hydra.sweep.dir=s")
    assert "stays" not in mlpx("resume", "s").err
    Path("s/ranking.csv").write_text(notes := Path("s/ranking.csv").read_text() + "my notes\n")
    assert "stays" in mlpx("resume", "s").err
    settings = run.path / "config.yaml"
    settings.write_text(edited := settings.read_text().replace("\nseed: 0", "\nseed: 5"))
    mlpx("resume", run, "trainer.epochs=5")
    assert (Path("s/ranking.csv").read_text(), settings.read_text()) == (notes, edited)


@pytest.mark.parametrize(("name", "command"), [("best", "evaluate"), ("last", "resume")])
def test_zeroed_weights_are_refused_by_name(run, name, command):
    file = run.path / f"checkpoints/{name}.safetensors"
    file.write_bytes(file.read_bytes()[:-200] + bytes(200))
    more = ["trainer.epochs=5"] * (command == "resume")
    assert f"{name}.safetensors is damaged" in refused(command, run, *more)


def test_a_frame_stays_out_of_the_folder_and_the_run_still_resumes():
    churn()
    model = library.train("dataset.target=y", *SMALL, data=pl.read_csv("t.csv"))
    assert not [f for f in model.path.rglob("*") if f.is_file() and b"c0-17" in f.read_bytes()]
    assert not list(model.path.glob("data.*"))
    assert Path(model.result["data"]["path"]).stat().st_mode & 0o077 == 0
    mlpx("resume", model.path, "trainer.epochs=5")
    train("--from", model.path)


def test_the_log_has_no_escape_codes():
    churn()
    pl.read_csv("t.csv").with_columns(pl.col("y") + "\x1b[2J").write_csv("t.csv")
    log = (train("dataset.path=t.csv", "dataset.target=y", *SMALL).path / "train.log").read_text()
    assert "\x1b" not in log
    assert "\\x1b[2J" in log


@pytest.mark.slow
def test_a_damaged_trial_is_marked_and_the_rest_go_on():
    mlpx("train", "-m", *RANDOM, "optimizer.learning_rate=1e-2,1e-3,1e-4,1e-5", "hydra.sweep.dir=s")
    Path("s/1/result.json").write_text("")
    shutil.rmtree("s/2/checkpoints")
    shutil.rmtree("s/3")
    outcome = mlpx("resume", "s", code=1)
    assert Path("s/3/predictions.safetensors").exists()
    for told in (outcome, mlpx("compare", "s")):
        assert "damaged" in told.out
        assert "no weights" in told.out
        assert "delete s/1, then resume" in told.err
        assert "s/2/checkpoints/best.safetensors is missing" in told.err
    mlpx("report", "s")
    assert "s/1/result.json is damaged" in Path("s/report.html").read_text()
    mlpx("evaluate", "s")


@pytest.mark.slow
@pytest.mark.parametrize(
    "override",
    [
        "dataset.folds=100000",
        "dataset.folds=5000",
        "model.bins=1000000000",
        "model.number_embedding=1000000000",
        "dataset.features=1000000000",
        "seed=range(1000000000000)",
        f"model.hidden={[1] * 1001}",
    ],
)
def test_absurd_sizes_are_refused(override):
    assert override.partition("=")[0] in refused("train", "-m", *RANDOM, override)


def test_a_closed_stdout_is_an_error_without_a_traceback():
    command = [sys.executable, "-m", "mlpx", "--help"]
    done = subprocess.run(command, stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr[:24]) == (1, b"error: stdout is closed.")
