"""What follows from a config once the data and the devices are known."""

import math
from dataclasses import dataclass

from mlpx.config.schema import Config
from mlpx.engine.devices import Devices, find_devices
from mlpx.engine.forward import CHUNK_ROWS
from mlpx.engine.state import Program
from mlpx.inference.predictor import architecture_of
from mlpx.run.prepared import Prepared
from mlpx.storage.records import Plan

SMALLEST_BATCH = 16
FEWEST_EPOCHS, MOST_EPOCHS = 10, 200
BLOCK_BYTES = 2**25
# Rows that take more of a device's memory come in blocks. A run that began with all its rows
# there keeps them up to the second share, so that a similar machine gives the same result.
ROWS_SHARE_OF_MEMORY, RESUMED_SHARE_OF_MEMORY = 1 / 3, 1 / 2
# Weights, gradients, two optimizer moments, the best weights, and copies while saving.
BYTES_PER_PARAMETER = 40
BYTES_PER_ACTIVATION = 16


@dataclass(frozen=True)
class Trial:
    """A run that is ready to train."""

    config: Config
    data: Prepared
    devices: Devices
    program: Program
    plan: Plan

    @property
    def stacks(self) -> bool:
        """Whether its networks train under vmap, and not in threads."""
        placement = self.config.sweep.placement
        return placement == "stacked" or (placement == "auto" and self.devices.platform != "cpu")

    @property
    def parameters(self) -> int:
        return self.config.model.members * self.program.architecture.parameters()

    @property
    def bytes_needed(self) -> int:
        architecture = self.program.architecture
        model, rows = architecture.model, max(self.plan["batch_size"], CHUNK_ROWS // 4)
        per_row = sum(architecture.layer_widths()) + architecture.widths.continuous * model.bins
        activations = model.members * per_row * rows
        return self.parameters * BYTES_PER_PARAMETER + activations * BYTES_PER_ACTIVATION


def plan_trial(config: Config, data: Prepared, *, moved: bool = False) -> Trial:
    devices = find_devices(config.trainer.device, config.trainer.devices, moved=moved)
    program = Program.of(config, architecture_of(config, data.encoder, data.task), data.task)
    return Trial(config, data, devices, program, _plan(config, data, devices))


def _plan(config: Config, data: Prepared, devices: Devices) -> Plan:
    trainer, rows = config.trainer, data.rows["train"]
    if trainer.batch_size is None:
        batch = min(max(2 ** int(math.log2(rows / 32)), SMALLEST_BATCH), trainer.largest_batch)
    else:
        batch = rows if trainer.batch_size == "full" else trainer.batch_size
    batch = min(int(batch), rows)
    wanted = math.ceil(trainer.steps / math.ceil(rows / batch))
    epochs = trainer.epochs or min(max(wanted, FEWEST_EPOCHS), MOST_EPOCHS)

    size = data.train.feature_bytes
    streamed = data.on_disk or size > devices.memory * ROWS_SHARE_OF_MEMORY
    block = min(BLOCK_BYTES, (config.dataset.memory_gb or math.inf) * 2**30 / 16)
    block_batches = max(int(block / size * rows / batch), 1) if streamed else None
    return Plan(epochs=epochs, batch_size=batch, block_batches=block_batches, patience_from=0)
