"""An experiment: a run that is ready to train, with its data, its programs and its length."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from mlpx.config.schema import Config
from mlpx.engine.devices import Devices
from mlpx.engine.feed import epoch_steps
from mlpx.engine.forward import CHUNK_ROWS
from mlpx.engine.state import Program, State
from mlpx.nn.backends.flax import count_parameters
from mlpx.runs.records import Plan
from mlpx.training.training_data import Prepared


@dataclass(frozen=True)
class Kind:
    """One kind of network in a run. A plain model is a run with one."""

    name: str
    config: Config
    program: Program
    networks: int  # Its members, times the folds.
    without: tuple[str, ...] = ()  # If it cannot see these columns, it is scored and not blended.

    @property
    def parameters(self) -> int:
        return self.networks * count_parameters(self.program.architecture)


@dataclass(frozen=True)
class Trial:
    """A run that is ready to train."""

    config: Config
    data: Prepared
    devices: Devices
    kinds: list[Kind]
    plan: Plan
    # Gives each variant's states before the first step, if they are not drawn at random.
    initial_states: Callable[[], list[list[State]]] | None = None

    @property
    def stacks(self) -> bool:
        """Whether its networks train under vmap, and not in threads."""
        placement = self.config.sweep.placement
        return placement == "stacked" or (placement == "auto" and self.devices.platform != "cpu")

    @property
    def blends(self) -> bool:
        """Whether its validation estimates come from several kinds or folds."""
        return len(self.kinds) > 1 or self.data.split.validates

    @property
    def networks(self) -> int:
        return sum(kind.networks for kind in self.kinds)

    @property
    def parameters(self) -> int:
        return sum(kind.parameters for kind in self.kinds)

    def epoch_steps(self, plan: Plan) -> int:
        rows, fold_rows = len(self.data.train.places), self.data.split.epoch_rows
        return epoch_steps(rows, fold_rows, plan["batch_size"], plan["block_batches"])

    def scheduled_steps(self, plan: Plan, kind: int) -> int:
        """The steps that a kind's schedule spans."""
        steps = plan["kind_epochs"][kind] * self.epoch_steps(plan)
        return min(plan.get("max_steps") or steps, steps)

    @property
    def held_out_bytes(self) -> int:
        """For each kind's outputs on the held-out rows, which are kept for every view."""
        data, views = self.data, (1 + len(self.data.split.nested)) * self.blends
        rows = max(len(data.validation.truth), len(data.test.truth))
        each = len(self.kinds) * (views * BYTES_PER_KEPT_OUTPUT + BYTES_PER_OUTPUT)
        return rows * data.task.estimate_width * (each + BYTES_PER_OUTPUT)

    @property
    def bytes_needed(self) -> int:
        rows, activations = max(self.plan["batch_size"], CHUNK_ROWS // 4), 0
        for kind in self.kinds:
            architecture = kind.program.architecture
            embedded = architecture.widths.continuous * architecture.model.bins
            activations += kind.networks * (sum(architecture.layer_widths()) + embedded) * rows
        ordered = (self.plan["block_batches"] or math.inf) * self.plan["batch_size"]
        orders = self.networks * int(min(ordered, self.data.split.epoch_rows))
        return (
            self.parameters * BYTES_PER_PARAMETER
            + activations * BYTES_PER_ACTIVATION
            + orders * BYTES_PER_ORDERED_ROW
            + self.held_out_bytes * (self.devices.platform == "cpu")
        )


# Weights, gradients, two optimizer moments, the best weights, and copies while saving.
BYTES_PER_PARAMETER = 40
BYTES_PER_ACTIVATION = 16
# A network's order of rows: this epoch's, the next one's, the stack's copy, and its padding mask.
BYTES_PER_ORDERED_ROW = 20
# An output for a held-out row: in a view, with its copy while saving; and while it is scored.
BYTES_PER_KEPT_OUTPUT, BYTES_PER_OUTPUT = 12, 32
