"""The interface of a tracker, and readers of a run's settings and metrics."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

from mlpx.config.settings import Flat, flatten
from mlpx.console import warn
from mlpx.records import RunRecord
from mlpx.runs import files
from mlpx.runs.folder import RunFolder, SweepFolder


class Tracker(ABC):
    """Copies a run, or all the trials of a sweep, to another tool."""

    title: ClassVar[str]

    def __init__(self, sweep: SweepFolder | None) -> None:
        self.sweep = sweep
        self._lock, self._failed = threading.Lock(), False

    @staticmethod
    @abstractmethod
    def library() -> ModuleType:
        """Import the tracker's library, or raise a UsageError that names the extra."""

    @abstractmethod
    def start(self, folder: RunFolder, record: RunRecord) -> None: ...

    @abstractmethod
    def update(self, folder: RunFolder) -> None: ...

    @abstractmethod
    def end(self, folder: RunFolder, record: RunRecord) -> None: ...

    def end_sweep(self, status: str) -> None:
        return None

    def catch_up(self, folder: RunFolder, record: RunRecord) -> None:
        """Send a run that ended earlier, perhaps while the tracker was unreachable."""
        return None

    def guarded(self, work: Callable[["Tracker"], None]) -> None:
        """Do some work under a lock. After an error, warn once and turn the tracker off."""
        with self._lock:
            try:
                if not self._failed:
                    work(self)
            except Exception as error:
                self._failed = True
                reason = str(error).partition("\n")[0][:200].rstrip(".") or type(error).__name__
                safe = "Training is not affected, and the run's folder has every value."
                warn([f"logging to {self.title} has stopped: {reason}. {safe}"])


class Point(NamedTuple):
    """One point of a curve. `step` counts epochs, or updates under steps/ and `eval_every`."""

    name: str
    value: float
    step: int


class Curves:
    """Follows a run's metrics.jsonl and steps.jsonl as they grow, and keeps neither open."""

    def __init__(self, folder: RunFolder, record: RunRecord) -> None:
        self._files = {"": folder.metrics, "steps/": folder.steps}
        self._by_steps = "epoch_steps" in record["plan"]
        self._read = dict.fromkeys(self._files, 0)  # In bytes.

    def new_points(self) -> Iterator[Point]:
        for prefix, path in self._files.items():
            if not path.exists():
                continue
            with path.open("rb") as file:
                file.seek(self._read[prefix])
                *whole, _ = file.read().split(b"\n")
            self._read[prefix] += sum(len(text) + 1 for text in whole)
            for line in files.parsed_lines(whole):
                step = line.pop("step", None)
                step = step if prefix or self._by_steps else line.pop("epoch")
                yield from (Point(name, value, step) for name, value in _numbers(line, prefix))
                for layer in line.get("layers", ()):
                    variant = f"{layer['kind']}/" if layer.get("kind") else ""
                    numbers = _numbers(layer, f"{prefix}{variant}layer_{layer.pop('layer')}/")
                    yield from (Point(name, value, step) for name, value in numbers)


def final_scores(record: RunRecord) -> list[Point]:
    """Return the final model's scores, named so that they do not clash with the curves."""
    scores = (
        *_numbers(record["validation"], "final_validation_"),
        *_numbers(record["test"], "test_"),
    )
    end = record.get("steps", 0) if "epoch_steps" in record["plan"] else record["epochs"]
    return [Point(name, value, end) for name, value in scores]


def settings_of(record: RunRecord) -> Flat:
    """Return every setting and each group's option, with the batch size and epochs in force."""
    config, plan = record["config"], record["plan"]
    automatic = {"trainer.batch_size": plan["batch_size"], "trainer.epochs": plan["epochs"]}
    return config["choices"] | flatten(config) | automatic


def _numbers(figures: dict[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for name, value in figures.items():
        if isinstance(value, int | float):
            yield prefix + name, float(value)
