"""What a page shows beyond a run's record: its stored answers, and what its data reveals."""

from dataclasses import dataclass, field

import numpy as np

from mlpx.learn.metrics import Answers
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import Part


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # From 0 to 1; height, width, and maybe colour.
    truth: str
    predicted: str
    chance: float | None = None


@dataclass(frozen=True)
class Insights:
    """These need the model and the data, so the workflow computes them for the page."""

    importance: dict[str, float] = field(default_factory=dict)
    samples: list[Picture] = field(default_factory=list)
    mistakes: list[Picture] = field(default_factory=list)
    absent: str = ""  # Why there are none.


@dataclass(frozen=True)
class HeldOut:
    part: Part
    rows: np.ndarray  # Their places in their file.
    answers: Answers


def held_out(folder: RunFolder) -> HeldOut | None:
    """A finished run's answers for its test rows or, if it has none, its validation rows."""
    record = folder.record()
    part: Part = "test" if record["test"] else "validation"
    if record["status"] != "finished" or not record[part] or not folder.predictions.exists():
        return None
    arrays = files.read_arrays(folder.predictions)
    truth, predicted = arrays[f"{part}/truth"], arrays[f"{part}/predicted"]
    answers = Answers(truth, predicted)
    if record["target"]["classes"]:
        chances, positive = arrays[f"{part}/probabilities"], record["target"]["positive"]
        answers = Answers(truth, predicted, chances, positive)
    return HeldOut(part, arrays[f"{part}/row"], answers)
