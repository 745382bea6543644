"""One real run, and copies of it whose records are changed."""

import json
import shutil
from pathlib import Path

import pytest
from helpers.commands import RANDOM, mlpx

from mlpx.config.settings import flatten, nest


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("compared") / "run"
    mlpx("train", *RANDOM, f"hydra.run.dir={path}")
    return path


@pytest.fixture
def variant(original):
    def make(settings=(), choices=(), losses=(1.0,), typed=(), **fields):
        path = Path("outputs", f"{len(list(Path().glob('outputs/*'))):02}")
        shutil.copytree(original, path)
        record = json.loads((path / "result.json").read_text())
        record["config"] |= nest(flatten(record["config"]) | dict(settings))
        record["config"]["typed"] += [key for key in typed if key in dict(settings)]
        record["config"]["choices"] |= dict(choices)
        for name, changes in fields.items():
            record[name] = record[name] | changes if isinstance(changes, dict) else changes
        (path / "result.json").write_text(json.dumps(record))
        lines = ({"epoch": n, "train_loss": loss} for n, loss in enumerate(losses, 1))
        (path / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        return path

    return make
