"""What a tracker is, and how it reads a run's settings and figures from its folder."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

from mlpx.config.settings import Flat, flatten
from mlpx.console import warn
from mlpx.runs import files
from mlpx.runs.folder import RunFolder, SweepFolder
from mlpx.runs.records import RunRecord


class Tracker(ABC):
    """Copies a run, or all the trials of a sweep, to another tool."""

    title: ClassVar[str]

    def __init__(self, sweep: SweepFolder | None) -> None:
        self.sweep = sweep
        self._lock, self._failed = threading.Lock(), False

    @staticmethod
    @abstractmethod
    def library() -> ModuleType:
        """Import it, or raise a UsageError that names the extra."""

    @abstractmethod
    def start(self, folder: RunFolder, record: RunRecord) -> None: ...

    @abstractmethod
    def update(self, folder: RunFolder) -> None: ...

    @abstractmethod
    def end(self, folder: RunFolder, record: RunRecord) -> None: ...

    def end_sweep(self, status: str) -> None:
        return None

    def catch_up(self, folder: RunFolder, record: RunRecord) -> None:
        """The run has ended earlier, perhaps while the tool was out of reach."""
        return None

    def guarded(self, work: Callable[["Tracker"], None]) -> None:
        """For one thread at a time. An error is warned of once, and the tracker is then left."""
        with self._lock:
            try:
                if not self._failed:
                    work(self)
            except Exception as error:
                self._failed = True
                reason = str(error).partition("\n")[0][:200].rstrip(".") or type(error).__name__
                safe = "Training is not affected, and the run's folder has every figure."
                warn([f"logging to {self.title} has stopped: {reason}. {safe}"])


class Point(NamedTuple):
    """One figure of a curve. `step` counts epochs, or updates if the name starts with steps/."""

    name: str
    value: float
    step: int


class Curves:
    """Follows a run's metrics.jsonl and steps.jsonl as they grow, and keeps neither open."""

    def __init__(self, folder: RunFolder) -> None:
        self._files = {"epoch": folder.metrics, "step": folder.steps}
        self._read = dict.fromkeys(self._files, 0)  # In bytes.

    def new_points(self) -> Iterator[Point]:
        for counter, path in self._files.items():
            if not path.exists():
                continue
            with path.open("rb") as file:
                file.seek(self._read[counter])
                *whole, _ = file.read().split(b"\n")
            self._read[counter] += sum(len(text) + 1 for text in whole)
            for line in files.parsed_lines(whole):
                step, prefix = line.pop(counter), "steps/" * (counter == "step")
                yield from (Point(name, value, step) for name, value in _numbers(line, prefix))
                for layer in line.get("layers", ()):
                    kind = f"{layer['kind']}/" if layer.get("kind") else ""
                    own = _numbers(layer, f"{prefix}{kind}layer_{layer.pop('layer')}/")
                    yield from (Point(name, value, step) for name, value in own)


def final_scores(record: RunRecord) -> list[Point]:
    """Those of the delivered model. `validation_loss` and the like are taken by the curves."""
    scores = (
        *_numbers(record["validation"], "final_validation_"),
        *_numbers(record["test"], "test_"),
    )
    return [Point(name, value, record["epochs"]) for name, value in scores]


def settings_of(record: RunRecord) -> Flat:
    """Every setting and each group's option, with the batch size and the epochs in force."""
    config, plan = record["config"], record["plan"]
    automatic = {"trainer.batch_size": plan["batch_size"], "trainer.epochs": plan["epochs"]}
    return config["choices"] | flatten(config) | automatic


def _numbers(figures: dict[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for name, value in figures.items():
        if isinstance(value, int | float):
            yield prefix + name, float(value)
