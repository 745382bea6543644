"""The numbers that a run offers to tables, figures and filters: its scores, size and length."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from mlpx.errors import UsageError, listed, nearest
from mlpx.records import RunRecord
from mlpx.tasks.metrics import METRICS

COUNTS: dict[str, Callable[[RunRecord], float | None]] = {
    "parameters": lambda record: record["model"]["parameters"],
    "steps": lambda record: record.get("steps"),
    "epochs": lambda record: record["epochs"],
    "seconds": lambda record: record["seconds"],
}
PARTS = ("train", "validation", "test")


class Measure(NamedTuple):
    """A metric on a part's rows or, with no part, one of COUNTS."""

    part: str
    name: str

    def of(self, record: Any) -> float | None:
        return record.get(self.part, {}).get(self.name) if self.part else COUNTS[self.name](record)

    def __str__(self) -> str:
        return f"{self.part} {self.name}".strip()


def find_measure(name: str, records: Iterable[Any]) -> Measure | None:
    """Read a name such as validation.log_loss. A metric alone means the test score."""
    if name in COUNTS:
        return Measure("", name)
    found = re.fullmatch(rf"({'|'.join(PARTS)})[._ ](.+)", name)
    part, metric = found.groups() if found else ("test", name)
    known = dict.fromkeys(key for record in records for key in record.get(part, ()))
    if (found or metric in METRICS) and metric not in known:
        raise UsageError(
            f"no run has a {part} {metric}.{nearest(metric, known)}",
            f"They have: {listed(known) or f'no {part} scores'}",
        )
    return Measure(part, metric) if metric in known else None
