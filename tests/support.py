"""Ways to run mlpx and to make its inputs, for the tests."""

import io
import json
import re
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import load_file

from mlpx.cli import main
from mlpx.config.hydra.compose import Composer
from mlpx.runs import files
from mlpx.training.cache import DataCache
from mlpx.training.train import build_experiment

ROOT = Path(__file__).parent.parent
SMALL = ("model=mlp", "model.hidden=[16]", "trainer.epochs=4")
RANDOM = ("dataset=random", "dataset.rows=300", "dataset.features=6", *SMALL)
CROSSED = (*SMALL, "model.folds=3")
KINDS = (*CROSSED, "model.kinds={plain:{},binned:{model:{bins:4}}}")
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


def source(path, *overrides, target="y"):
    return DataCache().source(
        config(f"dataset.path={path}", f"dataset.target={target}", *overrides)
    )


def prepared(*overrides):
    return build_experiment(config(*overrides), DataCache()).data


def table(name="t.csv", **columns):
    """Write the columns as CSV, and give the overrides that train on it."""
    pl.DataFrame(columns, strict=False).write_csv(name)
    return f"dataset.path={name}", "dataset.target=y"


def arrays(name="a.npz", **named):
    np.savez(name, **named)
    return f"dataset.path={name}"


def customers(rows=300, seed=0):
    """A table with every kind of column, and the amount that its targets depend on."""
    generator = np.random.default_rng(seed)
    size, plan = generator.normal(50, 10, rows).round(2), generator.choice(["a", "b", "é"], rows)
    days = np.datetime64("2023-01-01") + generator.integers(0, 700, rows)
    columns = {
        "id": [f"c{seed}-{n}" for n in range(rows)],
        "size": size,
        "age": [
            None if n % 7 == 0 else int(a) for n, a in enumerate(generator.integers(18, 80, rows))
        ],
        "plan": plan,
        "town": [f"town {n}" for n in generator.integers(0, 45, rows)],
        "joined": [
            f"{day} {hour:02}:30"
            for day, hour in zip(days, generator.integers(0, 24, rows), strict=True)
        ],
    }
    return columns, (size - 50) / 10 + (plan == "a") + generator.normal(0, 0.4, rows)


def churn(name="t.csv", rows=300, seed=0):
    columns, amount = customers(rows, seed)
    return table(name, **columns, y=np.where(amount > 0.5, "yes", "no"))


def options(group):
    return sorted(file.stem for file in (ROOT / "conf" / group).glob("*.yaml"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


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
