"""What a page shows beyond a run's record: its stored answers, and what its data reveals."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlpx.report.redecided import stored_answers, stored_arrays
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import Part
from mlpx.tasks.metrics import Answers


@dataclass(frozen=True)
class Picture:
    """A held-out image, with its answer."""

    pixels: np.ndarray  # From 0 to 1; height, width, and maybe colour.
    truth: str
    predicted: str
    chance: float | None = None


@dataclass(frozen=True)
class Curve:
    """How the mean answer moves with one column."""

    column: str
    values: list[Any]  # Numbers, dates or text.
    answer: str  # What the means are of.
    means: dict[str, np.ndarray]  # By class or by target.


@dataclass(frozen=True)
class Insights:
    """These need the model and the data, so `inference` computes them for the page."""

    importance: dict[str, float] = field(default_factory=dict)
    curves: list[Curve] = field(default_factory=list)
    samples: list[Picture] = field(default_factory=list)
    mistakes: list[Picture] = field(default_factory=list)
    absent: str = ""  # Why there are none.


@dataclass(frozen=True)
class HeldOut:
    """The answers that a run stored."""

    part: Part
    rows: np.ndarray  # Their places in their file.
    answers: Answers
    folds: np.ndarray | None  # If they are training rows, the fold that held each out.


def held_out(folder: RunFolder) -> HeldOut | None:
    """A finished run's answers for its test rows or, if it has none, its validation rows."""
    record = folder.record()
    part: Part = "test" if record["test"] else "validation"
    if record["status"] != "finished" or not record[part] or not folder.predictions.exists():
        return None
    answers = stored_answers(record, arrays := stored_arrays(folder), part)
    return HeldOut(part, arrays[f"{part}/row"], answers, arrays.get(f"{part}/fold"))
