"""What a page shows beyond a run's record: its stored answers, and what its data reveals."""

from dataclasses import dataclass, field

import numpy as np

from mlpx.learn.metrics import Answers
from mlpx.runs import files
from mlpx.runs.folder import RunFolder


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
    part: str
    rows: np.ndarray  # Their places in their file.
    answers: Answers


def held_out(folder: RunFolder) -> HeldOut | None:
    """A finished run's answers for its test rows or, if it has none, its validation rows."""
    record = folder.record()
    part = "test" if record["test"] else "validation"
    if record["status"] != "finished" or not record[part] or not folder.predictions.exists():
        return None
    arrays = files.read_arrays(folder.predictions)
    stored = (arrays.get(f"{part}/{name}") for name in ("truth", "predicted", "probabilities"))
    return HeldOut(part, arrays[f"{part}/row"], Answers(*stored, record["target"]["positive"]))  # type: ignore[call-arg,arg-type]
