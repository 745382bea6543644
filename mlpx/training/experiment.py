"""An experiment: a run's config, data, devices, networks and length, ready to train."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from mlpx.config.schema import Config
from mlpx.engine.devices import Devices
from mlpx.engine.feed import epoch_steps
from mlpx.engine.forward import CHUNK_ROWS
from mlpx.engine.state import Program, State
from mlpx.nn.flax_network import count_parameters
from mlpx.records import Plan
from mlpx.training.training_data import TrainingData


@dataclass(frozen=True)
class Variant:
    """One configuration of network in a run's ensemble. A plain model has a single variant."""

    name: str
    config: Config
    program: Program
    networks: int  # The number of members times the number of folds.
    # Columns that are hidden from it. Such a variant is scored alone, and is not blended.
    without: tuple[str, ...] = ()

    @property
    def parameters(self) -> int:
        return self.networks * count_parameters(self.program.architecture)


@dataclass(frozen=True)
class Experiment:
    """A run that is ready to train."""

    config: Config
    data: TrainingData
    devices: Devices
    variants: list[Variant]
    plan: Plan
    # Returns each variant's initial states. By default they are drawn at random.
    initial_states: Callable[[], list[list[State]]] | None = None

    @property
    def stacks(self) -> bool:
        """Whether the networks train stacked under vmap, rather than in threads."""
        placement = self.config.sweep.placement
        return placement == "stacked" or (placement == "auto" and self.devices.platform != "cpu")

    @property
    def blends(self) -> bool:
        """Whether the validation outputs come from several variants or folds."""
        return len(self.variants) > 1 or self.data.split.validates

    @property
    def networks(self) -> int:
        return sum(variant.networks for variant in self.variants)

    @property
    def parameters(self) -> int:
        return sum(variant.parameters for variant in self.variants)

    def epoch_steps(self, plan: Plan) -> int:
        rows, fold_rows = len(self.data.train.positions), self.data.split.epoch_rows
        return epoch_steps(rows, fold_rows, plan["batch_size"], plan["block_batches"])

    def scheduled_steps(self, plan: Plan, variant: int) -> int:
        """Return the number of steps that a variant's learning-rate schedule spans."""
        steps = plan["kind_epochs"][variant] * self.epoch_steps(plan)
        return min(plan.get("max_steps") or steps, steps)

    @property
    def held_out_bytes(self) -> int:
        """The memory for each variant's outputs on held-out rows, in every early-stopping view."""
        data, views = self.data, (1 + len(self.data.split.nested)) * self.blends
        rows = max(len(data.validation.truth), len(data.test.truth))
        each = len(self.variants) * (views * BYTES_PER_KEPT_OUTPUT + BYTES_PER_OUTPUT)
        return rows * data.task.output_width * (each + BYTES_PER_OUTPUT)

    @property
    def bytes_needed(self) -> int:
        rows, activations = max(self.plan["batch_size"], CHUNK_ROWS // 4), 0
        for variant in self.variants:
            architecture = variant.program.architecture
            embedded = architecture.widths.continuous * architecture.model.bins
            activations += variant.networks * (sum(architecture.layer_widths()) + embedded) * rows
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
# This epoch's row order, the next epoch's, the stacked copy, and the padding mask.
BYTES_PER_ORDERED_ROW = 20
# An output on a held-out row, when it is kept for early stopping and when it is scored.
BYTES_PER_KEPT_OUTPUT, BYTES_PER_OUTPUT = 12, 32
