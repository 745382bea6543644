"""Runs mlpx's commands in tests, and reads the run folders that they write."""

import io
import json
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import polars as pl
from safetensors.numpy import load_file

from mlpx.cli import main
from mlpx.config.hydra.compose import Composer
from mlpx.runs import files
from mlpx.training.cache import DataCache
from mlpx.training.train import build_experiment

SMALL = ("model=mlp", "model.hidden=[16]", "trainer.epochs=4")
RANDOM = ("dataset=random", "dataset.rows=300", "dataset.features=6", *SMALL)
CROSSED = (*SMALL, "model.folds=3")
VARIANTS = (*CROSSED, "model.kinds={plain:{},binned:{model:{bins:4}}}")
_numbers = count()


@dataclass
class Outcome:
    code: int
    out: str
    err: str


def mlpx(*arguments, code=0):
    """Run a command in this process, and check its exit code."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        outcome = Outcome(main(list(map(str, arguments))), "", err.getvalue())
    outcome.out = out.buffer.getvalue().decode()
    assert outcome.code == code, outcome.err
    return outcome


def refused(*arguments):
    return mlpx(*arguments, code=2).err


def spawn(*arguments, **settings):
    command = [sys.executable, "-m", "mlpx", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **pipes | settings)


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.002)


@dataclass
class Run:
    path: Path
    err: str = ""
    out: str = ""

    def __str__(self):
        return str(self.path)

    @property
    def result(self):
        return json.loads((self.path / "result.json").read_text())

    @property
    def history(self):
        """Without the times, which differ from run to run."""
        lines = (self.path / "metrics.jsonl").read_text().splitlines()
        return [{k: v for k, v in json.loads(line).items() if k != "seconds"} for line in lines]

    @property
    def epochs_logged(self):
        file = self.path / "metrics.jsonl"
        return file.read_text().count("\n") if file.exists() else 0

    @property
    def weights(self):
        return load_file(self.path / "checkpoints/best.safetensors")

    @property
    def bits(self):
        """All that must be equal in two runs that are the same."""
        files = [
            (self.path / f"checkpoints/{n}.safetensors").read_bytes() for n in ("best", "last")
        ]
        return files, self.history, [self.result[k] for k in ("best_epoch", "validation", "test")]

    def predict(self, file, *flags):
        text = mlpx("predict", self, file, *flags).out
        return pl.read_csv(text.encode(), infer_schema_length=None)

    def evaluate(self, *flags):
        return json.loads(mlpx("evaluate", self, *flags, "--json").out)


def train(*overrides, code=0):
    path = Path(f"run{next(_numbers)}").absolute()
    outcome = mlpx("train", *overrides, f"hydra.run.dir={path}", code=code)
    return Run(path, outcome.err, outcome.out)


def config(*overrides):
    composer = Composer(overrides)
    return composer.config(composer.first)


def load_table(path, *overrides, target="y"):
    return DataCache().dataset(
        config(f"dataset.path={path}", f"dataset.target={target}", *overrides)
    )


def prepared(*overrides):
    return build_experiment(config(*overrides), DataCache()).data


def stopped_at_write(monkeypatch, allowed, *overrides):
    """A run that was interrupted just before it wrote one file more than `allowed`."""
    left, write = iter(range(allowed)), files.write_bytes

    def dying(*arguments, **options):
        if next(left, None) is None:
            raise KeyboardInterrupt
        write(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr("mlpx.training.writer.SAVING_SHARE", 1e9)
        patch.setattr(files, "write_bytes", dying)
        return train(*overrides, code=130)
