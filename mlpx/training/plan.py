"""Plans a run once its data is known: its devices, variants, batch size and epochs."""

import math
from collections.abc import Mapping, Sequence

from mlpx.config.schema import BASE_ROWS, Config, ModelConfig, TrainerConfig
from mlpx.config.variants import variant_configs, with_hidden
from mlpx.engine.devices import Devices, find_devices
from mlpx.engine.feed import epoch_steps
from mlpx.engine.hooks import Hooks
from mlpx.engine.state import Program
from mlpx.errors import UsageError
from mlpx.nn.architecture import architecture_of
from mlpx.records import Plan, RunRecord
from mlpx.training.checks import check_experiment
from mlpx.training.experiment import Experiment, Variant
from mlpx.training.legs import count_marks
from mlpx.training.training_data import TrainingData

Widths = Mapping[str, Sequence[int]]  # The widths of each variant's hidden layers.

MIN_EPOCHS, MAX_EPOCHS = 10, 200
MIN_GROWN_EPOCHS = 4
MAX_SNAPSHOTS = 10_000
BLOCK_BYTES = 2**25
# Data above the first share of a device's memory is streamed in blocks. A resumed run that did not
# stream may use the second share, so that a similar machine gives the same result.
ROWS_SHARE_OF_MEMORY, RESUMED_SHARE_OF_MEMORY = 1 / 3, 1 / 2


def plan(
    config: Config,
    data: TrainingData,
    allow_other_devices: bool = False,
    stored: Widths | None = None,
    *,
    resumed: bool = False,
) -> Experiment:
    """Find the devices, build the programs, and check that they can run.

    With `allow_other_devices`, the run may be on another machine, and takes the devices that it
    finds. `stored` selects the variants, and gives them an earlier run's widths.
    """
    devices = find_devices(
        config.trainer.device, config.trainer.devices, allow_other_devices=allow_other_devices
    )
    variants = _variants(config, data, stored)
    experiment = Experiment(config, data, devices, variants, _plan(config, variants, data, devices))
    check_experiment(experiment, resumed=resumed)
    return experiment


def _variants(config: Config, data: TrainingData, stored: Widths | None) -> list[Variant]:
    hooks = Hooks.of(config, data.encoder)

    def variant(name: str, variant_config: Config, without: tuple[str, ...] = ()) -> Variant:
        architecture = architecture_of(
            variant_config, data.encoder, data.task.width, data.task.output, without
        )
        networks = variant_config.model.members * len(data.split.folds)
        return Variant(
            name,
            variant_config,
            Program.of(variant_config, architecture, data.task, hooks),
            networks,
            without,
        )

    configs, size = variant_configs(config), data.rows["train"] / BASE_ROWS
    widths = stored or {name: _grown_widths(each.model, size) for name, each in configs.items()}
    suited = [(n, with_hidden(each, widths[n])) for n, each in configs.items() if n in widths]
    variants = [variant(*each) for each in suited]
    # An extra variant shows what the score would be without the columns that leak the target.
    leaks = tuple(data.record["giveaways"]) if config.model.folds else ()
    return [*variants, variant(*suited[0], leaks)] if leaks else variants


def _grown_widths(model: ModelConfig, size: float) -> Sequence[int]:
    if not model.width_growth:
        return model.hidden
    factor = min(max(size**model.width_growth, 1 / 2), 2)
    return [max(round(width * factor / 16), 1) * 16 for width in model.hidden]


def _batch_size(trainer: TrainerConfig, rows: int) -> int:
    if trainer.batch_size is not None:
        return rows if trainer.batch_size == "full" else min(int(trainer.batch_size), rows)
    aim = rows / trainer.batches
    rounded = int(aim / 8) * 8 if trainer.steps_growth else 2 ** int(math.log2(aim))
    return int(min(max(rounded, trainer.smallest_batch), trainer.largest_batch, rows))


def _epochs(trainer: TrainerConfig, size: float, batches: int) -> int:
    wanted = math.ceil(trainer.steps * size**trainer.steps_growth / batches)
    least = MIN_GROWN_EPOCHS if trainer.steps_growth else MIN_EPOCHS
    return trainer.epochs or min(max(wanted, least), MAX_EPOCHS)


def _plan(config: Config, variants: list[Variant], data: TrainingData, devices: Devices) -> Plan:
    trainer, rows = config.trainer, data.split.epoch_rows
    batch = _batch_size(trainer, rows)
    size = data.train.feature_bytes
    streamed = data.on_disk or size > devices.memory * ROWS_SHARE_OF_MEMORY
    block = min(BLOCK_BYTES, (config.dataset.memory_gb or math.inf) * 2**30 / 16)
    block_batches = max(int(block / size * data.rows["train"] / batch), 1) if streamed else None

    given = data.rows["train"] / BASE_ROWS, math.ceil(rows / batch)
    epochs = [_epochs(variant.config.trainer, *given) for variant in variants]
    steps = epoch_steps(len(data.train.positions), rows, batch, block_batches)
    if trainer.max_steps:
        epochs = [_epochs_within(trainer, math.ceil(trainer.max_steps / steps))] * len(variants)
    planned = Plan(
        epochs=max(epochs),
        kind_epochs=epochs,
        batch_size=batch,
        block_batches=block_batches,
        patience_from=0,
        max_steps=trainer.max_steps,
    )
    total = min(trainer.max_steps or math.inf, max(epochs) * steps)
    if (count := count_marks(trainer.snapshot_every, total)) > MAX_SNAPSHOTS:
        raise UsageError(
            f"a run can keep {MAX_SNAPSHOTS:,} snapshots, and this one would keep {count:,}.",
            "Raise trainer.snapshot_every, or set it to log.",
        )
    if trainer.eval_every:
        planned |= {"epoch_steps": steps, "evaluations": count_marks(trainer.eval_every, total)}
    return planned


def _epochs_within(trainer: TrainerConfig, budgeted: int) -> int:
    """With both `epochs` and `max_steps`, a run ends at whichever comes first."""
    return min(trainer.epochs or budgeted, budgeted)


def extended_plan(
    before: RunRecord, experiment: Experiment, evaluations: int, steps_done: int
) -> Plan:
    """Return a resumed run's stored plan, with only its length changed."""
    plan, trainer = before["plan"].copy(), experiment.config.trainer
    epochs, budget, size = trainer.epochs, trainer.max_steps, plan.get("epoch_steps")
    # Only a run that goes by steps can continue in the middle of an epoch.
    epochs_done, begun = divmod(steps_done, size) if size else (evaluations, 0)
    if budget:
        if budget < steps_done or (budget == steps_done and before["status"] == "finished"):
            raise UsageError(
                f"to go on, trainer.max_steps must be above the {steps_done:,} steps that the run "
                f"has done, not {budget:,}.",
                "Raise it. Or, to go by trainer.epochs alone, add trainer.max_steps=null",
            )
        left = math.ceil((budget - steps_done + begun) / experiment.epoch_steps(plan))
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
        plan["patience_from"] = evaluations
    return plan
