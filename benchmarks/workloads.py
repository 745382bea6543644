"""The networks and data on which mlpx and its peers are timed."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from timing import PEERS

from mlpx.config.schema import DatasetConfig
from mlpx.data.builtin import builtin_path, generated_arrays
from mlpx.tables.arrays import read_arrays

PEER_TOOLS = ("keras", "keras-steps", "torch", "sklearn")


@dataclass(frozen=True)
class Workload:
    data: Path
    hidden: tuple[int, ...]
    batch: int
    epochs: int
    dropout: float = 0

    def overrides(self):
        return [
            f"dataset.path={self.data}",
            f"dataset.scaling={'pixels' if self.data.stem == 'mnist' else 'none'}",
            f"model.hidden={list(self.hidden)}".replace(" ", ""),
            f"model.dropout={self.dropout}",
            f"trainer.batch_size={self.batch}",
            f"trainer.epochs={self.epochs}",
            "trainer.patience=null",
            "trainer.keep=last",
        ]

    def peer(self, python, tool):
        sizes = ["--batch", self.batch, "--epochs", self.epochs, "--dropout", self.dropout]
        return [
            python,
            PEERS / "network_peer.py",
            tool,
            self.data,
            "--hidden",
            *self.hidden,
            *sizes,
        ]

    def operations(self):
        """In an epoch's matrix products. The first layer needs no gradient for its inputs."""
        data = np.load(self.data)
        rows, inputs = data["x_train"].shape
        sizes = [a * b for a, b in pairwise([inputs, *self.hidden, 10])]
        return rows * (6 * sum(sizes) - 2 * sizes[0]) + len(data["y_validation"]) * 2 * sum(sizes)


def _save(path, parts, validation):
    (x, y), (x_test, y_test) = parts["train"], parts["test"]
    x, x_test, y, y_test = (
        x.reshape(len(x), -1),
        x_test.reshape(len(x_test), -1),
        y.astype(int),
        y_test.astype(int),
    )
    np.savez(
        path,
        x_train=x[validation:],
        y_train=y[validation:],
        x_validation=x[:validation],
        y_validation=y[:validation],
        x_test=x_test,
        y_test=y_test,
    )
    return path


def mnist(folder):
    """54,000 rows for training, 6,000 for validation and 10,000 for the test."""
    return _save(Path(folder, "mnist.npz"), read_arrays(builtin_path("mnist")), 6000)


def small(folder):
    """20,000 rows of 20 features for training, and 2,000 each for validation and the test."""
    parts = generated_arrays(DatasetConfig(name="random", rows=22_000, test_rows=2000, classes=10))
    centred = {
        part: (((x - 0.5) * 12**0.5).astype(np.float32), y) for part, (x, y) in parts.items()
    }
    return _save(Path(folder, "small.npz"), centred, 2000)
