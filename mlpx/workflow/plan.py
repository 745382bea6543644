"""What follows from a config once the data and the devices are known."""

import math
from dataclasses import dataclass
from typing import Any

from mlpx.config.metrics import Requirement, check_metric
from mlpx.config.schema import Config
from mlpx.config.settings import untraced
from mlpx.data.encoder import Encoder
from mlpx.data.prepare import Prepared
from mlpx.data.store import memory_bytes
from mlpx.errors import UsageError, import_extra
from mlpx.learn.devices import Devices
from mlpx.learn.estimator import CHUNK_ROWS
from mlpx.learn.inputs import Widths
from mlpx.learn.network import Architecture
from mlpx.learn.state import Program
from mlpx.learn.tasks import Objective

SMALLEST_BATCH = 16
FEWEST_EPOCHS, MOST_EPOCHS = 10, 200
BLOCK_BYTES = 2**25
# Weights, gradients, two optimizer moments, the best weights, and copies while saving.
BYTES_PER_PARAMETER = 40
BYTES_PER_ACTIVATION = 16


@dataclass(frozen=True)
class Plan:
    epochs: int
    batch_size: int
    block_batches: int | None = None  # Set when the rows do not all fit on the device.
    patience_from: int = 0  # The epoch at which a run that had stopped early was extended.


def program_of(config: Config, encoder: Encoder) -> Program:
    task, widths = config.task, Widths(*encoder.inputs.widths, encoder.targets.width)
    return Program(
        Architecture(untraced(config.model), widths, config.trainer.precision),
        Objective(encoder.targets.output, task.loss, task.huber_delta, task.label_smoothing),
        untraced(config.optimizer),
    )


def make_plan(config: Config, data: Prepared, devices: Devices) -> Plan:
    """Also refuses, before anything is allocated or written, a run that could not end well."""
    trainer, rows = config.trainer, data.rows["train"]
    if trainer.batch_size is None:
        batch = min(max(2 ** int(math.log2(rows / 32)), SMALLEST_BATCH), trainer.largest_batch)
    else:
        batch = rows if trainer.batch_size == "full" else trainer.batch_size
    batch = min(int(batch), rows)
    wanted = math.ceil(trainer.steps / math.ceil(rows / batch))
    epochs = trainer.epochs or min(max(wanted, FEWEST_EPOCHS), MOST_EPOCHS)

    size = data.train.numbers.nbytes + data.train.codes.nbytes
    streamed = data.on_disk or size > memory_of(devices) / 3
    block = min(BLOCK_BYTES, (config.dataset.memory_gb or math.inf) * 2**30 / 16)
    plan = Plan(epochs, batch, max(int(block / size * rows / batch), 1) if streamed else None)
    _check_needs(config, data)
    _check_size(program_of(config, data.encoder), plan, devices)
    return plan


def memory_of(devices: Devices) -> int:
    return devices.memory or memory_bytes()


def count_parameters(program: Program) -> int:
    learnt = program.architecture.shapes().learnt
    return program.architecture.model.members * sum(array.size for array in learnt.values())


def training_bytes(program: Program, plan: Plan) -> int:
    model, widths = program.architecture.model, program.architecture.widths
    per_row = sum(program.architecture.layer_widths())
    per_row += widths.continuous * model.bins
    activations = model.members * per_row * max(plan.batch_size, CHUNK_ROWS // 4)
    return count_parameters(program) * BYTES_PER_PARAMETER + activations * BYTES_PER_ACTIVATION


def describe_model(program: Program) -> dict[str, Any]:
    return {"widths": program.architecture.layer_widths(), "parameters": count_parameters(program)}


def _check_size(program: Program, plan: Plan, devices: Devices) -> None:
    needed, memory = training_bytes(program, plan), memory_of(devices)
    if needed > memory:
        raise UsageError(
            f"the model has {count_parameters(program):,} parameters, and training it in batches "
            f"of {plan.batch_size:,} takes about {needed / 2**30:,.1f} GiB. "
            f"The {devices.name} has {memory / 2**30:,.1f} GiB.",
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
