"""What follows from a config once the data and the devices are known."""

import math
from dataclasses import dataclass

from mlpx.config.metrics import Requirement, check_metric
from mlpx.config.schema import Config
from mlpx.config.settings import untraced
from mlpx.data.encoder import Encoder
from mlpx.data.prepare import Prepared
from mlpx.errors import UsageError, import_extra
from mlpx.learn.devices import Devices, find_devices
from mlpx.learn.estimator import CHUNK_ROWS
from mlpx.learn.inputs import Widths
from mlpx.learn.network import Architecture
from mlpx.learn.state import Program
from mlpx.learn.tasks import Objective, common_shares
from mlpx.runs.records import Plan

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
    def bytes_needed(self) -> int:
        architecture = self.program.architecture
        model, rows = architecture.model, max(self.plan["batch_size"], CHUNK_ROWS // 4)
        per_row = sum(architecture.layer_widths()) + architecture.widths.continuous * model.bins
        activations = model.members * per_row * rows
        return architecture.parameters() * BYTES_PER_PARAMETER + activations * BYTES_PER_ACTIVATION


def plan_trial(config: Config, data: Prepared, *, moved: bool = False) -> Trial:
    """Also refuses, before anything is allocated or written, a run that could not end well."""
    devices = find_devices(config.trainer.device, config.trainer.devices, moved=moved)
    program, plan = program_of(config, data.encoder), _plan(config, data, devices)
    trial = Trial(config, data, devices, program, plan)
    _check_needs(config, data)
    _check_size(trial)
    return trial


def program_of(config: Config, encoder: Encoder) -> Program:
    task, targets = config.task, encoder.targets
    widths = Widths(*encoder.inputs.widths, targets.width)
    uneven = targets.classes and task.smooth_towards == "common"
    shares = common_shares(targets.counts, targets.class_weights) if uneven else ()
    return Program(
        Architecture(untraced(config.model), widths, config.trainer.precision),
        Objective(targets.output, task.loss, task.huber_delta, task.label_smoothing, shares),
        untraced(config.optimizer),
    )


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


def _check_size(trial: Trial) -> None:
    needed, devices = trial.bytes_needed, trial.devices
    if needed > devices.memory:
        raise UsageError(
            f"the model has {trial.program.architecture.parameters():,} parameters, and training "
            f"it in batches of {trial.plan['batch_size']:,} takes about {needed / 2**30:,.1f} GiB. "
            f"The {devices.name} has {devices.memory / 2**30:,.1f} GiB.",
            "Lower model.hidden, model.members or trainer.batch_size.",
        )


def _check_needs(config: Config, data: Prepared) -> None:
    trainer, task = config.trainer, data.encoder.targets.task
    for metric in (trainer.monitor, *(Requirement.parse(text).metric for text in trainer.require)):
        check_metric(metric, task)
    if trainer.require and not data.rows["test"]:
        raise UsageError("trainer.require is checked on test rows, and there are none.")
    if not data.rows["validation"] and (config.task.threshold == "auto" or config.task.calibrate):
        raise UsageError("task.threshold=auto and task.calibrate need validation rows.")
    if trainer.tensorboard:
        import_extra("tensorboardX", "tensorboard")
