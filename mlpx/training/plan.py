"""What follows from a config once the data and the devices are known."""

import math
from collections.abc import Collection

from mlpx.config.schema import Config, TrainerConfig
from mlpx.config.variants import kind_configs
from mlpx.engine.devices import Devices, find_devices
from mlpx.engine.feed import epoch_steps
from mlpx.engine.state import Program
from mlpx.errors import UsageError
from mlpx.nn.architecture import architecture_of
from mlpx.runs.records import Plan, RunRecord
from mlpx.training.checks import check_trial
from mlpx.training.experiment import Kind, Trial
from mlpx.training.training_data import Prepared

FEWEST_EPOCHS, MOST_EPOCHS = 10, 200
BLOCK_BYTES = 2**25
# Rows that take more of a device's memory come in blocks. A run that began with all its rows
# there keeps them up to the second share, so that a similar machine gives the same result.
ROWS_SHARE_OF_MEMORY, RESUMED_SHARE_OF_MEMORY = 1 / 3, 1 / 2


def plan(
    config: Config,
    data: Prepared,
    moved: bool = False,
    names: Collection[str] | None = None,
    *,
    resumed: bool = False,
) -> Trial:
    """Find the devices, build the programs, and check that they can run.

    A run that may have `moved` takes the devices that it finds. `names` fixes the variants.
    """
    devices = find_devices(config.trainer.device, config.trainer.devices, moved=moved)
    kinds = _kinds(config, data, names)
    trial = Trial(config, data, devices, kinds, _plan(config, kinds, data, devices))
    check_trial(trial, resumed=resumed)
    return trial


def _kinds(config: Config, data: Prepared, names: Collection[str] | None) -> list[Kind]:
    def kind(name: str, own: Config, without: tuple[str, ...] = ()) -> Kind:
        architecture = architecture_of(
            own, data.encoder, data.task.width, data.task.output, without
        )
        networks = own.model.members * len(data.split.folds)
        return Kind(name, own, Program.of(own, architecture, data.task), networks, without)

    rows, configs = data.rows["train"], kind_configs(config).items()
    suited = [
        (name, own)
        for name, own in configs
        if (
            name in names
            if names
            else own.model.least_rows <= rows <= (own.model.most_rows or rows)
        )
    ]
    if not suited:
        raise UsageError(
            f"model.least_rows and most_rows leave no kind of network for {rows:,} rows."
        )
    kinds = [kind(*each) for each in suited]
    # One more shows what the score would be without the columns that give the answer away.
    giveaways = tuple(data.record["giveaways"]) if config.model.folds else ()
    return [*kinds, kind(*suited[0], giveaways)] if giveaways else kinds


def _plan(config: Config, kinds: list[Kind], data: Prepared, devices: Devices) -> Plan:
    trainer, rows = config.trainer, data.split.epoch_rows
    if trainer.batch_size is None:
        batch = min(
            max(2 ** int(math.log2(rows / trainer.batches)), trainer.smallest_batch),
            trainer.largest_batch,
        )
    else:
        batch = rows if trainer.batch_size == "full" else trainer.batch_size
    batch = min(int(batch), rows)

    size = data.train.feature_bytes
    streamed = data.on_disk or size > devices.memory * ROWS_SHARE_OF_MEMORY
    block = min(BLOCK_BYTES, (config.dataset.memory_gb or math.inf) * 2**30 / 16)
    block_batches = max(int(block / size * data.rows["train"] / batch), 1) if streamed else None

    wanted = (math.ceil(kind.config.trainer.steps / math.ceil(rows / batch)) for kind in kinds)
    epochs = [trainer.epochs or min(max(each, FEWEST_EPOCHS), MOST_EPOCHS) for each in wanted]
    if trainer.max_steps:
        steps = epoch_steps(len(data.train.places), rows, batch, block_batches)
        epochs = [_epochs_within(trainer, math.ceil(trainer.max_steps / steps))] * len(kinds)
    return Plan(
        epochs=max(epochs),
        kind_epochs=epochs,
        batch_size=batch,
        block_batches=block_batches,
        patience_from=0,
        max_steps=trainer.max_steps,
    )


def _epochs_within(trainer: TrainerConfig, budgeted: int) -> int:
    """Given both epochs and a budget of steps, a run ends with whichever comes first."""
    return min(trainer.epochs or budgeted, budgeted)


def extended_plan(before: RunRecord, trial: Trial, epochs_done: int, steps_done: int) -> Plan:
    """A resumed run's own plan holds, whatever this machine would choose, but for its length."""
    plan, trainer = before["plan"].copy(), trial.config.trainer
    epochs, budget = trainer.epochs, trainer.max_steps
    if budget:
        if budget < steps_done or (budget == steps_done and before["status"] == "finished"):
            raise UsageError(
                f"to go on, trainer.max_steps must be above the {steps_done:,} steps that the run "
                f"has done, not {budget:,}.",
                "Raise it. Or, to go by trainer.epochs alone, add trainer.max_steps=null",
            )
        left = math.ceil((budget - steps_done) / trial.epoch_steps(plan))
        epochs = _epochs_within(trainer, epochs_done + left)
        if epochs == epochs_done and before["status"] == "finished":
            raise UsageError(
                f"trainer.epochs={epochs} ends the run before trainer.max_steps={budget} does.",
                "Add trainer.epochs=null",
            )
    if budget or "max_steps" in plan:
        plan["max_steps"] = budget
    if epochs:
        plan |= {"epochs": epochs, "kind_epochs": [epochs] * len(plan["kind_epochs"])}
    if plan["epochs"] < epochs_done:
        raise UsageError(
            f"trainer.epochs must be at least the {epochs_done} that the run has done."
        )
    if before["ended_by"] == "patience":
        plan["patience_from"] = epochs_done
    return plan
