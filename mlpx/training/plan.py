"""What follows from a config once the data and the devices are known."""

import math
from dataclasses import dataclass

from mlpx.config.schema import Config, TrainerConfig
from mlpx.config.variants import kind_configs
from mlpx.engine.devices import Devices, find_devices
from mlpx.engine.feed import epoch_steps
from mlpx.engine.forward import CHUNK_ROWS
from mlpx.engine.state import Program
from mlpx.errors import UsageError
from mlpx.inference.variants import architecture_of
from mlpx.machine import memory_bytes
from mlpx.runs.records import Plan, RunRecord
from mlpx.training.prepare import Prepared

FEWEST_EPOCHS, MOST_EPOCHS = 10, 200
BLOCK_BYTES = 2**25
# Rows that take more of a device's memory come in blocks. A run that began with all its rows
# there keeps them up to the second share, so that a similar machine gives the same result.
ROWS_SHARE_OF_MEMORY, RESUMED_SHARE_OF_MEMORY = 1 / 3, 1 / 2
# Weights, gradients, two optimizer moments, the best weights, and copies while saving.
BYTES_PER_PARAMETER = 40
BYTES_PER_ACTIVATION = 16
# A network's order of rows: this epoch's, the next one's, the stack's copy, and its padding mask.
BYTES_PER_ORDERED_ROW = 20
# An output for a held-out row: in a view, with its copy while saving; and while it is scored.
BYTES_PER_KEPT_OUTPUT, BYTES_PER_OUTPUT = 12, 32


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
        return self.networks * self.program.architecture.parameters()


@dataclass(frozen=True)
class Trial:
    """A run that is ready to train."""

    config: Config
    data: Prepared
    devices: Devices
    kinds: list[Kind]
    plan: Plan

    @property
    def stacks(self) -> bool:
        """Whether its networks train under vmap, and not in threads."""
        placement = self.config.sweep.placement
        return placement == "stacked" or (placement == "auto" and self.devices.platform != "cpu")

    @property
    def blends(self) -> bool:
        """Whether its validation estimates come from several kinds or folds."""
        return len(self.kinds) > 1 or self.data.folds.validates

    @property
    def networks(self) -> int:
        return sum(kind.networks for kind in self.kinds)

    @property
    def parameters(self) -> int:
        return sum(kind.parameters for kind in self.kinds)

    def epoch_steps(self, plan: Plan) -> int:
        rows, fold_rows = len(self.data.train.places), self.data.folds.epoch_rows
        return epoch_steps(rows, fold_rows, plan["batch_size"], plan["block_batches"])

    def scheduled_steps(self, plan: Plan, kind: int) -> int:
        """The steps that a kind's schedule spans."""
        steps = plan["kind_epochs"][kind] * self.epoch_steps(plan)
        return min(plan.get("max_steps") or steps, steps)

    @property
    def held_out_bytes(self) -> int:
        """For each kind's outputs on the held-out rows, which are kept for every view."""
        data, views = self.data, (1 + len(self.data.folds.nested)) * self.blends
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
        orders = self.networks * int(min(ordered, self.data.folds.epoch_rows))
        return (
            self.parameters * BYTES_PER_PARAMETER
            + activations * BYTES_PER_ACTIVATION
            + orders * BYTES_PER_ORDERED_ROW
            + self.held_out_bytes * (self.devices.platform == "cpu")
        )


def plan_trial(config: Config, data: Prepared, *, moved: bool = False) -> Trial:
    devices = find_devices(config.trainer.device, config.trainer.devices, moved=moved)
    kinds = _kinds(config, data)
    return Trial(config, data, devices, kinds, _plan(config, kinds, data, devices))


def _kinds(config: Config, data: Prepared) -> list[Kind]:
    def kind(name: str, own: Config, without: tuple[str, ...] = ()) -> Kind:
        architecture = architecture_of(own, data.encoder, data.task, without)
        networks = own.model.members * len(data.folds.folds)
        return Kind(name, own, Program.of(own, architecture, data.task), networks, without)

    rows, configs = data.rows["train"], kind_configs(config).items()
    suited = [
        (name, own)
        for name, own in configs
        if own.model.least_rows <= rows <= (own.model.most_rows or rows)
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
    trainer, rows = config.trainer, data.folds.epoch_rows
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


def check_memory(trial: Trial) -> None:
    needed, devices = trial.bytes_needed, trial.devices
    if (outputs := trial.held_out_bytes) > memory_bytes() or 2 * outputs > needed > devices.memory:
        raise UsageError(
            f"scoring {trial.data.task.estimate_width:,} outputs for each held-out row takes about "
            f"{outputs / 2**30:,.1f} GiB, which is more than is free here.",
            "Hold out fewer rows with dataset.validation_fraction and dataset.test_fraction, or "
            "choose a single network: model=mlp",
        )
    if needed > devices.memory:
        raise UsageError(
            f"the model has {trial.parameters:,} parameters, and training "
            f"it in batches of {trial.plan['batch_size']:,} takes about {needed / 2**30:,.1f} GiB. "
            f"The {devices.name} has {devices.memory / 2**30:,.1f} GiB.",
            "Lower model.hidden, model.members or trainer.batch_size.",
        )
