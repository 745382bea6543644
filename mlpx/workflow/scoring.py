"""From a network's estimates to answers in the user's terms, and to scores."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mlpx.config.metrics import Scores, main_metric, metrics_of
from mlpx.config.schema import TaskConfig
from mlpx.data.encoder import Encoded
from mlpx.data.prepare import Prepared
from mlpx.data.targets import Targets
from mlpx.learn import metrics
from mlpx.learn.decision import Decision
from mlpx.learn.loop import Epoch
from mlpx.learn.metrics import Answers
from mlpx.learn.tasks import Objective


@dataclass(frozen=True)
class Judge:
    targets: Targets
    objective: Objective
    decision: Decision

    @classmethod
    def before_fitting(cls, targets: Targets, objective: Objective, task: TaskConfig) -> "Judge":
        threshold = task.threshold if isinstance(task.threshold, float) else 0.5
        binary = targets.positive is not None
        decision = Decision(targets.positive, threshold if binary else None, targets.class_weights)
        return cls(targets, objective, decision)

    def fitted(self, task: TaskConfig, estimates: np.ndarray, data: Prepared) -> "Judge":
        """Calibrate, and choose the threshold, on the validation rows."""
        decision, truth = self.decision, data.validation.truth
        bent = bool(task.label_smoothing or task.class_weights)
        if self.targets.classes and (bent if task.calibrate is None else task.calibrate):
            # A shift towards the unweighted shares would undo the sample weights.
            counts = np.bincount(data.train.truth, self._sample_weights(data.train)).clip(min=1)
            weights = self._sample_weights(data.validation)
            if np.allclose(weights, 1):  # Rows without weights take their class's mean weight.
                weights = (counts / self.targets.counts)[truth]
            decision = decision.calibrated(estimates, truth, counts, weights)
            decision = decision.with_weighted_threshold() if task.threshold is None else decision
        if task.threshold == "auto":
            decision = decision.with_best_threshold(estimates, truth)
        return replace(self, decision=decision)

    def _sample_weights(self, rows: Encoded) -> np.ndarray:
        if rows.weights is None:
            return np.ones(len(rows.truth))
        by_class = self.targets.class_weights
        return rows.weights / np.array(by_class)[rows.truth] if by_class else rows.weights

    def answers(self, estimates: np.ndarray, truth: np.ndarray | None = None) -> Answers:
        truth = np.empty(0) if truth is None else truth
        if not self.targets.classes:
            return Answers(truth, self.targets.decode(estimates))
        chances = self.decision.probabilities(estimates)
        return Answers(truth, self.decision.classes(chances), chances, self.targets.positive)

    def scores(self, estimates: np.ndarray, rows: Encoded, names: Iterable[str] = ()) -> Scores:
        """`loss` and the named metrics, or all of them."""
        with np.errstate(all="ignore"):
            losses = self.objective.losses(estimates, rows.targets)
            if self.targets.classes:  # An unseen label has no probability at all.
                losses[rows.truth < 0] = -np.log(metrics.SMALLEST_PROBABILITY)
            loss = np.mean(losses if rows.weights is None else losses * rows.weights)
            answers = self.answers(estimates, rows.truth)
        others = [name for name in names or metrics_of(self.targets.task) if name != "loss"]
        return {"loss": metrics.defined(loss), **metrics.score(answers, others)}

    def epoch_scores(self, members: list[Epoch], data: Prepared, watched: Iterable[str]) -> Scores:
        """The loss and the main metric as training saw them, and on the validation rows."""
        metric, count = main_metric(self.targets.task), len(members) * data.rows["train"]
        tally = sum(member.totals.tally for member in members) / count
        estimates = [member.validation for member in members if member.validation is not None]
        held = {}
        if estimates:
            held = self.scores(
                self.objective.combine(estimates), data.validation, (metric, *watched)
            )
        return {
            "train_loss": sum(member.totals.loss for member in members) / count,
            "validation_loss": None,
            f"train_{metric}": float(
                np.mean(tally if self.targets.classes else np.sqrt(tally) * self.targets.unit)
            ),
            f"validation_{metric}": None,
            **{f"validation_{name}": value for name, value in held.items()},
        }

    def baseline(self, truth: np.ndarray) -> Scores:
        """The scores of always answering with the commonest class, or with the mean."""
        targets = self.targets
        if targets.classes:
            shares = np.array(targets.counts) / sum(targets.counts)
            chances = np.broadcast_to(shares, (len(truth), len(shares)))
            answers = Answers(
                truth, np.full(len(truth), shares.argmax()), chances, targets.positive
            )
        else:
            mean = targets.unit if targets.output == "softplus" else targets.centre
            answers = Answers(truth, np.broadcast_to(mean, truth.shape))
        return metrics.score(answers, metrics_of(targets.task)[1:])
