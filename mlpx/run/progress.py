"""How far a run has come: its epochs' scores, its best weights, and when it should stop."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mlpx.config.schema import TrainerConfig
from mlpx.engine.loop import Epoch
from mlpx.model.weights import Weights
from mlpx.run.prepared import Prepared
from mlpx.storage.records import Ending, Plan, Scores
from mlpx.tasks.metrics import badness

DIVERGED_NORM = 1e7  # Inputs and targets are scaled, so no useful weights are this long.


class RunEpoch(NamedTuple):
    """An epoch of all of one run's networks."""

    members: list[Epoch]
    seconds: float
    weights: Callable[[], list[Weights]]  # Copies them from the device.

    @property
    def diverged(self) -> bool:
        totals = (member.totals for member in self.members)
        return not all(t.weight_norm < DIVERGED_NORM and np.isfinite(t.loss) for t in totals)

    def scores(self, data: Prepared, watched: Iterable[str]) -> Scores:
        """The loss and the main metric as training saw them, and on the validation rows."""
        task, members = data.task, self.members
        metric, count = task.main_metric, len(members) * data.rows["train"]
        held: Scores = {}
        if estimates := [each.validation for each in members if each.validation is not None]:
            combined = task.combine(np.stack(estimates, dtype=np.float64))
            held = task.scores(combined, data.validation, (metric, *watched))
        return {
            "train_loss": sum(member.totals.loss for member in members) / count,
            "validation_loss": None,
            f"train_{metric}": task.main_score(
                np.sum([m.totals.tally for m in members], 0) / count
            ),
            f"validation_{metric}": None,
            **{f"validation_{name}": value for name, value in held.items()},
        }


@dataclass
class Progress:
    """What a checkpoint holds beside the networks' states."""

    epoch: int = 0
    best_epoch: int = 0
    best_badness: float = math.inf
    best: list[Weights] = field(default_factory=list)  # For each member.

    def add(self, epoch: RunEpoch, scores: Scores, trainer: TrainerConfig) -> None:
        self.epoch += 1
        score = badness(trainer.monitor, scores.get(f"validation_{trainer.monitor}"))
        # While no score has been defined, the newest weights are the best that is known.
        improved = score < self.best_badness or self.best_badness == np.inf
        if improved:
            self.best_epoch, self.best_badness = self.epoch, score
        if improved or trainer.keep == "last":
            self.best = epoch.weights()

    def delivered_epoch(self, trainer: TrainerConfig) -> int:
        return self.epoch if trainer.keep == "last" else self.best_epoch

    def reason_to_end(self, plan: Plan, patience: int | None) -> Ending | None:
        if self.epoch >= plan["epochs"]:
            return "epochs"
        waited = self.epoch - max(self.best_epoch, plan["patience_from"])
        return "patience" if patience is not None and waited >= max(patience, 1) else None

    def scalars(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(value) for name, value in vars(self).items() if name != "best"}
